"""Text from diffs, people and models, made fit to store and to show. It imports nothing of ours."""

import re
from collections.abc import Sequence
from typing import Any

# Stands in code for a secret that an admin erased. Unlike "[erased]", real code does not say it, so it is reported.
ERASED_CODE = "[erased secret]"

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_INVISIBLE = re.compile(
    # One joiner or selector after a visible non-ASCII character is spelling (emoji, Persian), so it is left alone.
    "(?<![^\x00-\xff])[\u200c\u200d\ufe0f]|(?<=[\u200c\u200d])[\u200c\u200d\ufe0f]|(?<=\ufe0f)[\u200c\ufe0f]"
    "|[\x01-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b\u200e\u200f\u2028-\u202e"
    "\u2060-\u206f\u2800\u3164\ufe00-\ufe0e\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    "\U000e0000-\U000e0fff]"
)


def clean(text: str) -> str:
    """Replace NULs and lone surrogates, which PostgreSQL refuses, with U+FFFD."""
    return _UNSTORABLE.sub("\ufffd", text)


def clean_all(value: Any) -> Any:
    """`clean`, all through JSON-like data. An integer too wide for a checkpoint becomes text."""
    if isinstance(value, dict):
        return {clean(str(key)): clean_all(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [clean_all(item) for item in value]
    if isinstance(value, int) and value.bit_length() > 63:
        return str(value)
    return clean(value) if isinstance(value, str) else value


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def reveal(text: str) -> str:
    """Spell out the characters that a reader would not see, or that reorder what they see."""
    lines = clean(text).replace("\r\n", "\n").replace("\r", "\n")
    return _INVISIBLE.sub(lambda match: f"{{U+{ord(match[0]):04X}}}", lines)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], word: str = "and", *, most: int = 3) -> str:
    """Names the first few of at least one, as in "a, b, c and 2 more"."""
    shown = [shorten(reveal(name), 100) for name in names[:most]]
    if len(names) > most:
        shown.append(f"{len(names) - most:,} more")
    return f"{', '.join(shown[:-1])} {word} {shown[-1]}" if len(shown) > 1 else shown[0]
