"""Calls functions at intervals. It keeps no state: each job finds in the database what is due, so two may run."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from django.core.management import call_command
from django.db import connections
from django.utils.module_loading import import_string

from portal import health
from reviews.jobs.queue import Lane, enqueue_on_commit

logger = logging.getLogger(__name__)

CONNECTIONS = 3
HEARTBEAT = ("portal.scheduler.heartbeat", health.HEARTBEAT_SECONDS)


def heartbeat() -> None:
    health.beat("scheduler")
    for lane in Lane:
        enqueue_on_commit("portal.heartbeat", lane.value, lane=lane, expires=4 * health.HEARTBEAT_SECONDS)


def clear_expired_sessions() -> None:
    call_command("clearsessions")


@contextmanager
def running(schedule: Iterable[tuple[str, float]]) -> Iterator[None]:
    """Repeats the jobs during the block. Each has a thread, so that a slow one never holds up expiry."""
    stopping = threading.Event()
    threads = [
        threading.Thread(target=_repeat, args=(import_string(path), seconds, stopping), name=path, daemon=True)
        for path, seconds in schedule
    ]
    try:
        for thread in threads:
            thread.start()
        yield
    finally:
        stopping.set()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(timeout=1)


def _repeat(job: Callable[[], object], seconds: float, stopping: threading.Event) -> None:
    while not stopping.is_set():
        due = time.monotonic() + seconds
        try:
            try:
                job()
            finally:
                connections.close_all()
        except Exception:
            logger.exception("The scheduled job %s failed", threading.current_thread().name)
        stopping.wait(due - time.monotonic())
