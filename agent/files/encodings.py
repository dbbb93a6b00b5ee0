"""Reads a file's bytes as text, whatever its encoding."""

from json import detect_encoding

from charset_normalizer import from_bytes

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
        guesses = from_bytes(content)
    best = guesses.best()
    if best is None:
        return clean(content.decode(errors="replace"))
    # A few accents fit dozens of code pages equally well, and the Western one is by far the most common.
    western = (each for each in guesses if "cp1252" in each.could_be_from_charset and each.chaos <= best.chaos)
    return clean(str(best if best.multi_byte_usage else next(western, best)))
