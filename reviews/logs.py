"""What log lines should say about the work in hand."""

from contextvars import ContextVar

current_review: ContextVar[str | None] = ContextVar("current_review", default=None)
