"""Reads a file's bytes as text, whatever its encoding."""

from json import detect_encoding

import chardet

from reviews.text import clean

_WIDE_MARKS = (b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")
_BINARY_WINDOW = 8000  # Where git looks for a NUL.


def is_wide(content: bytes) -> bool:
    """Whether it begins with the byte order mark of UTF-16 or UTF-32. Git takes such text for binary."""
    return content.startswith(_WIDE_MARKS)


def decode(content: bytes) -> str | None:
    """The text, or None for a binary file. Other than UTF-8, it goes by a byte order mark, a coding line or a guess."""
    if is_wide(content):
        return clean(content.decode(detect_encoding(content), "replace"))
    if b"\0" in content[:_BINARY_WINDOW]:
        return None
    try:
        return clean(content.decode())
    except UnicodeDecodeError:
        return clean(content.decode(chardet.detect(content)["encoding"] or "utf-8", "replace"))
