"""A deadline on the whole of a network call.

A client's timeouts count silence alone, so a server that sends a byte now and then never meets them. A deadline cuts
the call's connections instead, which works with any blocking client.
"""

import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

CHECK_SECONDS = 0.05
_starting = threading.Lock()
_this_thread = threading.local()


class GivenUp(TimeoutError):
    """The call was cut before its time, because `sooner_if` said so."""


class Deadline:
    def __init__(self, seconds: float, sooner_if: Callable[[], bool] | None) -> None:
        self.error: TimeoutError | None = None
        self._seconds, self._sooner_if = seconds, sooner_if
        self._ends_at = time.monotonic() + seconds
        self._is_running = True
        self._sockets: list[socket.socket] = []  # Duplicates, since TLS takes over the original.
        self._lock = threading.Lock()

    def cover(self, connection: socket.socket) -> None:
        """Has this connection cut too. Those that the thread makes under the deadline are covered already."""
        with self._lock:
            if self.error:
                raise TimeoutError("timed out")
            if connection.fileno() >= 0:
                self._sockets.append(socket.fromfd(connection.fileno(), connection.family, connection.type))

    def cut_if_due(self) -> None:
        with self._lock:
            if self.error or not self._is_running:
                return
            if time.monotonic() >= self._ends_at:
                self.error = TimeoutError(f"it did not finish answering in {self._seconds:g} s")
            elif self._sooner_if and self._sooner_if():
                self.error = GivenUp()
            for duplicate in self._sockets if self.error else ():
                with suppress(OSError):
                    duplicate.shutdown(socket.SHUT_RDWR)

    def stop(self) -> None:
        """Nothing is cut after this."""
        with self._lock:
            self._is_running = False
            while self._sockets:
                self._sockets.pop().close()


class _Watch:
    """One thread looks after all of a process's deadlines, and sleeps while there are none."""

    def __init__(self) -> None:
        self.deadlines: set[Deadline] = set()
        self.has_work = threading.Event()
        threading.Thread(target=self._run, name="deadlines", daemon=True).start()

    def _run(self) -> None:
        while self.has_work.wait():
            self.has_work.clear()
            while self.deadlines:
                time.sleep(CHECK_SECONDS)
                for each in self.deadlines.copy():
                    each.cut_if_due()


_watch = cache(_Watch)
os.register_at_fork(after_in_child=_watch.cache_clear)


@cache
def _hear_of_connects() -> None:
    """An audit hook is the one public way to learn of a socket that a library opens."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.connect":
            for each in getattr(_this_thread, "deadlines", ()):
                each.cover(arguments[0])

    sys.addaudithook(hook)


@contextmanager
def deadline(seconds: float, *, sooner_if: Callable[[], bool] | None = None) -> Iterator[Deadline]:
    """After `seconds`, cuts each connection that this thread made inside the block, and raises TimeoutError.

    A connection from before the block is cut only if it is given to `cover`, and looking up a name is limited by the
    resolver alone. `sooner_if` is asked from another thread, many times a second.
    """
    with _starting:
        _hear_of_connects()
        watch = _watch()
    this, outer = Deadline(seconds, sooner_if), getattr(_this_thread, "deadlines", ())
    _this_thread.deadlines = (*outer, this)
    watch.deadlines.add(this)
    watch.has_work.set()
    try:
        yield this
    except Exception:
        if not this.error:
            raise
    finally:
        _this_thread.deadlines = outer
        watch.deadlines.discard(this)
        this.stop()
    if this.error:  # Even if the client raised nothing: it can take an answer that was cut short for a whole one.
        raise this.error
