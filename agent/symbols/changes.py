"""Works out which functions and constants a diff changes, and which lines belong with the change."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from agent.diff.model import FileDiff, Line
from agent.languages import language_of
from agent.symbols.grammars import CONSTRUCTORS
from agent.symbols.parsing import Definition, ParsedFile, Parser, can_parse, definitions_at, innermost

Change = Literal["removed or renamed", "first line changed", "changed", "added"]

UNPARSED_LINES = 10  # On each side of a change, in a file that no parser reads.
SMALL_FUNCTION_LINES = 60  # Such a one is shown whole even if the change is in a function within it.
MAX_FUNCTION_LINES = 150
OPENING_LINES = 5  # A longer function is cut to these,
LINES_IN_LONG_FUNCTION = 20  # and to these on each side of a change.


@dataclass(frozen=True)
class Changed:
    """A function or a constant."""

    path: str
    definition: Definition  # As it is now, unless it is gone.
    change: Change

    @property
    def is_constructor(self) -> bool:
        names = CONSTRUCTORS.get(language_of(self.path) or "", ())
        return bool(self.definition.owner) and self.definition.name in names

    @property
    def called_as(self) -> str:
        return self.definition.owner if self.is_constructor else self.definition.name


class Outline:
    """One changed file's definitions, before and after the change."""

    def __init__(self, file: FileDiff, whole: str | None, parser: Parser) -> None:
        """`whole` is the file at the head. Without it, only a deleted file has an outline."""
        self._path = file.path
        whole = f"{file.link_target}\n" if file.link_target else whole
        new = parser.parse(file.path, whole)
        is_known = new is not None or (file.status == "deleted" and can_parse(file.path))
        old = parser.parse(file.path, _before(file, new.lines if new else [])) if is_known else None
        self._is_parsed = new is not None
        self._new = new.definitions if new else []
        self._old = old.definitions if old else []
        self._closures, self._values = _closures(new), (_values(old), _values(new))

    def enclosing(self, lines: Sequence[Line]) -> list[str]:
        """The full names of the functions or types around the changed ones of these lines."""
        old, new = self._around(lines)
        return list(dict.fromkeys(definition.full_name for definition in (*new, *old)))

    def changed(self, lines: Sequence[Line]) -> list[Changed]:
        """The functions that these lines change or add, and the constants that they change. Local ones do not count."""
        before, after = ({each.qualified_name: each for each in side} for side in (self._old, self._new))
        removed, added = _numbers(lines)
        old, new = self._around(lines)
        old += innermost(self._values[0], removed)
        new += innermost(self._values[1], added)
        found: dict[str, Changed] = {}
        for is_old, definition in [*((True, each) for each in old), *((False, each) for each in new)]:
            while definition.is_local and definition.parent:
                definition = definition.parent
            name = definition.qualified_name
            if definition.kind == "type" or (definition.kind == "value" and name not in before):
                continue
            change: Change = "changed"
            if name not in before:
                change = "added"
            elif name not in after:
                change = "removed or renamed"
            elif is_old and definition.kind == "function" and definition.name_line in removed:
                change = "first line changed"
            change = found[name].change if name in found else change
            found[name] = Changed(self._path, after.get(name, definition) if is_old else definition, change)
        return list(found.values())

    def around(self, lines: Sequence[Line]) -> dict[int, int]:
        """The lines at the head that belong with the changed ones of these, each with its distance from one."""
        added = _numbers(lines)[1]
        gaps = set(_gaps(lines))
        edges = sorted(added | gaps | {number + 1 for number in gaps})
        # A removal belongs to the function above or below it only if it was a part of that one.
        cut = {each.qualified_name for each in self._around(lines)[0]}
        beside = [each for each in definitions_at(self._new, edges) if each.qualified_name in cut]
        return self.extents(added, edges, beside)

    def extents(self, numbers: Iterable[int], edges: Sequence[int], more: Iterable[Definition] = ()) -> dict[int, int]:
        """The lines of the functions around `numbers`, each with its distance from the nearest sorted edge."""
        if not self._is_parsed:
            return _near(edges, UNPARSED_LINES, range(1, edges[-1] + UNPARSED_LINES + 1)) if edges else {}
        numbers = set(numbers)
        functions = [each for each in (*definitions_at(self._new, numbers), *more) if each.kind == "function"]
        rest, covered = set(edges), 0
        for each in sorted(functions, key=lambda each: each.first):
            start = bisect_left(edges, max(each.first, covered))
            covered = max(covered, each.last + 1)
            rest.difference_update(edges[start : bisect_left(edges, covered)])
        # Outside named functions: a callback, such as a test's, or a constant of several lines.
        values = innermost(self._values[1], numbers & rest)
        spans = [*map(_widened, functions), *innermost(self._closures, rest)]
        spans += (each for each in values if each.last - each.first < SMALL_FUNCTION_LINES)
        found: dict[int, int] = {}
        cut_until = 0  # The end of the last long function, whose cut serves the long ones within it.
        for each in sorted(set(spans), key=lambda each: (each.first, -each.last)):
            lines = range(each.first, each.last + 1)
            if len(lines) <= MAX_FUNCTION_LINES:
                found |= _near(edges, MAX_FUNCTION_LINES, lines)
            elif each.last > cut_until:
                found |= _near(edges, LINES_IN_LONG_FUNCTION, lines)
                cut_until = each.last
            found |= dict.fromkeys(range(each.name_line, min(each.name_line + OPENING_LINES, each.last + 1)), 0)
        return found

    def _around(self, lines: Sequence[Line]) -> tuple[list[Definition], list[Definition]]:
        removed, added = _numbers(lines)
        return definitions_at(self._old, removed), definitions_at(self._new, added)


def _numbers(lines: Sequence[Line]) -> tuple[set[int], set[int]]:
    """Of the removed lines, and of the added."""
    removed = {line.old or 0 for line in lines if line.kind == "removed"}
    return removed, {line.new or 0 for line in lines if line.kind == "added"}


def _gaps(lines: Sequence[Line]) -> Iterator[int]:
    """For each removed line, the line at the head that it came after."""
    above = next((line.new - 1 for line in lines if line.new), 0)
    for line in lines:
        above = line.new or above
        if line.kind == "removed":
            yield above


def _near(edges: Sequence[int], reach: int, within: range) -> dict[int, int]:
    """The lines `within` that are in reach of an edge there, each with its distance from the nearest."""
    edges = edges[bisect_left(edges, within.start - 1) : bisect_left(edges, within.stop + 1)]
    found: dict[int, int] = {}
    for index, edge in enumerate(edges):
        start = (edges[index - 1] + edge) // 2 + 1 if index else within.start
        stop = (edge + edges[index + 1]) // 2 + 1 if index + 1 < len(edges) else within.stop
        numbers = range(max(start, edge - reach, within.start), min(stop, edge + reach + 1, within.stop))
        found |= {number: abs(number - edge) for number in numbers}
    return found


def _widened(function: Definition) -> Definition:
    while (outer := function.parent) and function.is_local and outer.last - outer.first < SMALL_FUNCTION_LINES:
        function = outer
    return function


def _closures(file: ParsedFile | None) -> list[Definition]:
    spans = file.closures if file else ()
    return [Definition("", "function", first, last, first, None) for first, last in spans if last > first]


def _values(file: ParsedFile | None) -> list[Definition]:
    """Without those in a callback, which no other code can read."""
    values = [each for each in file.definitions if each.kind == "value"] if file else []
    hidden: set[int] = set()
    for closure in _closures(file):
        if closure.first + 1 not in hidden:
            hidden.update(range(closure.first + 1, closure.last + 1))
    return [each for each in values if each.first not in hidden]


def _before(file: FileDiff, new: Sequence[str]) -> str:
    """Undoes the diff. The base branch would not do: it may have moved on since the diff's old side."""
    old: list[str] = []
    taken = 0
    for line in file.lines():
        unchanged = max(line.new - 1 - taken if line.new else (line.old or 0) - 1 - len(old), 0)
        old += new[taken : taken + unchanged]
        taken += unchanged
        if line.old:
            old.append(line.text)
        if line.new:
            taken += 1
    return "\n".join([*old, *new[taken:]])
