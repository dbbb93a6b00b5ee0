"""One file's diff as rows for the page: the lines around each comment, and gaps that load on demand."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.utils.safestring import SafeString, mark_safe

from agent.diff.model import Anchor, Hunk, Line, Side
from reviews.pulls.models import DiffFile
from reviews.web.deciding.cards import Card
from reviews.web.diffs.highlight import highlight, legible
from reviews.web.diffs.patch import Patch

ROWS_BEFORE, ROWS_AFTER = 7, 4
LONGEST_RANGE_SHOWN = 60
SMALLEST_GAP = 6  # Fewer rows than this are shown rather than folded.
CHUNK = 300
SIGNS = {"added": "+", "removed": "-", "context": ""}


@dataclass
class Code:
    line: Line
    html: SafeString
    is_commented: bool = False
    cards: list[Card] = field(default_factory=list)

    def as_html(self) -> SafeString:
        """Renders the line. A template would take longer over a page's lines than everything else together."""
        line = self.line
        css = f"{line.kind} commented" if self.is_commented else line.kind
        key = f"{line.old or ''},{line.new or ''}"
        numbers = f"<b>{line.old or ''}</b><b>{line.new or ''}</b><b>{SIGNS[line.kind]}</b>"
        return mark_safe(f'<div class="code {css}" data-line="{key}">{numbers}<code>{self.html}</code></div>')


@dataclass(frozen=True)
class Header:
    header: str


@dataclass(frozen=True)
class Gap:
    start: int
    stop: int
    upwards: bool = False  # It opens from its end, which is the side nearest to a comment.

    @property
    def query(self) -> str:
        return f"start={self.start}&stop={self.stop}{'&up' if self.upwards else ''}"

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def step(self) -> int:
        return min(self.size, CHUNK)


@dataclass(frozen=True)
class Unchanged:
    """Lines of the file that the diff leaves out, by their numbers on the new side."""

    first: int
    last: int | None  # None: to the file's end.
    shift: int = 0  # Their old numbers minus their new ones.

    @property
    def query(self) -> str:
        return f"first={self.first}&last={self.last or ''}&shift={self.shift}"

    @property
    def size(self) -> int | None:
        return None if self.last is None else self.last - self.first + 1


DiffRow = Code | Header | Gap | Unchanged


def lines_under(patch: Patch, anchor: Anchor | Mapping[str, Any]) -> list[str]:
    at = Anchor.read(anchor)
    return [legible(line) for line in patch.lines(at.side, at.first, at.line)] if at else []


def stretch(file: DiffFile, start: int, stop: int, *, upwards: bool = False) -> list[DiffRow]:
    """Returns one chunk from either end of a gap, with the gap that is left. No `stop` means the file's end."""
    patch = Patch(file.patch)
    stop = min(stop or len(patch), len(patch))
    if stop - start <= CHUNK:
        return list(_rows(file, patch, start, stop))
    if upwards:
        return [Gap(start, stop - CHUNK, upwards), *_rows(file, patch, stop - CHUNK, stop)]
    return [*_rows(file, patch, start, start + CHUNK), Gap(start + CHUNK, stop)]


def chunk_of(start: int, stop: int, *, upwards: bool) -> tuple[int, int]:
    """The range of rows that `stretch` shows of this gap."""
    stop = stop or start + CHUNK
    return (max(start, stop - CHUNK), stop) if upwards else (start, min(stop, start + CHUNK))


def excerpt(file: DiffFile, patch: Patch, anchor: Anchor, rows_after: int = 0) -> list[Code]:
    """The last lines of an anchor, with a few around them."""
    first = max(anchor.first, anchor.line - LONGEST_RANGE_SHOWN)
    top, bottom = patch.row_of(anchor.side, first), patch.row_of(anchor.side, anchor.line)
    if top is None or bottom is None:
        return []
    around_it = _rows(file, patch, max(top - ROWS_AFTER, 0), bottom + 1 + rows_after)
    rows = [row for row in around_it if isinstance(row, Code)]
    for row in rows:
        row.is_commented = first <= (row.line.number(anchor.side) or 0) <= anchor.line
    return rows


def around(
    file: DiffFile, cards: Sequence[Card], opened: Sequence[tuple[int, int]] = ()
) -> tuple[list[DiffRow], list[Card]]:
    """Returns the rows, with each card under its last line, and the cards whose lines are no longer stored.

    `opened` holds the ranges of rows that the reader has unfolded.
    """
    patch = Patch(file.patch)
    windows, homeless = [each for each in opened if each[0] < len(patch)], []
    ending_at, commented = defaultdict(list), set()
    for card in cards:
        assert card.anchor is not None
        side, last = card.anchor.side, card.anchor.line
        first = max(card.anchor.first, last - LONGEST_RANGE_SHOWN)
        top, bottom = patch.row_of(side, first), patch.row_of(side, last)
        if top is None or bottom is None:
            homeless.append(card)
            continue
        card.replaced = lines_under(patch, card.anchor)
        windows.append((top - ROWS_BEFORE, bottom + 1 + ROWS_AFTER))
        ending_at[side, last].append(card)
        commented |= {(side, number) for number in range(first, last + 1)}

    rows: list[DiffRow] = []
    shown_until = 0
    for start, stop in _merged(windows, len(patch)):
        if start > shown_until:
            rows.append(Gap(shown_until, start, upwards=not shown_until))
        rows += _rows(file, patch, start, stop)
        shown_until = stop
    if shown_until < len(patch):
        rows.append(Gap(shown_until, len(patch)))
    for row in rows:
        if isinstance(row, Code):
            numbers: dict[Side, int | None] = {"old": row.line.old, "new": row.line.new}
            places = [(side, number) for side, number in numbers.items() if number is not None]
            row.is_commented = not commented.isdisjoint(places)
            row.cards = [card for place in places for card in ending_at.get(place, ())]
    return rows, homeless


def _merged(windows: list[tuple[int, int]], size: int) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, stop in sorted(windows):
        start, stop = 0 if start < SMALLEST_GAP else start, size if size - stop < SMALLEST_GAP else stop
        if merged and start - merged[-1][1] < SMALLEST_GAP:
            start, earlier_stop = merged.pop()
            stop = max(stop, earlier_stop)
        merged.append((start, stop))
    return merged


def _rows(file: DiffFile, patch: Patch, start: int, stop: int) -> Iterator[DiffRow]:
    has_both_sides = file.status not in ("added", "deleted")
    headers = iter(patch.headers(start, stop))
    for hunk in patch.hunks(start, stop):
        if hunk.header:
            first, last, shift = patch.unchanged_before(next(headers))
            if has_both_sides and first <= last:
                yield Unchanged(first, last, shift)
            yield Header(legible(hunk.header))
        yield from _coloured(file.path, hunk)
    if has_both_sides and start < stop == len(patch) and (end := patch.unchanged_at_end()):
        yield Unchanged(end[0], None, end[1])


def _coloured(path: str, hunk: Hunk) -> Iterator[Code]:
    """Highlights each side on its own, so that a removed quote mark cannot upset the new lines."""
    html: dict[Line, SafeString] = {}
    has_removals = any(line.kind == "removed" for line in hunk.lines)
    for other in ("added", "removed") if has_removals else ("removed",):
        side = [line for line in hunk.lines if line.kind != other]
        html.update(zip(side, highlight(path, [line.text for line in side]), strict=True))
    return (Code(line, html[line]) for line in hunk.lines)
