"""Text from diffs, people and models, made fit to store."""

import re
from typing import Any

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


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
