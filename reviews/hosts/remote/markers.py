"""The hidden last line by which we know our own posts. It says which part of how many, if a post has parts."""

import re
from dataclasses import dataclass

_LAST_LINE = re.compile(r"<!-- countersign:([A-Za-z0-9-]+)(?: (\d{1,6})/(\d{1,6}))? -->")


@dataclass(frozen=True)
class Marked:
    text: str
    marker: str | None = None
    part: int = 0
    parts: int = 0


def hide(text: str, marker: str, part: int = 0, parts: int = 0) -> str:
    line = f"<!-- countersign:{marker} {part}/{parts} -->" if parts else f"<!-- countersign:{marker} -->"
    if not _LAST_LINE.fullmatch(line):
        raise ValueError(f"A marker holds only letters, digits and hyphens, not {marker!r}.")
    return f"{text}\n\n{line}" if text.strip() else line


def reveal(body: str) -> Marked:
    """A marker that a text merely quotes is never its last line, since ours comes after it."""
    text, _, last = body.rstrip().rpartition("\n")
    if found := _LAST_LINE.fullmatch(last):
        return Marked(text.rstrip(), found[1], int(found[2] or 0), int(found[3] or 0))
    return Marked(body)
