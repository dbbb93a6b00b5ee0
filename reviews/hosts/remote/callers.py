"""Says on whose behalf a thread calls hosts, which sets how long it may wait and how much quota it may spend."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from math import inf


@dataclass
class Caller:
    seconds: float = inf  # For each request, if less than the client's own deadline.
    is_interactive: bool = False  # A web thread. These are few, so they make no allowance for a slow host.
    is_background: bool = False  # Work that can wait, and so leaves the end of a quota to reviews and posts.
    slowdown: float = 1  # Set by its requests: how many times less often it should call, for the quota to last.
    on_reply: Callable[[str, str, str, int], None] | None = None  # Is told each method, path, token and status.


_current: ContextVar[Caller | None] = ContextVar("caller", default=None)


def current_caller() -> Caller:
    return _current.get() or Caller()


@contextmanager
def calling_as(caller: Caller) -> Iterator[None]:
    token = _current.set(caller)
    try:
        yield
    finally:
        _current.reset(token)
