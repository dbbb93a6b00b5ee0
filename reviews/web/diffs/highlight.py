"""Lines of code as HTML. Characters that would hide or reorder code are spelt out."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from html import escape
from pathlib import PurePosixPath

from django.core.signals import request_finished, request_started
from django.dispatch import receiver
from django.utils.safestring import SafeString, mark_safe

from agent.isolation import Allowance, GaveUp, isolated
from reviews.text import reveal
from reviews.web.diffs.lexers import coloured

MAX_LINE_CHARS = 2000
SECONDS_FOR_PASSAGE = 2.0
SECONDS_FOR_PAGE = 5.0


@dataclass
class _Page:
    allowance: Allowance
    plain: set[str] = field(default_factory=set)  # The files that have defeated their lexer.


_page: ContextVar[_Page | None] = ContextVar("page", default=None)


@receiver([request_started, request_finished])
def turn_the_page(**_: object) -> None:
    _page.set(None)


def legible(line: str) -> str:
    shown = reveal(line[:MAX_LINE_CHARS].removesuffix("\r").replace("\r", "{U+000D}"))
    return shown if len(line) <= MAX_LINE_CHARS else f"{shown} … and {len(line) - MAX_LINE_CHARS:,} more characters"


def highlight(path: str, lines: Sequence[str]) -> list[SafeString]:
    """Code that takes too long to colour is shown plain."""
    shown, file = [legible(line) for line in lines], PurePosixPath(path)
    page = _page.get() or _Page(Allowance(SECONDS_FOR_PAGE))
    _page.set(page)
    if shown and path not in page.plain:
        name = f"file{file.suffix}" if file.suffix else file.name
        try:
            html = isolated(coloured, name, shown, seconds=SECONDS_FOR_PASSAGE, within=page.allowance)
            return [mark_safe(line) for line in html]
        except GaveUp:
            page.plain.add(path)
    return [mark_safe(escape(line)) for line in shown]
