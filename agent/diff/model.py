"""A parsed git diff."""

from array import array
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from reviews.text import reveal, shorten

Side = Literal["new", "old"]
LineKind = Literal["added", "removed", "context"]
FileStatus = Literal["added", "modified", "deleted", "renamed", "copied"]
OVER_BUDGET = "over the review's budget"  # How the reason begins, for a file that a limit left unread.


class Line(NamedTuple):
    kind: LineKind
    old: int | None
    new: int | None
    text: str

    def number(self, side: Side) -> int | None:
        return self.new if side == "new" else self.old


@dataclass(frozen=True, slots=True)
class Anchor:
    """The lines of a diff that a comment sits on. `start_line` is given only for a range, which ends at `line`."""

    path: str
    line: int
    start_line: int | None = None
    side: Side = "new"

    @classmethod
    def read(cls, fields: "Anchor | Mapping[str, Any] | None") -> "Anchor | None":
        """The anchor that these fields of a comment describe, or None for a comment in the summary."""
        if fields is None or isinstance(fields, Anchor):
            return fields
        if not fields.get("line"):
            return None
        return cls(fields.get("path", ""), fields["line"], fields.get("start_line"), fields.get("side", "new"))

    @property
    def first(self) -> int:
        return self.start_line or self.line

    @property
    def lines_label(self) -> str:
        words = f"lines {self.start_line} to {self.line}" if self.start_line else f"line {self.line}"
        return f"old {words}" if self.side == "old" else words


@dataclass(frozen=True, slots=True)
class Hunk:
    header: str
    lines: Sequence[Line]  # A parsed hunk makes each line as it is read. Iterate, and keep only those that you need.


class _IndexedHunk(NamedTuple):
    """Where one side's lines are in a hunk. Their numbers run from `first` without a gap."""

    first: int
    hunk: Hunk
    positions: Sequence[int]


@dataclass(frozen=True)
class FileDiff:
    path: str
    old_path: str
    status: FileStatus
    hunks: tuple[Hunk, ...]
    patch: str  # This file's part of the diff, headers included: it parses on its own.
    added: int
    removed: int
    unreadable: str = ""  # Why there are no lines to read, such as "binary file".
    link_target: str = ""  # Where it points, if it is a symbolic link. Its last line is that path, and is not code.

    @property
    def link_note(self) -> str:
        return f"a link to {shorten(reveal(self.link_target), 300)}"

    def lines(self) -> Iterator[Line]:
        """Every line of every hunk, in order."""
        for hunk in self.hunks:
            yield from hunk.lines

    def span(self, side: Side, start: int, end: int) -> tuple[Line, ...]:
        """Lines `start` to `end` of one side, or nothing unless a single hunk holds them all."""
        hunks = self._index(side)
        index = bisect_right(hunks, start, key=lambda indexed: indexed.first) - 1
        if index < 0 or end < start:
            return ()
        first, hunk, positions = hunks[index]
        if end - first >= len(positions):
            return ()
        lines = hunk.lines[positions[start - first] : positions[end - first] + 1]
        return tuple(line for line in lines if line.number(side))

    @cached_property
    def _indexes(self) -> dict[Side, list[_IndexedHunk]]:
        return {}

    def _index(self, side: Side) -> list[_IndexedHunk]:
        if side not in self._indexes:
            indexed = []
            for hunk in self.hunks:
                if positions := array("I", (at for at, line in enumerate(hunk.lines) if line.number(side))):
                    indexed.append(_IndexedHunk(hunk.lines[positions[0]].number(side) or 0, hunk, positions))
            self._indexes[side] = indexed
        return self._indexes[side]
