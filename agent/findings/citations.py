"""Checks the lines that a finding quotes, and the other places that it names, against the commit."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

from agent.contract import Citation, Finding
from agent.diff.model import FileDiff, Side
from agent.diff.paths import is_inside, resolve
from agent.redaction import redact, secret_values
from reviews.text import reveal, shorten

MAX_FILES = 200
MAX_CHARS = 20_000_000  # Of those files together.
MAX_LINES_SHOWN = 12
MAX_LINE_CHARS = 500
NEAR_LINES = 3  # Models miscount by a line or two.
LEAST_TELLING_CHARS = 20  # A shorter quote does not count far from the line that was named.
MAX_LINES_ELIDED = 150
_TOKEN = re.compile(r"\w+|\S")
_GUTTER = re.compile(r"(?m)^(?:\s*(\d{1,9}):? ?[-+~]?|[-+~])")
_MARKED_ROW = re.compile(r"(?m)^(?: *\d+ )?([-+]).*\n?")
_CUT = re.compile(r"(?<!\w)\w*+…")  # With the word before it, which may not be whole.
_WRAPPING = re.compile(r"\A\s*(?:```\w*\n|`)|`+\s*\Z")
_ELISION = re.compile(rf"(?:(?:#|//|/\*)[ \t]?)?(?:\.\.\.|{_CUT.pattern})(?:[ \t]?\*/)?")

Quote = tuple[str, ...]  # The tokens of each of its pieces. Code may be left out between them.


class Commit:
    """The reviewed commit as the model may see it. `read` gives a file's redacted text, or None."""

    def __init__(self, files: Mapping[str, FileDiff], read: Callable[[str], str | None]) -> None:
        """`files` are the changed ones that the model may see. A finding can quote what they remove."""
        self._files, self._read = files, read
        self._opened: dict[str, list[_Passage]] = {}
        self._room = MAX_CHARS

    def checked(self, finding: Finding) -> Finding:
        evidence = dict.fromkeys(self._quoted(each, finding) for each in finding.evidence)
        also = dict.fromkeys(self._quoted(each, finding) if each.text else self._named(each) for each in finding.also)
        others = [each for each in also if (each.path, each.line) != (finding.path, finding.line)]
        return replace(finding, evidence=list(evidence), also=others)

    def _quoted(self, cited: Citation, finding: Finding) -> Citation:
        """A quote of the diff may hold both of its sides. Each must be true, and the card shows the new one."""
        whole = self._looked_up(cited, finding)
        if whole.is_found or {"-", "+"} != set(_MARKED_ROW.findall(cited.text)):
            return whole
        old, new = (self._looked_up(replace(cited, text=_without(mark, cited.text)), finding) for mark in "+-")
        return new if old.is_found and new.is_found else whole

    def _looked_up(self, cited: Citation, finding: Finding) -> Citation:
        """A quote that names no line may stand anywhere in its file, and the place nearest to the finding is taken."""
        path = self._path(cited.path)
        own_line = finding.line if self._path(finding.path or "") == path else None
        # One that was found on an earlier commit has moved with its code, and may have been cut for the card.
        spellings = [(cited.text, 0), (_CUT.split(cited.text)[0], 0)] if cited.is_found else _spellings(cited.text)
        quotes = [(quote, number) for each, number in spellings for quote in _readings(each)]
        for is_near in (True, False):
            for passage in self._passages(path):
                for quote, number in quotes:
                    line = number or cited.line
                    lines = passage.nearest(quote, line or own_line or 0)
                    if not lines or (number and not is_near):  # Far from that line, the number was part of the code.
                        continue
                    is_close = not line or lines.start - NEAR_LINES <= line < lines.stop + NEAR_LINES
                    if is_close if is_near else cited.is_found or passage.has_only_once(quote):
                        return passage.citation(path, lines)
        return self._not_found(cited, path)

    def _named(self, place: Citation) -> Citation:
        path = self._path(place.path)
        for passage in self._passages(path)[:1]:  # The author would look for it at the head.
            if place.line is None:
                return Citation(path, is_found=True)
            if place.line in passage.numbers:
                return passage.citation(path, range(place.line, place.line + 1))
        return self._not_found(place, path)

    def _not_found(self, cited: Citation, path: str) -> Citation:
        return replace(cited, path=path, is_found=False, is_unchecked=is_inside(path) and path not in self._opened)

    def _path(self, written: str) -> str:
        bare = written[2:] if written.startswith(("a/", "b/")) else written
        return resolve(written, self._files) or resolve(bare, self._files) or written

    def _passages(self, path: str) -> list["_Passage"]:
        if path not in self._opened:
            if len(self._opened) >= MAX_FILES or self._room <= 0 or not is_inside(path):
                return []
            self._opened[path] = list(self._open(path))
        return self._opened[path]

    def _open(self, path: str) -> Iterator["_Passage"]:
        file = self._files.get(path)
        # One side of a change may give away a secret that stands bare on the other.
        secrets = secret_values("\n".join(line.text for line in file.lines())) if file else []
        if (text := self._read(path)) is not None:
            self._room -= len(text)
            lines = (redact(text, secrets) if secrets else text).removesuffix("\n").split("\n")
            yield _Passage("new", range(1, len(lines) + 1), lines)
        elif file:  # It is too large to read whole, or deleted.
            yield self._in_diff(file, "new", secrets)
        if file and file.removed:
            yield self._in_diff(file, "old", secrets)

    def _in_diff(self, file: FileDiff, side: Side, secrets: Sequence[str]) -> "_Passage":
        self._room -= len(file.patch)
        shown = {number: line.text for line in file.lines() if (number := line.number(side))}
        return _Passage(side, list(shown), redact("\n".join(shown.values()), secrets).split("\n"))


def _spellings(quote: str) -> list[tuple[str, int]]:
    """A quote as it was written, and without the backticks, line numbers or marks that models copy with it.

    Each comes with the first number that was taken off it, or 0.
    """
    bare = _WRAPPING.sub("", quote)
    number = next((int(each) for each in _GUTTER.findall(bare) if each), 0)
    return list(dict.fromkeys([(quote, 0), (bare, 0), (_GUTTER.sub("", bare), number)]))


def _readings(text: str) -> list[Quote]:
    """First as a whole, since three dots may be code, and then as the pieces between its ellipses."""
    splits = (pieces for pieces in ([text], _ELISION.split(text)) if re.search(r"\w", "".join(pieces)))
    return list(dict.fromkeys(tuple(filter(None, (_tokens(reveal(each)) for each in pieces))) for pieces in splits))


def _without(mark: str, quote: str) -> str:
    return _MARKED_ROW.sub(lambda row: "" if row[1] == mark else row[0], quote)


def _tokens(text: str) -> str:
    """Each word and sign between spaces, so that spacing does not matter and `1` is not found in `10`."""
    return "".join(f" {token} " for token in _TOKEN.findall(text))


class _Passage:
    """One side of one file."""

    def __init__(self, side: Side, numbers: Sequence[int], lines: Sequence[str]) -> None:
        self._side, self.numbers = side, numbers
        self._lines = [reveal(line.removesuffix("\r")) for line in lines]

    @cached_property
    def _index(self) -> tuple[str, list[int]]:
        """Its tokens, and where each line's begin."""
        rows = list(map(_tokens, self._lines))
        return "".join(rows), [0, *accumulate(map(len, rows))]

    def nearest(self, quote: Quote, line: int) -> range | None:
        """The numbers of the lines that hold the quote, at the place nearest to `line`."""
        text, starts = self._index
        here = starts[bisect_left(self.numbers, line)]
        found = []
        for at in (text.find(quote[0], here), text.rfind(quote[0], 0, here + len(quote[0]) - 1)):
            if at < 0 or (end := self._end_of(quote, at)) is None:
                continue
            first, last = (bisect_right(starts, offset) - 1 for offset in (at, end - 1))
            if self.numbers[last] - self.numbers[first] == last - first:  # Not across two hunks.
                found.append(range(self.numbers[first], self.numbers[last] + 1))
        return min(found, key=lambda lines: max(lines.start - line, line - lines[-1], 0), default=None)

    def _end_of(self, quote: Quote, start: int) -> int | None:
        """Where a quote that begins at `start` ends, if its other pieces follow in order."""
        text, starts = self._index
        end = start + len(quote[0])
        reach = starts[min(bisect_left(starts, end) + MAX_LINES_ELIDED, len(starts) - 1)] + len("".join(quote))
        for piece in quote[1:]:
            if (at := text.find(piece, end, reach)) < 0:
                return None
            end = at + len(piece)
        return end

    def has_only_once(self, quote: Quote) -> bool:
        return len("".join(quote).replace(" ", "")) >= LEAST_TELLING_CHARS and self._index[0].count(quote[0]) == 1

    def citation(self, path: str, lines: range) -> Citation:
        first = bisect_left(self.numbers, lines.start)
        shown = self._lines[first : first + min(len(lines), MAX_LINES_SHOWN)]
        text = "\n".join(shorten(line, MAX_LINE_CHARS) for line in shown)
        return Citation(path, lines.start, text, self._side, is_found=True)
