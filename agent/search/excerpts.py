"""Chooses the lines of code that are shown beside a part of the diff, and writes them out."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from agent.context import RunContext
from agent.diff.notebooks import is_notebook
from agent.diff.render import printable
from agent.files.plan import Part
from agent.llm.capacity import capacity_of
from reviews.text import shorten

CUT = "…"
MAX_LINE_CHARS = 400
# A change is allowed as much other code as this many lines on each side of its hunks would take.
ALLOWED_LINES = 20
_GUTTER_CHARS = 7

Shown = Mapping[str, Collection[int]]  # For each path, lines of the file at the head.


class _Wanted(NamedTuple):
    distance: int  # From a changed line.
    piece: int
    number: int
    chars: int


class Surroundings(NamedTuple):
    numbers: list[set[int]]  # For each piece of the part, the lines to show that are outside the diff.
    shown: Shown  # Those, and the part's own lines.
    chars: int
    spare: int  # What they leave of the change's allowance, if anything.


def surroundings(context: RunContext, part: Part) -> Surroundings:
    """The rest of each changed function. If they do not all fit, the lines nearest to a change are kept."""
    wanted, allowance = [], 0
    shown: dict[str, set[int]] = defaultdict(set)
    for piece, (index, start, stop) in enumerate(part):
        file = context.brief.files[index]
        lines = context.numbered(file).lines(start, stop)
        shown[file.path].update(line.new for line in lines if line.new)
        if file.status in ("added", "deleted") or is_notebook(file.path) or not (whole := context.sources.whole(file)):
            continue
        texts = whole.removesuffix("\n").split("\n")
        own = {line.new for line in lines if line.new}
        edges = (number for number in own if not {number - 1, number + 1} <= own)
        near = {each for edge in edges for each in range(edge - ALLOWED_LINES, edge + ALLOWED_LINES + 1)} - own
        allowance += sum(len(texts[each - 1]) + _GUTTER_CHARS for each in near if 0 < each <= len(texts))
        wanted += [
            _Wanted(distance, piece, number, len(texts[number - 1]) + _GUTTER_CHARS)
            for number, distance in context.outline(file).around(lines).items()
            if number <= len(texts) and not file.span("new", number, number)
        ]
    numbers: list[set[int]] = [set() for _ in part]
    room = left = capacity_of(context.model).part_chars // 2
    for each in sorted(wanted):
        if each.number not in (seen := shown[context.brief.files[part[each.piece][0]].path]):
            if each.chars > room // 4:
                continue
            if each.chars > left:
                break
            left -= each.chars
            seen.add(each.number)
            numbers[each.piece].add(each.number)
    return Surroundings(numbers, dict(shown), room - left, max(min(allowance, room) - (room - left), 0))


class Excerpts:
    """Lines of several files, none of them twice and none that the message has already."""

    def __init__(self, lines_of: Callable[[str], list[str]], shown: Shown) -> None:
        self._lines_of, self._shown = lines_of, shown
        self.chosen: dict[str, set[int]] = {}
        self.chars = 0

    def add(self, path: str, numbers: Iterable[int], limit: int) -> bool:
        """Adds all of these lines, unless that would take the whole past `limit` characters."""
        known = self._shown.get(path, ()), self.chosen.get(path, ())
        if not (new := {number for number in numbers if not any(number in each for each in known)}):
            return True
        if self.chars >= limit:
            return False
        new = {number for number in new if 0 < number <= len(self._lines_of(path))}
        chars = sum(len(self._row(path, number)) + 1 for number in new) + len(CUT) + 1
        chars += 0 if path in self.chosen else len(self._heading(path)) + 1
        if not new or self.chars + chars > limit:
            return False
        self.chosen.setdefault(path, set()).update(new)
        self.chars += chars
        return True

    def text(self, cut_after: Collection[tuple[str, int]] = ()) -> str:
        """The lines `cut_after` are followed by a mark, if the next line is not there."""
        rows = []
        for path, numbers in self.chosen.items():
            rows.append(self._heading(path))
            for number in sorted(numbers):
                rows.append(self._row(path, number))
                if (path, number) in cut_after and number + 1 not in numbers:
                    rows.append(CUT)
        return "\n".join(rows)

    def _heading(self, path: str) -> str:
        return f"### {printable(path)}"

    def _row(self, path: str, number: int) -> str:
        return f"{number} {shorten(self._lines_of(path)[number - 1].rstrip(), MAX_LINE_CHARS)}"
