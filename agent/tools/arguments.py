"""A tool call's arguments, read as models really write them."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from agent.contract import SEVERITIES, Citation, Finding, Severity
from agent.diff.model import Side

MAX_QUOTES = 8
MAX_QUOTE_CHARS = 4000
MAX_PLACES = 20
_SIDES: dict[str, Side] = {"": "new", "new": "new", "old": "old", "right": "new", "left": "old"}
_SEVERITIES: dict[str, Severity] = {name: name for name in SEVERITIES}
_SEVERITIES |= {"blocker": "critical", "high": "major", "error": "major", "low": "nit", "info": "nit"}
_LINES = re.compile(r"\[?(?:lines? ?|l)?(\d{1,9})(?:\.0)?(?: ?(?:[-\u2013:,]|\.\.|to) ?l?(\d{1,9}))?\]?")
_PLACE = re.compile(r"(?s)(?P<path>[^\s:]{1,500}):(?P<line>\d{1,9})(?:-\d{1,9})?(?::? (?P<quote>.*))?")


class BadCall(Exception):
    """A tool call with a wrong argument. The message goes back to the model, which may try again."""


def text_argument(arguments: Mapping[str, Any], name: str, *, required: bool = False) -> str:
    value = arguments.get(name)
    if not isinstance(value, str | None):
        raise BadCall(f"`{name}` must be text.")
    if required and not (value or "").strip():
        raise BadCall(f"`{name}` is required.")
    return value or ""


def path_argument(arguments: Mapping[str, Any]) -> str:
    """The normalised `path`, or "" for the whole repository."""
    path = posixpath.normpath(text_argument(arguments, "path").strip()[:4096])
    return "" if path in (".", "/") else path


def number_argument(arguments: Mapping[str, Any], name: str) -> int | None:
    value = arguments.get(name)
    if value in (None, ""):
        return None
    if not (digits := re.fullmatch(r"(\d{1,9})(?:\.0)?", str(value).strip())):
        raise BadCall(f"`{name}` must be one line number.")
    return int(digits[1]) or None


def finding_from(arguments: Mapping[str, Any]) -> Finding:
    """Reads a comment. Only a missing body is refused, since a model that is told of a mistake often drops the comment.

    Arguments that the tool does not have, such as a repository or a source, are never looked at.
    """
    side = _SIDES.get(_word(arguments, "side"))
    lines = _lines(arguments) if side else []
    path = _as_text(arguments, "path")
    quotes = (each for each in _citations(arguments.get("evidence"), path) if each.text.strip())
    places = (replace(each, text="") for each in _citations(arguments.get("also"), path))
    return Finding(
        body=text_argument(arguments, "body", required=True),
        path=path or None,
        line=lines[-1] if lines else None,
        start_line=lines[0] if len(lines) > 1 else None,
        side=side or "new",
        severity=_SEVERITIES.get(_word(arguments, "severity"), "minor"),
        category=_word(arguments, "category"),
        why=_as_text(arguments, "why"),
        # Models fill unused arguments with "", which must not become a suggestion to delete the lines.
        suggestion=_as_text(arguments, "suggestion") or None,
        evidence=list(islice(quotes, MAX_QUOTES)),
        also=list(islice(places, MAX_PLACES)),
    )


def _citations(value: object, own_path: str) -> Iterator[Citation]:
    """Reads a list of {path, line, quote}, or one of them, either of which may come as JSON text or as `path:line`."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, str):
            place = _PLACE.fullmatch(item.strip())
            item = place.groupdict() if place else {"quote": item}
        if not isinstance(item, dict):
            continue
        path, lines, quote = _as_text(item, "path").strip(), _lines(item), _as_text(item, "quote")
        if path or lines or quote.strip():
            path = posixpath.normpath((path or own_path)[:500]) if path or own_path else ""
            yield Citation(path, lines[0] if lines else None, quote[:MAX_QUOTE_CHARS])


def _as_text(arguments: Mapping[str, Any], name: str) -> str:
    """The argument as text, even if Ollama's client has parsed it because it looked like JSON."""
    value = arguments.get(name)
    return (value or "") if isinstance(value, str | None) else json.dumps(value)


def _word(arguments: Mapping[str, Any], name: str) -> str:
    return _as_text(arguments, name).strip().lower()


def _lines(arguments: Mapping[str, Any]) -> list[int]:
    """The line numbers, or none if either end is unreadable: a guess could put a suggestion on the wrong lines."""
    numbers: list[int] = []
    for written in filter(None, (_word(arguments, "start_line"), _word(arguments, "line"))):
        if not (read := _LINES.fullmatch(written)):
            return []
        numbers += filter(None, map(int, read.groups("0")))
    return numbers
