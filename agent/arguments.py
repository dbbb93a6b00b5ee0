"""A tool call's arguments, read as models really write them."""

import json
import re
from collections.abc import Mapping
from typing import Any, TypeVar

from agent.contract import SEVERITIES, Finding, Severity
from agent.diff.model import Side

T = TypeVar("T")

_SIDES: dict[str, Side] = {"new": "new", "old": "old", "right": "new", "left": "old"}
_SEVERITIES: dict[str, Severity] = {name: name for name in SEVERITIES}
_SEVERITIES |= {"blocker": "critical", "high": "major", "medium": "minor", "low": "nit", "info": "nit"}


class BadCall(Exception):
    """The message goes back to the model, which may try again."""


def text_argument(arguments: Mapping[str, Any], name: str, *, required: bool = False) -> str:
    value = arguments.get(name)
    if name == "suggestion" and isinstance(value, dict | list):  # Ollama's client parses any text that looks like JSON.
        value = json.dumps(value)
    if not isinstance(value, str | None):
        raise BadCall(f"`{name}` must be text.")
    if required and not (value or "").strip():
        raise BadCall(f"`{name}` is required.")
    return value or ""


def number_argument(arguments: Mapping[str, Any], name: str) -> int | None:
    value = arguments.get(name)
    if value in (None, ""):
        return None
    if not (digits := re.fullmatch(r"(\d{1,9})(?:\.0)?", str(value).strip())):
        raise BadCall(f"`{name}` must be one line number.")
    return int(digits[1]) or None


def finding_from(arguments: Mapping[str, Any]) -> Finding:
    """Arguments that the tool does not have, such as a repository or a source, are never looked at."""
    start = number_argument(arguments, "start_line")
    return Finding(
        body=text_argument(arguments, "body", required=True),
        path=text_argument(arguments, "path") or None,
        line=number_argument(arguments, "line") or start,
        start_line=start,
        side=_choice(arguments, "side", _SIDES, "new"),
        severity=_choice(arguments, "severity", _SEVERITIES, "minor"),
        category=text_argument(arguments, "category").strip().lower(),
        why=text_argument(arguments, "why"),
        # Models fill unused arguments with "", which must not become a suggestion to delete the lines.
        suggestion=text_argument(arguments, "suggestion") or None,
    )


def _choice(arguments: Mapping[str, Any], name: str, choices: Mapping[str, T], default: str) -> T:
    word = text_argument(arguments, name).strip().lower() or default
    if word not in choices:
        raise BadCall(f"`{name}` must be one of: {', '.join(dict.fromkeys(map(str, choices.values())))}.")
    return choices[word]
