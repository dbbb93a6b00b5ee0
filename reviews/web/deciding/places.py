"""A comment's place as a person types it: `src/app.py:12`, `src/app.py:10-12`, `src/app.py:old 7`, or nothing."""

import re
from dataclasses import asdict

from agent.diff.model import Anchor
from reviews.errors import Invalid
from reviews.reviewing.comments import Place

_PLACE = re.compile(r"(.+?)\s*:\s*(old\s*)?(\d{1,9})(?:\s*(?:-|\u2013|to)\s*(\d{1,9}))?", re.IGNORECASE)
_QUOTED = re.compile(r'".+"')


def read_place(text: str) -> Place:
    if text.strip().lower() in ("", "summary"):
        return Place()
    found = _PLACE.fullmatch(text.strip())
    if found is None:
        raise Invalid("Give a place such as src/app.py:12 or src/app.py:10-12, or none for the summary.")
    path, old, first, last = found.groups()
    path = path[1:-1] if _QUOTED.fullmatch(path) else path
    start, end = sorted((int(first), int(last or first)))
    return Place(path, end, start if start != end else None, "old" if old else "new")


def plain_place(text: str) -> str:
    """The place as `place_text` writes it, or as it was typed if it cannot be read."""
    try:
        return place_text(Anchor.read(asdict(read_place(text))))
    except Invalid:
        return text


def place_text(anchor: Anchor | None) -> str:
    if anchor is None:
        return ""
    lines = f"{anchor.start_line}-{anchor.line}" if anchor.start_line else str(anchor.line)
    path = re.sub(r"[\r\n]", "", anchor.path)  # A browser drops these from a one-line field.
    path = f'"{path}"' if path != path.strip() or _QUOTED.fullmatch(path) else path
    return f"{path}:old {lines}" if anchor.side == "old" else f"{path}:{lines}"
