"""Shares a worker's threads between teams and hosts, so that a long queue or a host that hangs delays only its own.

Celery delivers messages in the order sent. A task therefore only adds its job to a queue for its owner, and then
runs whichever jobs are next, if there is room. The queues are in memory and can be lost: the scheduler sends again what
is still due.
"""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

from django.conf import settings

from reviews.database import release_connection
from reviews.jobs.kinds import Kind, Lane

logger = logging.getLogger(__name__)

NAP_SECONDS = 0.002
T = TypeVar("T", bound=Hashable)
Call = tuple[Callable[[Any], object], Hashable]
stopping = threading.Event()  # Once it is set, jobs that have begun are finished and no more are begun.


class Pace:
    """A few jobs may start, and another as soon as one ends or has had its head start, by when it is mostly waiting.

    Threads share one core, so fifty that start together all end late, and each holds its locks for fifty times as long.
    """

    def __init__(self, at_once: int, head_start_seconds: float) -> None:
        self._places, self._seconds = threading.Semaphore(at_once), head_start_seconds

    @contextmanager
    def turn(self) -> Iterator[None]:
        ended = threading.Event()
        self._places.acquire()
        threading.Thread(target=self._make_way, args=[ended], daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def _make_way(self, ended: threading.Event) -> None:
        """Counts naps, not seconds. On a full core each ends late, so jobs start only as fast as it serves them."""
        for _ in range(round(self._seconds / NAP_SECONDS)):
            if ended.wait(NAP_SECONDS):
                break
        self._places.release()


class Turns:
    """Runs jobs for many owners. The next job is the oldest of the owner that has the fewest running.

    One owner can have `places` jobs running, but starts no more than `share` of them while another has any running.
    `spare` more threads are kept for owners that have none running.
    """

    def __init__(
        self,
        places: int,
        spare: int,
        pace: Callable[[], AbstractContextManager[object]] = nullcontext,
        share: float = 1,
    ) -> None:
        self._most_beside_others = max(int(places * share), 1)
        self.threads = places + spare
        self._places, self._pace = places, pace
        self._lock = threading.Lock()
        self._waiting: dict[Hashable, dict[Call, None]] = {}  # The owner that was served longest ago comes first.
        self._running: Counter[Hashable] = Counter()
        self._runners = 0

    def run(self, owner: Hashable, function: Callable[[T], object], argument: T) -> None:
        """Queues `function(argument)` unless it is waiting already, and runs jobs for as long as there is room."""
        with self._lock:
            self._waiting.setdefault(owner, {})[function, argument] = None
        while self._join():
            try:
                release_connection()
                with self._pace():
                    self._run_next()
            finally:
                with self._lock:
                    self._runners -= 1

    def _join(self) -> bool:
        with self._lock:
            if self._runners >= self.threads or not self._owners_with_room():
                return False
            self._runners += 1
            return True

    def _owners_with_room(self) -> list[Hashable]:
        if stopping.is_set():
            return []
        most = self._most_beside_others if len(self._running) > 1 else self._places
        if self._running.total() - len(self._running) >= self._places - 1:  # Only spare threads are left.
            most = 1
        return [owner for owner in self._waiting if self._running[owner] < most]

    def _run_next(self) -> None:
        """The job is chosen only now, after any wait for the pace, so that a newcomer can go first."""
        with self._lock:
            if not (owners := self._owners_with_room()):
                return
            owner = min(owners, key=lambda each: self._running[each])
            jobs = self._waiting.pop(owner)
            function, argument = next(iter(jobs))
            del jobs[function, argument]
            if jobs:
                self._waiting[owner] = jobs
            self._running[owner] += 1
        try:
            function(argument)
        except Exception:
            logger.exception("The job %s(%s) failed", function.__name__, argument)
        finally:
            with self._lock:
                self._running -= Counter([owner])


# A draft or a post holds a database connection, so few are spare. A poll or a delivery holds none while it waits.
# Drafts also share one core, so a team that kept every place would slow the drafts that run beside its own.
drafts = Turns(
    settings.WORKER_THREADS[Lane.DRAFTS],
    settings.SPARE_THREADS,
    pace=Pace(at_once=2, head_start_seconds=0.3).turn,
    share=0.5,
)
posts = Turns(settings.WORKER_THREADS[Lane.POSTS], settings.SPARE_THREADS)
polls = Turns(settings.WORKER_THREADS[Lane.CHORES], spare=32)
# Apart, so that a mail server, a chat service or a witness that hangs holds up nothing else.
mail, chat, upkeep = Turns(3, spare=0), Turns(3, spare=0), Turns(1, spare=6)


def threads_for(kind: Kind, lane: Lane) -> Turns:
    if lane is not Lane.CHORES:
        return drafts if lane is Lane.DRAFTS else posts
    if kind in (Kind.POLL, Kind.EXAMINATION, Kind.DEFAULT_BRANCH, Kind.DISCOVERY):
        return polls
    return {Kind.DELIVERY: deliveries, Kind.MAIL: mail, Kind.CHAT: chat}.get(kind, upkeep)


deliveries = Turns(settings.WORKER_THREADS[Lane.CHORES], spare=32)


def pool_size(lane: Lane) -> int:
    """The threads that a lane's worker needs. Some are beyond the jobs' reach, to take messages and run other tasks."""
    if lane is Lane.CHORES:
        return polls.threads + deliveries.threads + settings.WORKER_THREADS[lane]
    return (drafts if lane is Lane.DRAFTS else posts).threads + 2
