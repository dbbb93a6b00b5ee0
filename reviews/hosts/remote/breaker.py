"""A circuit breaker for each host, so that one which hangs or drips holds few of a process's threads.

A host has stalled when two requests in a row have gone unanswered for much longer than it usually takes. Its oldest
request then waits on, other reads are dropped, and new requests fail unsent but for a trial now and then. The first
answer ends the stall. A write that was sent is never dropped, since its outcome would be unknown. Nothing here needs to
outlive the process: refused work is still due in the database.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from reviews.deadlines import Deadline, GivenUp, deadline
from reviews.hosts.protocol import HostUnavailable
from reviews.hosts.remote.callers import current_caller
from reviews.hosts.remote.replies import Reply

SHORTEST_STALL_SECONDS = 2.0
LONGEST_STALL_SECONDS = 10.0
TRIAL_GAP_SECONDS = (1.0, 10.0)  # It grows with the stall, from the first to the second.


class Breaker:
    def __init__(self, source: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._source, self._clock = source, clock
        self._lock = threading.Lock()
        self._in_flight: list[object] = []  # Oldest first.
        self._unanswered: list[float] = []  # When the first two requests since the last answer were sent.
        self._next_trial = 0.0
        self._usual_seconds = 0.0  # Rises to a slow answer at once, and falls slowly.

    def call(self, send: Callable[[Deadline], Reply], seconds: float, *, is_write: bool) -> Reply:
        """Sends a request under a deadline and returns its reply. Raises HostUnavailable if the host has stalled."""
        is_interactive = current_caller().is_interactive
        with self._admitted(is_write, is_interactive) as request:
            sent_at = self._clock()
            is_hopeless = partial(self._should_drop, request, sent_at, is_interactive)
            try:
                with deadline(seconds, sooner_if=None if is_write else is_hopeless) as within:
                    reply = send(within)
            except GivenUp:
                raise self._stalled() from None
            except Exception:
                self._note_outcome(self._clock() - sent_at, worked=False)
                raise
            self._note_outcome(self._clock() - sent_at, worked=reply.status < 500)
            return reply

    @contextmanager
    def _admitted(self, is_write: bool, is_interactive: bool) -> Iterator[object]:
        request = object()
        with self._lock:
            now = self._clock()
            if self._silence() > self._patience(is_interactive):
                if now < self._next_trial or (is_write and self._in_flight):  # Writes as trials would pile up.
                    raise self._stalled()
                self._schedule_trial()
            self._unanswered = [*self._unanswered, now][:2]
            self._in_flight.append(request)
        try:
            yield request
        finally:
            with self._lock:
                self._in_flight.remove(request)

    def _should_drop(self, request: object, sent_at: float, is_interactive: bool) -> bool:
        with self._lock:
            waited = min(self._silence(), self._clock() - sent_at)
            if request is self._in_flight[0] or waited <= self._patience(is_interactive):
                return False
            self._schedule_trial()
            return True

    def _note_outcome(self, seconds: float, *, worked: bool) -> None:
        """A prompt error shows that the host holds no thread. A late one, such as a gateway's timeout, does not."""
        with self._lock:
            if worked:
                self._usual_seconds = max(seconds, 0.9 * self._usual_seconds)
            if worked or seconds < SHORTEST_STALL_SECONDS:
                self._unanswered, self._next_trial = [], 0

    def _schedule_trial(self) -> None:
        shortest, longest = TRIAL_GAP_SECONDS
        self._next_trial = self._clock() + min(max(self._silence() / 2, shortest), longest)

    def _silence(self) -> float:
        return self._clock() - self._unanswered[1] if len(self._unanswered) == 2 else 0

    def _patience(self, is_interactive: bool) -> float:
        allowance = 0 if is_interactive else 4 * self._usual_seconds
        return min(max(allowance, SHORTEST_STALL_SECONDS), LONGEST_STALL_SECONDS)

    def _stalled(self) -> HostUnavailable:
        return HostUnavailable(
            f"{self._source} is not answering.", retry_after=max(self._next_trial - self._clock(), 1)
        )


_breakers: dict[str, Breaker] = {}


def breaker_for(source: str) -> Breaker:
    """The one breaker of this host in this process, whichever repository or credential calls it."""
    return _breakers.get(source) or _breakers.setdefault(source, Breaker(source))
