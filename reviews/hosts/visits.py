"""A visit is one unit of work with a repository, such as a step of a review.

Within one, an adapter may keep what is dear to set up: a git that reads objects, or the name that an id was found to
have. Heads, bases and states are still read afresh each time.
"""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")


class Visit:
    def __init__(self) -> None:
        self.notes: dict[Hashable, Any] = {}  # Each adapter's own, under keys of its own.
        self._opened = ExitStack()
        self._lock = threading.Lock()
        self._users = 1

    def opened(self, key: Hashable, open_it: Callable[[], AbstractContextManager[T]]) -> T:
        """Opens something on first use, and keeps it open until the visit ends."""
        with self._lock:
            if key not in self.notes:
                self.notes[key] = self._opened.enter_context(open_it())
            found: T = self.notes[key]
        return found

    def join(self) -> bool:
        """False if it has ended, as a thread that outlives it will find."""
        with self._lock:
            self._users += bool(self._users)
            return bool(self._users)

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._opened.close()


_current: ContextVar[Visit | None] = ContextVar("visit", default=None)


@contextmanager
def visit() -> Iterator[Visit]:
    """Joins the visit that is under way, or else begins one."""
    outer = _current.get()
    this = outer if outer and outer.join() else Visit()
    token = _current.set(this)
    try:
        yield this
    finally:
        _current.reset(token)
        this.leave()
