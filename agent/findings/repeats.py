"""Tells whether two findings make the same point."""

import hashlib
import re
from array import array
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise

from agent.contract import MODEL_SOURCE, Finding
from agent.diff.model import FileDiff, Line, Side

_HASH_CHARS = 8
_LINES_HASHED = 7  # With the hash of the surroundings, a fingerprint fits in 64 characters.
_NEARLY_THE_SAME = 0.8
_REWORDED = 0.5
_NEAR_LINES = 3
STEM_CHARS = 6
_LINES_QUOTED, _CHARS_QUOTED = 20, 500  # How much of its code a comment is taken to quote.
_NO_LINE = (-1, "")
_LEAD_IN = re.compile(r"\A(?:In (`.*`)(?:, lines? \d.*)?|Lines \d+ to \d+):\n\n")
OTHER_PLACES = re.compile(r"\n\nAlso at `[^`\n]++`(?:, `[^`\n]++`)*+\.(?=\n\n|\s*\Z)")
_FILLER = re.compile(
    r"\b(?:the|an?|is|are|be|it|its|this|that|to|of|in|on|for|and|or|so|as|with|here|please|should|will|can|has)\b"
    r"|https?://\S+"
)


def fingerprint(file: FileDiff, side: Side, lines: Sequence[Line]) -> str:
    """A hash of the last line with its neighbours, then one of each line that has a word. Spacing is left out."""
    worded = [line for line in lines if re.search(r"\w", line.text)] or lines
    if len(worded) > _LINES_HASHED:
        worded = [*worded[: _LINES_HASHED - 3], *worded[-3:]]
    return _surroundings(file, side, lines[-1].number(side) or 0) + "".join(_hash(side, line.text) for line in worded)


def is_same_code(one: str, other: str) -> bool:
    """Whether two fingerprints are of the same lines, whatever stands around them."""
    return one[_HASH_CHARS:] == other[_HASH_CHARS:]


def without_other_places(body: str) -> str:
    """The body without the paragraph that lists its other places. A lead's edit may have added text after that."""
    return OTHER_PLACES.sub("", body.replace("\r\n", "\n"))


def own_words(body: str) -> str:
    """The body without what `check` wrote about its places."""
    return _LEAD_IN.sub("", without_other_places(body))


def _hash(*texts: str) -> str:
    return hashlib.sha256("\n".join("".join(text.split()) for text in texts).encode()).hexdigest()[:_HASH_CHARS]


def _surroundings(file: FileDiff, side: Side, number: int) -> str:
    return _hash(*(line.text for near in (number - 1, number, number + 1) for line in file.span(side, near, near)))


def _has_one(ascending: Sequence[int], first: int, last: int) -> bool:
    return bisect_left(ascending, first) < bisect_left(ascending, last + 1)


@dataclass
class Point:
    """A checked finding, with what comparing it needs."""

    finding: Finding

    @cached_property
    def text(self) -> str:
        return own_words(self.finding.body).casefold()

    @cached_property
    def named_file(self) -> str:
        """The file that a finding moved to the summary was about."""
        lead_in = _LEAD_IN.match(self.finding.body)
        return (lead_in and lead_in[1]) or ""

    @property
    def file(self) -> str:
        """The file that it is about, even if it was moved to the summary."""
        return self.named_file.strip("` ") or self.finding.path or ""

    @cached_property
    def words(self) -> set[str]:
        return {word[:STEM_CHARS] for word in re.findall(r"\w+", _FILLER.sub(" ", self.text))}

    @cached_property
    def terms(self) -> set[str]:
        """Its whole words, without what a suggestion quotes."""
        return set(re.findall(r"\w+", self.text.partition("\n```")[0]))

    @cached_property
    def specifics(self) -> set[str]:
        """Its names and numbers. Two sentences that differ in these are about different things."""
        return set(re.findall(r"`[^`\n]+`|\b\w*?[\d_]\w*", _FILLER.sub(" ", self.text)))

    @cached_property
    def code(self) -> set[str]:
        return set(re.findall(f".{{{_HASH_CHARS}}}", self.finding.fingerprint[_HASH_CHARS:]))

    @property
    def lines(self) -> range:
        end = self.finding.line or 0
        return range(self.finding.start_line or end, end + 1)

    def likeness(self, other: "Point") -> float:
        if not (self.words and other.words):
            return float(self.text == other.text)
        return len(self.words & other.words) / len(self.words | other.words)

    def reads_like(self, other: "Point") -> bool:
        return self.specifics == other.specifics and self.likeness(other) >= _NEARLY_THE_SAME

    def rewords(self, other: "Point") -> bool:
        agree = self.specifics <= other.specifics or other.specifics <= self.specifics
        return agree and self.likeness(other) >= _REWORDED


class History:
    """Recognises a finding that was made before, on another commit and perhaps in other words."""

    def __init__(self, files: Mapping[str, FileDiff], sent_back: Sequence[Finding]) -> None:
        self._files = files
        self._reopened = {mark for finding in sent_back for mark in Point(finding).code}
        self._hashes: dict[tuple[str, Side], _LineHashes] = {}
        self._terms: dict[Finding, set[str]] = {}

    def duplicates(self, one: Point, other: Point) -> bool:
        """Whether two findings of one review say the same about overlapping lines."""
        if one.finding.found_in != other.finding.found_in:  # Neither pass saw the other's words.
            gap = max(one.lines[0], other.lines[0]) - min(one.lines[-1], other.lines[-1])
            is_apart = bool(one.finding.path and other.finding.path) and gap > _NEAR_LINES
            return not is_apart and self.repeats(one, other)
        return (
            (one.finding.path, one.finding.side) == (other.finding.path, other.finding.side)
            and max(one.lines.start, other.lines.start) < min(one.lines.stop, other.lines.stop)
            and one.named_file == other.named_file
            and one.reads_like(other)
            and not self._are_about_different_things(one, other)
        )

    def repeats(self, new: Point, old: Point) -> bool:
        return self._resembles(new, old) and not self._are_about_different_things(new, old)

    def _resembles(self, new: Point, old: Point) -> bool:
        if not (new.finding.path and old.finding.path):
            return self._repeats_in_summary(new, old)
        # A path that has left the diff may have been renamed since.
        if old.finding.path != new.finding.path and old.finding.path in self._files:
            return False
        same_code = self._same_code(new, old)
        if same_code and new.reads_like(old):
            return True
        if new.finding.source.casefold() != old.finding.source.casefold() or new.code & self._reopened:
            return False
        if new.finding.source != MODEL_SOURCE:
            return same_code and new.finding.category.casefold() == old.finding.category.casefold()
        # A model labels and places one point differently from run to run, so only its words tell.
        if not same_code:
            return new.rewords(old) and self._is_near(new, old)
        # Any two comments on a line may quote it.
        quoted = {term[:STEM_CHARS] for term in self._terms_of_code(new)}
        fewer, more = sorted((new.words - quoted, old.words - quoted), key=len)
        return bool(fewer) and len(fewer & more) >= _REWORDED * len(fewer)

    def _are_about_different_things(self, new: Point, old: Point) -> bool:
        """Whether each names something that the other does not, such as `user` and `host` on one line."""
        differences = (new.terms - old.terms, old.terms - new.terms)
        code = self._terms_of_code(new)
        if MODEL_SOURCE in (new.finding.source, old.finding.source):
            return all(each & code for each in differences)
        # An analyser fills in a fixed sentence. A number that is not in the code is a measure, and moves with a push.
        return all(any(term in code or not term.isdecimal() for term in each) for each in differences)

    def _terms_of_code(self, point: Point) -> set[str]:
        finding = point.finding
        if finding not in self._terms:
            file = self._files.get(finding.path or "")
            lines = file.span(finding.side, point.lines[-_LINES_QUOTED:][0], point.lines[-1]) if file else ()
            text = " ".join(line.text[:_CHARS_QUOTED] for line in lines).casefold()
            self._terms[finding] = set(re.findall(r"\w+", text))
        return self._terms[finding]

    def lines_with_code(self, finding: Finding, path: str, *, with_neighbours: bool) -> list[int]:
        """The lines of this file that read as the finding's last line did."""
        marks = finding.fingerprint
        mark = marks[:_HASH_CHARS] if with_neighbours else marks[_HASH_CHARS:][-_HASH_CHARS:]
        return self._lines_marked(Point(replace(finding, path=path)), mark)

    def has_every_line(self, finding: Finding, path: str) -> bool:
        point = Point(replace(finding, path=path))
        return all(self._lines_marked(point, mark) for mark in point.code)

    def _repeats_in_summary(self, new: Point, old: Point) -> bool:
        if len({new.file, old.file} - {""}) > 1:
            return False
        if new.finding.path or old.finding.path or {new.finding.source, old.finding.source} != {MODEL_SOURCE}:
            return new.reads_like(old)
        return new.rewords(old)

    def _same_code(self, new: Point, old: Point) -> bool:
        if not new.code & old.code:
            return False
        # Where the old finding's line still stands between the same neighbours, an equal line elsewhere is new code.
        ends = self._lines_marked(new, old.finding.fingerprint[:_HASH_CHARS])
        reach = max(len(old.lines), len(old.code))
        return not ends or _has_one(ends, new.lines[0], new.lines[-1] + reach - 1)

    def _is_near(self, new: Point, old: Point) -> bool:
        around = old.finding.fingerprint[:_HASH_CHARS]
        marks = [around] if self._lines_marked(new, around) else old.code
        first, last = new.lines[0] - _NEAR_LINES, new.lines[-1] + _NEAR_LINES
        return any(_has_one(self._lines_marked(new, mark), first, last) for mark in marks)

    def _lines_marked(self, point: Point, mark: str) -> list[int]:
        """The lines of the point's file that have this hash, alone or with their neighbours."""
        path, side = point.finding.path or "", point.finding.side
        if (path, side) not in self._hashes:
            self._hashes[path, side] = _LineHashes(self._files[path], side)
        return self._hashes[path, side].numbers_with(mark)


class _LineHashes:
    """Each line's hash, alone and with its neighbours. They are in arrays, since a file can have a million lines."""

    def __init__(self, file: FileDiff, side: Side) -> None:
        self._numbers, self._hashes = array("q"), bytearray()
        self._found: dict[str, list[int]] = {"": []}
        numbered = ((number, line.text) for line in file.lines() if (number := line.number(side)))
        for (before, (number, text)), (_, after) in pairwise(pairwise(chain([_NO_LINE], numbered, [_NO_LINE]))):
            near = (
                its_text for its_number, its_text in (before, (number, text), after) if abs(its_number - number) < 2
            )
            self._numbers.append(number)
            self._hashes += bytes.fromhex(_hash(*near) + _hash(side, text))

    def numbers_with(self, mark: str) -> list[int]:
        if mark not in self._found:
            wanted, found = bytes.fromhex(mark), []
            at = self._hashes.find(wanted)
            while at >= 0:
                if at % len(wanted) == 0:
                    found.append(self._numbers[at // _HASH_CHARS])  # A line's two hashes take that many bytes.
                at = self._hashes.find(wanted, at + 1)
            self._found[mark] = found
        return self._found[mark]
