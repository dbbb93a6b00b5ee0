"""Waiting for a host, which shows a write only a moment after it has taken it."""

import time
from collections.abc import Callable
from typing import TypeVar

from reviews.hosts.protocol import HeadMoved, HostError, HostRefused, HostUnavailable
from reviews.hosts.remote.author import Busy

T = TypeVar("T")
READ_BACK_SECONDS = 15.0
BACKGROUND_SECONDS = 45.0  # For what a host does in the background, such as a rebase.
LONGEST_WAIT = 60


class NotShown(HostRefused):
    pass


def until(look: Callable[[], T | None], what: str, *, also: tuple[type[HostError], ...] = ()) -> T:
    """The first true value of `look`. It waits longer for a host that says that it is busy, or raises one of `also`."""
    began, pause = time.monotonic(), 0.05
    while True:
        problem: HostError = NotShown(f"The host does not show {what}.")
        try:
            if found := look():
                return found
        except HostError as error:
            if not isinstance(problem := error, (HostUnavailable, HeadMoved, *also)):
                raise
        asked = problem.retry_after if isinstance(problem, HostUnavailable) else None
        patience = BACKGROUND_SECONDS if asked or isinstance(problem, (Busy, *also)) else READ_BACK_SECONDS
        if time.monotonic() - began >= patience or (asked or 0) > LONGEST_WAIT:
            raise problem
        time.sleep(asked or pause)
        pause = min(2 * pause, 2)


def patiently(act: Callable[[], T], *, also: tuple[type[HostError], ...] = ()) -> T:
    """For what is safe to repeat."""
    return until(lambda: [act()], "", also=also)[0]
