"""A background process that any later command can find and stop, even when its starter was killed."""

import fcntl
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import current_thread, main_thread
from typing import Any, BinaryIO, TextIO

from filelock import lock_descriptor

from portal.embedded import layout

MAX_LOG_BYTES = 10_000_000


class StartupError(Exception):
    """Something could not be started. The message is for the person at the terminal."""


def say(message: str) -> None:
    with suppress(OSError):  # A closed terminal must not keep us from stopping what we started.
        print(message, file=sys.stderr, flush=True)


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


@contextmanager
def interruptions_deferred() -> Iterator[None]:
    """Puts off Ctrl-C until the block ends, for steps that would leave a process behind if they were cut short."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if current_thread() is main_thread() else ()
    handlers = {number: signal.signal(number, lambda got, frame: received.append(got)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])


def open_lock(path: Path) -> TextIO:
    """Opens a file for a lock on its descriptor. The kernel drops that when its holder dies, so none is ever stale."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("a+")


def _is_locked(path: Path) -> bool:
    """Tries a shared lock, so that two who only look do not take each other for the holder."""
    with suppress(FileNotFoundError), path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


class Daemon:
    """Starts, finds and stops one named process through its pid file.

    The process inherits a lock on that file. So a pid is believed only while that very process, or a fork of it, is
    alive, and another that has since been given the same number is never signalled.
    """

    stop_signal = signal.SIGTERM
    stop_seconds = 5.0

    def __init__(self, data_dir: Path, name: str) -> None:
        self.data_dir = data_dir
        self.name = name
        self.pid_file = layout.run_file(data_dir, f"{name}.pid")
        self.log = data_dir / "logs" / f"{name}.log"
        self.child: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        if self.child:
            self.child.poll()  # Reaps it.
        return int(self.pid_file.read_text() or 0) or None if _is_locked(self.pid_file) else None

    @property
    def running(self) -> bool:
        """Whether the main process is alive. Forks that it left behind do not count."""
        if not (pid := self.pid):
            return False
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            return False
        return True

    def open_log(self) -> BinaryIO:
        self.log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.log.exists() and self.log.stat().st_size > MAX_LOG_BYTES:
            self.log.replace(self.log.with_suffix(".old"))
        return self.log.open("ab")

    def spawn(self, command: Sequence[str | Path], **options: Any) -> None:
        self.kill()
        with interruptions_deferred(), open_lock(self.pid_file) as lock:
            lock_descriptor(lock.fileno(), poll_interval=0.005)  # The child inherits it, and holds it until it ends.
            lock.truncate(0)
            self.child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[lock.fileno()], start_new_session=True, **options
            )
            lock.write(str(self.child.pid))

    def send(self, number: signal.Signals) -> None:
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def kill(self) -> None:
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
        if not wait_until(lambda: not self.pid, 30):
            raise StartupError(f"An earlier {self.name} (process {pid}) will not stop.")

    def stop(self) -> None:
        stop_all([self])


def stop_all(daemons: Sequence[Daemon]) -> None:
    for daemon in daemons:
        daemon.send(daemon.stop_signal)
        daemon.send(signal.SIGCONT)
    wait_until(lambda: not any(daemon.pid for daemon in daemons), max((d.stop_seconds for d in daemons), default=0))
    for daemon in daemons:
        daemon.kill()
        if daemon.child:
            daemon.child.wait()
