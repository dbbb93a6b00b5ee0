"""Matches paths against a list in gitignore syntax, as git does, in one pass over each path.

Every way in which a pattern could be matching is followed at once, as one bit of an integer, so nothing is tried twice.
"""

import re
import string
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

_SLASH = ord("/")
_NAME_BYTES = frozenset(range(256)) - {_SLASH}
_ANY = bytes(sorted(_NAME_BYTES))
_CLASS = rb"\[[!^]?+\]?+(?:\[:\w*+:\]|\\.|[^\]\\])*+"
_TOKEN = re.compile(rb"\*+|\\.|%s\]?|." % _CLASS, re.DOTALL)
_UNCLOSED = re.compile(_CLASS, re.DOTALL)
_MEMBER = re.compile(rb"\[:(\w*+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_VISIBLE = string.digits + string.ascii_letters + string.punctuation
_NAMED_CLASSES = {
    b"alnum": string.digits + string.ascii_letters,
    b"alpha": string.ascii_letters,
    b"blank": " \t",
    b"cntrl": "".join(map(chr, [*range(32), 127])),
    b"digit": string.digits,
    b"graph": _VISIBLE,
    b"lower": string.ascii_lowercase,
    b"print": f" {_VISIBLE}",
    b"punct": string.punctuation,
    b"space": " \t\n\r",
    b"upper": string.ascii_uppercase,
    b"xdigit": string.hexdigits,
}


@dataclass(slots=True)
class Step:
    """A place in a pattern. A pattern's first step takes nothing, and is where matching begins."""

    takes: bytes = b""  # Any one of these bytes leads here from the step before.
    has_star: bool = False  # More of the same name may follow.
    has_any_folders: bool = False  # Whole folders may follow.
    ends_file: bool = False
    ends_folder: bool = False
    ends_exception: bool = False  # Its pattern begins with `!`.


class PatternList:
    def __init__(self, patterns: Iterable[str]) -> None:
        """A faulty pattern matches nothing, as in git. `steps_of` says what is wrong with it."""
        steps: list[Step] = []
        for pattern in patterns:
            with suppress(ValueError):
                steps += steps_of(pattern)
        self._starts = _bits(not step.takes for step in steps)
        self._stars = _bits(step.has_star for step in steps)
        self._any_folders = _bits(step.has_any_folders for step in steps)
        self._file_ends = _bits(step.ends_file for step in steps)
        self._folder_ends = _bits(step.ends_folder for step in steps)
        self._exceptions = _bits(step.ends_exception for step in steps)
        rows = {takes: _row(takes) for takes in {step.takes for step in steps}}
        table = b"".join(rows[step.takes] for step in reversed(steps))
        self._taking = [int(table[byte::256] or b"0", 2) for byte in range(256)]

    def ignores(self, path: str) -> bool | None:
        """False if a `!` pattern brings the file back, and None if no pattern matches it or a folder above it."""
        answer = None
        for matched in self._matches(path):
            if not self._exceptions >> (matched.bit_length() - 1) & 1:  # The last pattern that matches decides.
                return True  # Git never looks inside an ignored folder, so nothing brings its files back.
            answer = False
        return answer

    def _matches(self, path: str) -> Iterator[int]:
        """For each folder above the file and then for the file, the ends of the patterns that match it, if any do."""
        names = path.encode(errors="replace").split(b"/")
        taking, stars = self._taking, self._stars
        reached, waiting = self._starts, 0
        for depth, name in enumerate(names, start=1):
            waiting |= reached & self._any_folders
            reached |= waiting
            for byte in name:
                reached = reached << 1 & taking[byte] | reached & stars
            if matched := reached & (self._file_ends if depth == len(names) else self._folder_ends):
                yield matched
            reached = reached << 1 & taking[_SLASH]


def steps_of(pattern: str) -> list[Step]:
    """Raises ValueError, with the rest of a sentence about the pattern, if it is faulty."""
    glob = pattern.removeprefix("!").removesuffix("/").encode(errors="replace")
    tokens = _TOKEN.findall(glob.removeprefix(b"/"))
    if not tokens or tokens[-1] == b"\\":
        raise ValueError("is not a gitignore pattern")
    steps = [Step(has_any_folders=b"/" not in glob)]
    is_in_any_folders = False
    for before, token, after in zip([b"/", *tokens], tokens, [*tokens[1:], b""], strict=False):
        if is_in_any_folders:  # This is the slash of `**/`.
            is_in_any_folders = False
        elif not token.startswith(b"*"):
            steps.append(Step(_taken_by(token)))
        elif len(token) > 1 and before == b"/" and after in (b"/", b""):
            steps[-1].has_any_folders = True
            steps[-1].has_star = not after
            is_in_any_folders = True
        else:
            steps[-1].has_star = True
    steps[-1].ends_folder = True
    steps[-1].ends_file = not pattern.endswith("/")
    steps[-1].ends_exception = pattern.startswith("!")
    return steps


def _taken_by(token: bytes) -> bytes:
    if _UNCLOSED.fullmatch(token):
        raise ValueError("opens a [ that it does not close")
    if token == b"?":
        return _ANY
    if not token.startswith(b"["):
        return token[-1:]
    is_negated = token[1] in b"!^"
    members: set[int] = set()
    for member in _MEMBER.finditer(token[1 + is_negated : -1]):
        name, first, last = member.groups()
        if name in _NAMED_CLASSES:
            members.update(_NAMED_CLASSES[name].encode())
        elif name is not None:
            raise ValueError("names a class of characters that does not exist")
        elif last and last < first and first.isascii():
            raise ValueError("has a range that runs backwards")
        else:
            members.update(first, range(first[0], (last or first)[0] + 1))
    # No path holds a zero byte. It stands in for an empty class, which must not look like a pattern's start.
    return bytes(sorted(_NAME_BYTES - members if is_negated else _NAME_BYTES & members)) or b"\0"


def _row(takes: bytes) -> bytearray:
    """For each byte, the binary digit that says whether it is among these."""
    row = bytearray(b"0" * 256)
    for byte in takes:
        row[byte] = ord("1")
    return row


def _bits(flags: Iterable[bool]) -> int:
    """The first flag is the lowest bit."""
    return int("".join("01"[flag] for flag in flags)[::-1] or "0", 2)
