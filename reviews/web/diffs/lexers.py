"""Colours lines of code with Pygments. Some lexers never finish on some text, so this runs in another process."""

from collections.abc import Sequence
from functools import lru_cache
from html import escape
from typing import Any

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Keyword, Name, Number, Operator, String

MAX_COLOURED_LINE_CHARS = 400  # Some lexers take quadratic time over a minified line.
CLASSES = [
    (Comment, "c"),
    (String, "s"),
    (Number, "n"),
    (Keyword.Constant, "n"),
    (Keyword, "k"),
    (Operator.Word, "k"),
    (Name.Builtin, "n"),
    (Name.Attribute, "n"),
    (Name.Tag, "k"),
    (Name.Function, "f"),
    (Name.Class, "f"),
    (Name.Decorator, "f"),
]


def coloured(file_name: str, lines: Sequence[str]) -> list[str]:
    """Each line as HTML."""
    lexer = _lexer(file_name)
    if lexer is None:
        return [escape(line) for line in lines]
    source = "\n".join(line if len(line) <= MAX_COLOURED_LINE_CHARS else "" for line in lines)
    pieces: list[list[tuple[str, str]]] = [[]]
    for token, text in lexer.get_tokens(source):
        for index, part in enumerate(text.split("\n")):
            if index:
                pieces.append([])
            pieces[-1].append((_class_of(token), part))
    pieces += [[]] * (len(lines) - len(pieces))
    return [_joined(line, parts) for line, parts in zip(lines, pieces, strict=False)]


def _joined(line: str, parts: list[tuple[str, str]]) -> str:
    """Joins a line's coloured parts, or gives it uncoloured if the lexer changed its text."""
    if "".join(text for _, text in parts) != line:
        return escape(line)
    return "".join(f'<i class="{css}">{escape(text)}</i>' if css else escape(text) for css, text in parts)


@lru_cache(maxsize=256)
def _lexer(name: str) -> Lexer | None:
    found = find_lexer_class_for_filename(name)
    return found(stripnl=False) if found else None


@lru_cache(maxsize=512)
def _class_of(token: Any) -> str:
    return next((css for kind, css in CLASSES if token in kind), "")
