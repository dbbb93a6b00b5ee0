"""Finds the issues that a description or a commit message names."""

import re
from collections.abc import Iterable

MAX_ISSUES = 50
MAX_CHARS = 65_536
_NUMBERED = re.compile(r"(?<![\w/&#.-])((?:[\w.-]{1,100}/[\w./-]{1,200})?#[1-9]\d{0,8})(?![\w-])")
_LINK = re.compile(r"https?://[\w.:/-]{1,300}/(?:issues|work_items|browse)/[\w-]{0,20}\d\b")
# A tracker's key looks like UTF-8 or SHA-256, so it counts only where people put one.
_KEY = re.compile(
    r"(?:\A\W{0,2}|\[|\b(?i:fix(?:e[sd])?|close[sd]?|resolve[sd]?|refs?|issue|ticket):? {1,3})"
    r"((?!(?:UTF|SHA|ISO|RFC|PEP)-)[A-Z][A-Z0-9]{1,9}-[1-9]\d{0,8})(?![\w-])"
)


def issues_named(texts: Iterable[str], own: int | None = None) -> list[str]:
    """As they were written: #12, acme/app#12, APP-12 or a link. `own` is the pull request's number, which is none."""
    found = (
        name for text in texts for pattern in (_NUMBERED, _KEY, _LINK) for name in pattern.findall(text[:MAX_CHARS])
    )
    return [name for name in dict.fromkeys(found) if name != f"#{own}"][:MAX_ISSUES]
