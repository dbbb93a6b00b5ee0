"""Reads any stretch of one file's diff without parsing the rest: a file can have a hundred thousand lines."""

import re
from array import array
from bisect import bisect_left, bisect_right

from agent.diff.model import Hunk, Side
from agent.diff.parse import parse_diff

_ROW = re.compile(r".+\n?|\n")
_STARTS = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_SIZES = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))?")
CONTEXT_LINES = 3  # What git and every host show around a change.
_MARK_OF: dict[Side, str] = {"old": "-", "new": "+"}
_MODE = re.compile(r"^(old|new|new file) mode (\d+)", re.MULTILINE)
_MODES = {"100644": "a plain file", "100755": "executable", "120000": "a symbolic link", "160000": "a submodule"}
_UNENDED = re.compile(r"^([-+]).*\n\\ ", re.MULTILINE)


def notes_on(text: str) -> list[str]:
    """What a file's diff changes that none of its lines shows."""
    first_hunk = text.find("\n@@ ") + 1 or len(text)
    modes = {name: _MODES.get(mode, f"of mode {mode}") for name, mode in _MODE.findall(text, 0, first_hunk)}
    notes = [f"It was {modes['old']}, and is now {modes['new']}."] if {"old", "new"} <= modes.keys() else []
    if "new file" in modes:
        return [] if modes["new file"] == _MODES["100644"] else [f"It is {modes['new file']}."]
    unended = set(_UNENDED.findall(text, max(text.rfind("\n@@ "), 0)))
    if len(unended) == 1 and "\n+++ /dev/null" not in text[:first_hunk]:
        notes.append(f"It {'no longer' if '+' in unended else 'now'} ends with a line break.")
    return notes


class Patch:
    """One file's diff as rows, counted from the first hunk's header, which is row 0."""

    def __init__(self, text: str) -> None:
        self._text = text
        first = text.find("\n@@ ") + 1 or len(text)
        self._offsets = array("I", (row.start() for row in _ROW.finditer(text, first)))
        self._marks = "".join([text[offset] for offset in self._offsets]).replace("\n", " ")
        self._offsets.append(len(text))
        self._headers = [match.start() for match in re.finditer("@", self._marks)]

    def __len__(self) -> int:
        return len(self._marks)

    def row_of(self, side: Side, number: int) -> int | None:
        hunk = bisect_right(self._headers, number, key=lambda header: self._next_number(side, header + 1)) - 1
        if hunk < 0:
            return None
        end = self._headers[hunk + 1] if hunk + 1 < len(self._headers) else len(self)
        rows = range(self._headers[hunk] + 1, end)
        index = bisect_left(rows, number + 1, key=lambda row: self._next_number(side, row + 1))
        return rows[index] if index < len(rows) else None

    def hunks(self, start: int, stop: int) -> list[Hunk]:
        """The hunks in these rows. One that began earlier comes without its header."""
        rows = self._rows(start, stop)
        if not rows:
            return []
        opening = ""
        if self._marks[start] != "@":
            old, new = self._next_number("old", start), self._next_number("new", start)
            rows.insert(0, opening := f"@@ -{old},{len(self)} +{new},{len(self)} @@")
        parsed = parse_diff("\n".join(["diff --git a/_ b/_", *rows, ""]))[0].hunks
        return [Hunk("", hunk.lines) if hunk.header == opening else hunk for hunk in parsed]

    def lines(self, side: Side, first: int, last: int) -> list[str]:
        start, end = self.row_of(side, first), self.row_of(side, last)
        if start is None or end is None:
            return []
        return [row[1:] for row in self._rows(start, end + 1) if row[:1] in ("", " ", _MARK_OF[side])]

    def _rows(self, start: int, stop: int) -> list[str]:
        stop = min(stop, len(self))
        if start >= stop:
            return []
        return self._text[self._offsets[start] : self._offsets[stop]].removesuffix("\n").split("\n")

    def unchanged_before(self, row: int) -> tuple[int, int, int]:
        """The lines left out before a hunk's header: the first and last on the new side, and old minus new."""
        first = self._first_after(row, "new") if row else 1
        last = self._hunk_start(row, "new") - 1
        return first, last, self._hunk_start(row, "old") - last - 1

    def unchanged_at_end(self) -> tuple[int, int] | None:
        """The first line after the last hunk, and old minus new. None if that hunk reaches the file's end."""
        if not self._marks.endswith(" " * CONTEXT_LINES):
            return None
        first = self._first_after(len(self), "new")
        return first, self._first_after(len(self), "old") - first

    def headers(self, start: int, stop: int) -> list[int]:
        return self._headers[bisect_left(self._headers, start) : bisect_left(self._headers, stop)]

    def _hunk_start(self, header: int, side: Side) -> int:
        """The number of the hunk's first line. For a side with no lines, its header names the line before."""
        sizes = _SIZES.match(self._text, self._offsets[header])
        is_empty = sizes is not None and sizes[1 if side == "old" else 2] == "0"
        return self._next_number(side, header + 1) + (1 if is_empty else 0)

    def _first_after(self, row: int, side: Side) -> int:
        header = self._headers[bisect_left(self._headers, row) - 1]
        return max(self._next_number(side, row), self._hunk_start(header, side))

    def _next_number(self, side: Side, row: int) -> int:
        """The number that this side's next line has, once the rows before `row` are read."""
        header = self._headers[bisect_left(self._headers, row) - 1]
        starts = _STARTS.match(self._text, self._offsets[header])
        first = int(starts[1 if side == "old" else 2]) if starts else 0
        return first + self._marks.count(" ", header, row) + self._marks.count(_MARK_OF[side], header, row)
