"""Regular expressions from a repository, in Go's syntax. Rust's engine runs them, in linear time as the hosts do."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from pydantic_core import SchemaError, SchemaValidator, core_schema

MAX_SIZE = 10_000
MAX_REPEATS = 1000  # Go's limit, for counts that are nested and so multiply.
_CLASS_SIZE = 10  # Any character is one of several sequences of bytes.
_UNICODE_CLASS_SIZE = 2000

_ESCAPE = r"\\[pPx]\{[^{}]*+\}|\\[pP].|\\."
_TOKEN = re.compile(
    rf"(?P<quoted>\\Q(?:(?!\\E).)*+(?:\\E)?)|{_ESCAPE}|\[\^?+\]?+(?:\[:\^?[a-z]+:\]|\\.|[^\]])*+\]?"
    r"|\{(?P<least>[0-9]{1,9})(?:,(?P<most>[0-9]{0,9}))?\}|\((?:\?(?:P?<\w+>|[imsU-]*[:)])?)?|.",
    re.DOTALL,
)
_CLASS_MEMBER = re.compile(rf"\[:\^?[a-z]+:\]|{_ESCAPE}|.", re.DOTALL)
_UNICODE_CLASS = re.compile(r"\\[pPuU]|\\x\{|-[^\x00-\x7f]")
# To Go, these classes hold only ASCII, and these marks are plain characters.
_IN_RUST = {
    **{rf"\{letter}": f"[[:{name}:]]" for letter, name in (("d", "digit"), ("s", "space"), ("w", "word"))},
    **{rf"\{letter}": f"[[:^{name}:]]" for letter, name in (("D", "digit"), ("S", "space"), ("W", "word"))},
    **{mark: rf"\{mark}" for mark in "[{}&~"},
}


class Unusable(ValueError):
    """The message is the rest of a sentence about the expression."""


@dataclass(frozen=True)
class Expression:
    source: str  # In Rust's syntax.
    size: int  # About how many states it compiles to, with its counted repeats written out.

    def compiled(self) -> Callable[[str], bool]:
        """Drop the result after use: as it matches, it builds up to 2 MB of tables."""
        try:
            schema = core_schema.str_schema(pattern=self.source, regex_engine="rust-regex")
            return SchemaValidator(schema).isinstance_python
        except SchemaError:
            raise Unusable("is not a valid regular expression") from None


@dataclass
class _Group:
    size: int = 0
    last_size: int = 0  # Of the item that a repeat would apply to.
    repeats: int = 1
    last_repeats: int = 1

    def add(self, size: int, repeats: int = 1) -> None:
        self.size, self.last_size = self.size + size, size
        self.repeats, self.last_repeats = max(self.repeats, repeats), repeats

    def repeat(self, count: int) -> None:
        self.size -= self.last_size
        self.add(self.last_size * count, self.last_repeats * count)


def read_expression(text: str) -> Expression:
    """Measures it without compiling it. Raises Unusable."""
    groups, pieces = [_Group()], []
    for token in _TOKEN.finditer(text):
        piece = token[0]
        if token["least"]:
            groups[-1].repeat(max(int(token["least"]), int(token["most"] or 1), 1))
        elif piece == "(?":
            raise Unusable("is not a valid regular expression")
        elif piece.startswith("(") and not piece.endswith(")"):
            groups.append(_Group(size=1))
        elif piece == ")" and len(groups) > 1:
            closed = groups.pop()
            groups[-1].add(closed.size, closed.repeats)
        elif piece in "*+?":
            groups[-1].size += 1
        elif token["quoted"]:
            piece = "".join(rf"\x{{{ord(char):x}}}" for char in piece[2:].removesuffix(r"\E"))
            groups[-1].add(len(token[0].encode()))
        else:
            groups[-1].add(_size_of(piece))
            piece = _class_in_rust(piece) if piece.startswith("[") else _IN_RUST.get(piece, piece)
        if groups[-1].repeats > MAX_REPEATS:
            raise Unusable(f"repeats something more than {MAX_REPEATS:,} times")
        if groups[-1].size > MAX_SIZE:
            raise Unusable("is too complex; make it shorter, or use * and + in place of counted repeats")
        pieces.append(piece)
    return Expression("".join(pieces), sum(group.size for group in groups))


def _size_of(item: str) -> int:
    is_class = item.startswith(("[", ".")) or item in (r"\D", r"\S", r"\W")
    return len(item.encode()) + _CLASS_SIZE * is_class + _UNICODE_CLASS_SIZE * len(_UNICODE_CLASS.findall(item))


def _class_in_rust(item: str) -> str:
    return "[" + _CLASS_MEMBER.sub(lambda member: _IN_RUST.get(member[0], member[0]), item[1:])
