"""Finds TOML that is too deep to parse. Python's parser takes time and memory in the square of a key's parts."""

import re

MAX_DEPTH = 16
_TOKEN = re.compile(
    r"""
    "{3} (?: [^"\\] | \\. | "(?!"") )*+ "{0,5}
    | '{3} (?: [^'] | '(?!'') )*+ '{0,5}
    | " (?: [^"\\\n] | \\. )*+ "?
    | ' [^'\n]*+ '?
    | \# [^\n]*+
    | [][{}.,=\n]
    """,
    re.VERBOSE | re.DOTALL,
)


def line_too_deep(text: str) -> int | None:
    """The first line on which a key has more than MAX_DEPTH parts, or more brackets than that are open."""
    dots = brackets = 0
    for token in _TOKEN.finditer(text):
        mark = text[token.start()]
        if mark not in "\"'#":
            dots = dots + 1 if mark == "." else 0
            brackets += (mark in "[{") - (mark in "]}")
        if dots >= MAX_DEPTH or brackets > MAX_DEPTH:
            return text.count("\n", 0, token.start()) + 1
    return None
