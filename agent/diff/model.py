"""A parsed git diff."""

from dataclasses import dataclass
from typing import Literal

Side = Literal["new", "old"]
FileStatus = Literal["added", "modified", "deleted", "renamed", "copied"]


@dataclass(frozen=True, slots=True)
class Line:
    kind: Literal["added", "removed", "context"]
    old: int | None
    new: int | None
    text: str

    def number(self, side: Side) -> int | None:
        return self.new if side == "new" else self.old


@dataclass(frozen=True, slots=True)
class Hunk:
    header: str
    lines: tuple[Line, ...]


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

    def span(self, side: Side, start: int, end: int) -> tuple[Line, ...]:
        """Lines `start` to `end` of one side, or nothing unless a single hunk holds them all."""
        for hunk in self.hunks:
            lines = tuple(line for line in hunk.lines if start <= (line.number(side) or 0) <= end)
            if lines:
                return lines if start > 0 and len(lines) == end - start + 1 else ()
        return ()
