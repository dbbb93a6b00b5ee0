"""The files on a review's page, in the order of reading. The first lines come with it, and the rest as they near."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from django.http import QueryDict

from agent.diff.model import Anchor
from reviews.pulls.models import Comparison, DiffFile, Review, files_called, files_of
from reviews.web.deciding.cards import Card
from reviews.web.diffs.pairs import without_whitespace
from reviews.web.diffs.patch import Patch, notes_on
from reviews.web.diffs.rows import CHUNK, DiffRow, Layout, around, chunk_of, lines_under
from reviews.web.review.order import GENERATED, group_of, risk_order
from reviews.web.review.viewpoint import Viewpoint

FILES_PER_PAGE = 500
FIRST_ROWS = 150
ROWS_AROUND_A_CHANGE = 7
MAX_ROWS_UNASKED = 3000  # Of one file. Of a generated one it is a chunk.
MAX_OPENED_RANGES = 60


@dataclass
class ShownFile:
    """`review` has its new side. With a `comparison` it is one of that one's files, and otherwise of the review's."""

    review: Review
    file: DiffFile
    layout: Layout
    comparison: Comparison | None = None
    stored: DiffFile | None = None  # The review's own file with this path.
    cards: list[Card] = field(default_factory=list)
    rows: list[DiffRow] = field(default_factory=list)
    homeless: list[Card] = field(default_factory=list)
    opened: str = ""  # The ranges that the reader unfolded, as the browser sends them.
    note: str = ""
    is_read: bool = False
    is_filled: bool = False  # Some of its rows come with the page.
    is_excerpt: bool = False  # Only the lines around its cards.
    is_dropped: bool = False  # It is an earlier revision's, and the later one does not change the file at all.
    takes_mark: bool = False

    @cached_property
    def key(self) -> str:
        kind = "new-" if self.comparison else "drafts-" if self.is_excerpt else "dropped-" if self.is_dropped else ""
        return f"{kind}{self.file.position}"

    @cached_property
    def group(self) -> int:
        return group_of(self.stored or self.file)

    @cached_property
    def lines_url(self) -> str:
        values = {**self.layout.values, **({"comparison": self.comparison.pk} if self.comparison else {})}
        values |= {"excerpt": "yes"} if self.is_excerpt else {}
        return f"/reviews/{self.review.pk}/files/{self.file.position}/?{urlencode(values)}"

    @property
    def size(self) -> int:
        """About how many rows it has."""
        return self.file.added + self.file.removed + ROWS_AROUND_A_CHANGE

    @property
    def rows_unasked(self) -> int:
        return 0 if self.is_excerpt else CHUNK if self.group >= GENERATED else MAX_ROWS_UNASKED

    @property
    def why_empty(self) -> str:
        return "" if self.rows else self.file.parsed().unreadable

    @property
    def notes(self) -> list[str]:
        return notes_on(self.file.patch)

    @property
    def is_folded(self) -> bool:
        return self.is_read and not self.cards


class FileList:
    def __init__(self, viewpoint: Viewpoint, cards: Sequence[Card], asked: QueryDict) -> None:
        self._viewpoint, self._review, self._layout = viewpoint, viewpoint.review, viewpoint.layout
        self.stored = list(self._review.files.all())
        # A file that became a link was once in the diff twice under one path. The publisher takes the last.
        self._by_path = {file.path: file for file in self.stored}
        by_path = defaultdict(list)
        for card in cards:
            if card.anchor:
                by_path[card.anchor.path].append(card)

        self.all, marked = self._of_view(), viewpoint.reader.marked
        for each in self.all:
            each.takes_mark = viewpoint.takes_marks and not each.is_dropped
            each.is_read = each.takes_mark and each.file.path in marked
            on_it = by_path.get(each.file.path, []) if each.review == self._review else []
            each.cards = [card for card in on_it if _has_lines_of(each, card)]
        self.all.sort(key=lambda each: risk_order(each.file, each.group, [card.severity for card in each.cards]))
        first = viewpoint.first_file
        self.shown = self.all[first : first + FILES_PER_PAGE]
        self.later_count = max(len(self.all) - first - FILES_PER_PAGE, 0)
        self.excerpts = self._with_other_cards(by_path)
        self._fill(asked)

    def _of_view(self) -> list[ShownFile]:
        comparison, until, layout = self._viewpoint.comparison, self._viewpoint.until, self._layout
        if comparison is None:
            return [ShownFile(until, file, layout, stored=self._by_path[file.path]) for file in self.stored]
        stored = {file.path: file for file in until.files.all()} if self._viewpoint.is_of_earlier else self._by_path
        compared, whole = comparison.files, set(comparison.uncompared)
        if (read := self._viewpoint.read_before) is not None:
            compared = [file for file in compared if file.old_path in read]
            whole = (whole & read) | (stored.keys() - read - {file.path for file in compared})
        shown = [ShownFile(until, file, layout, comparison, stored.get(file.path)) for file in compared]
        for path in whole & stored.keys():
            note = "Not compared, so this is its whole change" if path in comparison.uncompared else ""
            shown.append(ShownFile(until, stored[path], layout, stored=stored[path], note=note))
        if (left := whole - stored.keys()) and (since := self._viewpoint.since):
            note = "The author has dropped this change"
            shown += [
                ShownFile(since, file, layout, note=note, is_dropped=True) for file in since.files.filter(path__in=left)
            ]
        return shown

    def _with_other_cards(self, by_path: Mapping[str, list[Card]]) -> list[ShownFile]:
        """Every draft is on the page, even if this view lacks its lines."""
        placed = {card.id for each in self.shown for card in each.cards}
        excerpts = []
        for path, cards in by_path.items():
            if (others := [card for card in cards if card.id not in placed]) and (file := self._by_path.get(path)):
                excerpts.append(ShownFile(self._review, file, self._layout, None, file, others, is_excerpt=True))
        return excerpts

    def _fill(self, asked: QueryDict) -> None:
        """`at` names the file that the reader is at, and `opened` the ranges to unfold, each as `key:start-stop`."""
        ranges = defaultdict(list)
        opened = re.findall(r"([\w-]{1,20}):(\d{1,9})-(\d{1,9})", asked.get("opened", ""))
        for key, start, stop in opened[:MAX_OPENED_RANGES]:
            if int(start) < int(stop):
                ranges[key.removeprefix("drafts-")].append(chunk_of(int(start), int(stop), upwards=False))
        first_rows, room = {}, FIRST_ROWS
        at = next((index for index, each in enumerate(self.shown) if each.key == asked.get("at")), 0)
        for each in self.shown[at:]:
            if room > 0 and not each.is_folded:
                first_rows[each.key], room = (0, CHUNK if each.size <= room else room), room - each.size
        filled = [each for each in (*self.shown, *self.excerpts) if each.cards or each.key in first_rows]
        _load_patches([each for each in filled if not each.comparison])
        for each in filled:
            unfolded = ranges[each.key.removeprefix("drafts-")]
            each.opened = ",".join(f"{each.key}:{start}-{stop}" for start, stop in unfolded)
            windows = [*unfolded, *filter(None, [first_rows.get(each.key)])]
            each.rows, each.homeless = around(each.file, each.cards, windows, self._layout)
            each.is_filled = True

    @property
    def next_url(self) -> str:
        return self._viewpoint.url(**{"from": str(self._viewpoint.first_file + FILES_PER_PAGE)})

    @cached_property
    def total(self) -> int:
        return len(self._by_path) + self._review.unlisted_files

    @cached_property
    def read_count(self) -> int:
        return len(self._viewpoint.reader.marked & self._by_path.keys())

    @property
    def unread_count(self) -> int:
        return self.total - self.read_count

    @property
    def added(self) -> int:
        return sum(each.file.added for each in self.all if not each.is_dropped)

    @property
    def removed(self) -> int:
        return sum(each.file.removed for each in self.all if not each.is_dropped)

    @cached_property
    def unchanged(self) -> list[str]:
        """The change's files that a comparison leaves out."""
        return sorted(self._by_path.keys() - {each.file.path for each in self.all})

    @property
    def unread_and_unchanged(self) -> int:
        return len(set(self.unchanged) - self._viewpoint.reader.marked)

    @cached_property
    def hidden_lines(self) -> int:
        """How many lines of the whole view differ only in whitespace."""
        whole = {each.file.path for each in self.all if not (each.comparison or each.is_dropped)}
        stored = files_of(self._viewpoint.until.pk, large_ones=False) if whole else []
        files = [*(each.file for each in self.all if each.comparison), *(x for x in stored if x.path in whole)]
        hunks = (hunk for file in files if file.added and file.removed for hunk in file.parsed().hunks)
        return sum(len(without_whitespace(hunk.lines)[1]) for hunk in hunks)


def _has_lines_of(shown: ShownFile, card: Card) -> bool:
    anchor = card.anchor
    if anchor is None or not shown.comparison:
        return shown.file is shown.stored
    lines = Patch(shown.file.patch).lines("new", anchor.first, anchor.line) if anchor.side == "new" else []
    return len(lines) == anchor.line - anchor.first + 1


def _load_patches(shown: Sequence[ShownFile]) -> None:
    for review_id in {each.review.pk for each in shown}:
        files = [each.file for each in shown if each.review.pk == review_id]
        patches = {each.position: each.patch for each in files_called(review_id, [file.path for file in files])}
        for file in files:
            file.patch = patches.get(file.position, "")


def commented_lines(review: Review, anchor: Anchor | Mapping[str, Any] | None) -> list[str]:
    at = Anchor.read(anchor)
    file = at and review.files.filter(path=at.path).last()
    return lines_under(Patch(file.patch), at) if at and file else []
