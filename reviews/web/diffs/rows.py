"""One file's diff as rows for the page, with each comment under its lines, and gaps that load later."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from django.utils.safestring import SafeString, mark_safe

from agent.diff.model import Anchor, Line, Side
from reviews.pulls.models import DiffFile
from reviews.web.deciding.cards import Card
from reviews.web.diffs.highlight import MAX_LINE_CHARS, highlight, legible
from reviews.web.diffs.pairs import changed_words, paired, runs, with_marks, without_whitespace
from reviews.web.diffs.patch import CONTEXT_LINES, Patch

ROWS_BEFORE, ROWS_AFTER = 7, 4
LONGEST_RANGE_SHOWN = 60
SMALLEST_GAP = 6  # Fewer rows than this are shown rather than folded.
CHUNK = 300
_HALVES = ("removed", "added")
SIGNS = {"added": "+", "removed": "-", "context": ""}


@dataclass(frozen=True)
class Layout:
    is_split: bool = False
    hides_whitespace: bool = False

    @property
    def values(self) -> dict[str, str]:
        return {"layout": "split" if self.is_split else "unified"} | (
            {"whitespace": "hide"} if self.hides_whitespace else {}
        )


PLAIN = Layout()


@dataclass
class Code:
    line: Line
    html: SafeString
    is_commented: bool = False
    cards: list[Card] = field(default_factory=list)
    hides_whitespace: bool = False  # It is shown as unchanged, though its whitespace changed.

    @property
    def whole_query(self) -> str:
        """Asks for the whole line, if it is too long to be shown."""
        side = "new" if self.line.new else "old"
        return f"{side}={self.line.new or self.line.old}" if len(self.line.text) > MAX_LINE_CHARS else ""

    def as_html(self, twin: str = "") -> SafeString:
        """Renders the line. A template would take longer over a page's lines than everything else together."""
        line = self.line
        css = f"{line.kind}{' commented' * self.is_commented}{' twinned' * bool(twin)}"
        key = f"{line.old or ''},{line.new or ''}"
        sign = '<b title="Its whitespace changed">≈</b>' if self.hides_whitespace else f"<b>{SIGNS[line.kind]}</b>"
        numbers = f"<b>{line.old or ''}</b><b>{line.new or ''}</b>{sign}"
        return mark_safe(f'<div class="code {css}" data-line="{key}">{numbers}<code>{self.html}</code>{twin}</div>')

    def as_split_html(self) -> SafeString:
        return self.as_html(f'<code aria-hidden="true">{self.html}</code>' if self.line.kind == "context" else "")


@dataclass(frozen=True)
class Hidden:
    """Lines that are left out, since nothing but whitespace changed in or near them."""

    hidden: int  # In so many it did.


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


DiffRow = Code | Header | Gap | Hidden | Unchanged
Place = tuple[Side, int]


def lines_under(patch: Patch, anchor: Anchor | Mapping[str, Any]) -> list[str]:
    at = Anchor.read(anchor)
    return [legible(line) for line in patch.lines(at.side, at.first, at.line)] if at else []


def stretch(file: DiffFile, start: int, stop: int, layout: Layout = PLAIN, *, upwards: bool = False) -> list[DiffRow]:
    """Returns one chunk from either end of a gap, with the gap that is left. No `stop` means the file's end."""
    patch = Patch(file.patch)
    stop = min(stop or len(patch), len(patch))
    if stop - start <= CHUNK:
        return list(_rows(file, patch, start, stop, layout))
    if upwards:
        return [Gap(start, stop - CHUNK, upwards), *_rows(file, patch, stop - CHUNK, stop, layout)]
    return [*_rows(file, patch, start, start + CHUNK, layout), Gap(start + CHUNK, stop)]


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
    file: DiffFile, cards: Sequence[Card], opened: Sequence[tuple[int, int]], layout: Layout
) -> tuple[list[DiffRow], list[Card]]:
    """Returns the rows, with each card under its last line, and the cards whose lines are no longer stored.

    `opened` holds the ranges of rows to show besides those around the cards.
    """
    patch = Patch(file.patch)
    windows, homeless = [each for each in opened if each[0] < len(patch)], []
    ending_at, commented = defaultdict(list), set[Place]()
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
        rows += _rows(file, patch, start, stop, layout, commented)
        shown_until = stop
    if shown_until < len(patch):
        rows.append(Gap(shown_until, len(patch)))
    for row, following in zip(rows, [*rows[1:], None], strict=False):
        if isinstance(row, Code):
            row.is_commented = not commented.isdisjoint(_places(row.line))
            holder = row
            if layout.is_split and isinstance(following, Code) and (row.line.kind, following.line.kind) == _HALVES:
                holder = following  # A card goes under both halves of its row.
            holder.cards += [card for place in _places(row.line) for card in ending_at.get(place, ())]
    return rows, homeless


def _places(line: Line) -> list[Place]:
    numbers: dict[Side, int | None] = {"old": line.old, "new": line.new}
    return [(side, number) for side, number in numbers.items() if number is not None]


def _merged(windows: list[tuple[int, int]], size: int) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, stop in sorted(windows):
        start, stop = 0 if start < SMALLEST_GAP else start, size if size - stop < SMALLEST_GAP else stop
        if merged and start - merged[-1][1] < SMALLEST_GAP:
            start, earlier_stop = merged.pop()
            stop = max(stop, earlier_stop)
        merged.append((start, stop))
    return merged


def _rows(
    file: DiffFile, patch: Patch, start: int, stop: int, layout: Layout = PLAIN, commented: Collection[Place] = ()
) -> Iterator[DiffRow]:
    has_both_sides = file.status not in ("added", "deleted")
    headers = iter(patch.headers(start, stop))
    for hunk in patch.hunks(start, stop):
        if hunk.header:
            first, last, shift = patch.unchanged_before(next(headers))
            if has_both_sides and first <= last:
                yield Unchanged(first, last, shift)
            yield Header(legible(hunk.header))
        lines, hidden = without_whitespace(hunk.lines) if layout.hides_whitespace else (list(hunk.lines), set())
        rows = _arranged(lines, _coloured(file.path, lines), layout)
        yield from _folded(rows, hidden, commented) if hidden else rows
    if has_both_sides and start < stop == len(patch) and (end := patch.unchanged_at_end()):
        yield Unchanged(end[0], None, end[1])


def _coloured(path: str, lines: Sequence[Line]) -> dict[Line, SafeString]:
    """Highlights each side on its own, so that a removed quote mark cannot upset the new lines."""
    html: dict[Line, SafeString] = {}
    has_removals = any(line.kind == "removed" for line in lines)
    for other in ("added", "removed") if has_removals else ("removed",):
        side = [line for line in lines if line.kind != other]
        html.update(zip(side, highlight(path, [line.text for line in side]), strict=True))
    return html


def _arranged(lines: Sequence[Line], html: dict[Line, SafeString], layout: Layout) -> list[Code]:
    """Marks the changed words. Side by side, each removed line is followed by the one that stands beside it."""
    in_pairs: list[Line] = []
    for unchanged, removed, added in runs(lines):
        in_pairs += unchanged
        for old, new in paired(removed, added):
            in_pairs += filter(None, (old, new))
            if old and new:
                gone, come = changed_words(legible(old.text), legible(new.text))
                html[old], html[new] = with_marks(html[old], gone), with_marks(html[new], come)
                if old.text.endswith("\r") != new.text.endswith("\r"):
                    ended = old if old.text.endswith("\r") else new
                    html[ended] = mark_safe(f"{html[ended]}<mark>{{CRLF}}</mark>")
    return [Code(line, html[line]) for line in (in_pairs if layout.is_split else lines)]


def _folded(rows: Sequence[Code], hidden: Collection[Line], commented: Collection[Place]) -> Iterator[Code | Hidden]:
    """Leaves out the stretches that are far from any other change, and from any comment."""
    near = set()
    for index, row in enumerate(rows):
        row.hides_whitespace = row.line in hidden
        if row.line.kind != "context" or any(place in commented for place in _places(row.line)):
            near |= set(range(index - CONTEXT_LINES, index + CONTEXT_LINES + 1))
    for is_near, group in groupby(enumerate(rows), lambda each: each[0] in near):
        run = [row for _, row in group]
        count = sum(row.hides_whitespace for row in run)
        yield from run if is_near or not count else [Hidden(count)]
