"""Calls functions at intervals. It keeps no state: each finds in the database what is due, so two may run."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from django.db import connections

logger = logging.getLogger(__name__)

CONNECTIONS = 3


@contextmanager
def running(repeated: Mapping[Callable[[], object], float]) -> Iterator[None]:
    """Repeats the calls during the block. Each has a thread, so that a slow one never holds up expiry."""
    stopping = threading.Event()
    threads = [
        threading.Thread(target=_repeat, args=(function, seconds, stopping), name=function.__name__, daemon=True)
        for function, seconds in repeated.items()
    ]
    try:
        for thread in threads:
            thread.start()
        yield
    finally:
        stopping.set()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(timeout=1)


def _repeat(function: Callable[[], object], seconds: float, stopping: threading.Event) -> None:
    while not stopping.is_set():
        due = time.monotonic() + seconds
        try:
            try:
                function()
            finally:
                connections.close_all()
        except Exception:
            logger.exception("The scheduler's %s failed", threading.current_thread().name)
        stopping.wait(due - time.monotonic())
