"""Runs a function or a program in another process, under limits of time and memory.

A parser cannot be interrupted, and text from a repository can make one crash, hang or fill the memory. Here that costs
one call. The processes are kept between calls, so a call costs well under a millisecond once its modules are loaded.
"""

import logging
import os
import pickle
import resource
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

MAX_DATA_BYTES = 400 * 10**6  # With its code and its stack, a process stays under 500 MB.
MAX_RESULT_BYTES = 8 * 10**6  # The result is unpacked in the caller's process, which has no limit.
MAX_PROCESSES = 4
_CLOCK_FACTOR = 20  # Limits count processor time, so that a busy machine gets the same results. This is the backstop.
_RETIRE_AFTER_SECONDS = 1  # A long call may leave much memory behind.

_TOO_SLOW = "it took too long"
_TOO_LARGE = "it needed too much memory"
_FAILED = "it failed on this file"

logger = logging.getLogger(__name__)


class GaveUp(Exception):
    """The work was not finished. The message says why, in words that can follow "ruff did not run: "."""


@dataclass
class Allowance:
    """Time that several calls share, so that many slow files together are bounded too."""

    seconds: float


def isolated(function: Callable[..., T], *arguments: Any, seconds: float, within: Allowance | None = None) -> T:
    """`function(*arguments)`, given `seconds` of processor time. Any failure, an exception included, is `GaveUp`.

    The function, its arguments and its result are pickled. Its module must load without Django's settings.
    """
    job = pickle.dumps((function, arguments, seconds))
    answer = _pool.threads.submit(_pool.call, job, seconds, within).result()
    if answer.detail:
        logger.warning("%s gave up, as %s: %s", function.__qualname__, answer.fault, answer.detail)
    if answer.fault:
        raise GaveUp(answer.fault)
    return answer.result


def run_program(
    command: Sequence[str], folder: Path, *, seconds: float, within: Allowance | None = None
) -> subprocess.CompletedProcess[str]:
    """Runs a program with none of our environment. One that a signal ends is `GaveUp`."""
    return isolated(_run_program, command, folder, seconds, seconds=seconds, within=within)


class _Answer(NamedTuple):
    result: Any = None
    seconds: float = 0
    fault: str = ""
    detail: str = ""  # For the log.


class _Process:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # A parser's last words may quote a secret.
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, job: bytes, seconds: float) -> _Answer:
        try:
            self._connection.send_bytes(job)
            if not self._connection.poll(seconds * _CLOCK_FACTOR + _CLOCK_FACTOR):
                return _Answer(fault=_TOO_SLOW, detail="no answer")
            return _Answer(*self._connection.recv())
        except (EOFError, OSError):
            status = self._process.wait()
            return _Answer(fault=_fault_of(status), detail=f"status {status}")

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()


class _Pool:
    def __init__(self) -> None:
        self.threads = ThreadPoolExecutor(MAX_PROCESSES, "isolated")  # Unlike a semaphore, it serves callers in turn.
        self._idle: list[_Process] = []

    def call(self, job: bytes, seconds: float, within: Allowance | None) -> _Answer:
        if within and within.seconds <= 0:
            return _Answer(fault="other files used up the time")
        process, began = self._take(), time.monotonic()
        answer = process.ask(job, seconds)
        if within:  # A process that died cannot say what it used.
            within.seconds -= min(time.monotonic() - began, seconds) if answer.fault else answer.seconds
        if answer.fault or answer.seconds > _RETIRE_AFTER_SECONDS:
            process.end()
        else:
            self._idle.append(process)
        return answer

    def _take(self) -> _Process:
        with suppress(IndexError):
            while not (process := self._idle.pop()).is_alive:
                process.end()
            return process
        return _Process()


def _start_afresh() -> None:
    """A forked process has none of its parent's threads, and must not share its connections."""
    global _pool
    _pool = _Pool()


_pool = _Pool()
os.register_at_fork(after_in_child=_start_afresh)


def _fault_of(status: int) -> str:
    return _TOO_SLOW if status == -signal.SIGPROF else _FAILED


def _seconds_used() -> float:
    programs = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + programs.ru_utime + programs.ru_stime


def _limit_time(seconds: float) -> None:
    signal.setitimer(signal.ITIMER_PROF, seconds)  # With no handler this ends the process, even inside native code.


def _run_program(command: Sequence[str], folder: Path, seconds: float) -> subprocess.CompletedProcess[str]:
    """The program inherits the limit on memory. `preexec_fn` is safe here, where there is one thread."""
    done = subprocess.run(
        command,
        cwd=folder,
        env={"RAYON_NUM_THREADS": "1"},  # Or Rust programs start a thread for each core, and their stacks count.
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        preexec_fn=partial(_limit_time, seconds),
        timeout=seconds * _CLOCK_FACTOR,
    )
    if done.returncode < 0:
        raise ChildProcessError(done.returncode)
    return done


def _answer(job: bytes) -> bytes:
    try:
        function, arguments, seconds = pickle.loads(job)
        _limit_time(seconds)
        before = _seconds_used()
        answer = pickle.dumps((function(*arguments), _seconds_used() - before))
        _limit_time(0)
        if len(answer) <= MAX_RESULT_BYTES:
            return answer
        fault, detail = _TOO_LARGE, f"a result of {len(answer):,} bytes"
    except MemoryError:
        fault, detail = _TOO_LARGE, "MemoryError"
    except ChildProcessError as error:
        fault, detail = _fault_of(error.args[0]), f"status {error}"
    except Exception as error:  # Its message is left out, since it may quote a secret.
        fault, detail = _FAILED, "".join([f"{type(error).__name__}\n", *traceback.format_tb(error.__traceback__, -3)])
    return pickle.dumps((None, 0, fault, detail))


def _serve(connection: Connection) -> None:
    """Answers until the other end is closed, as it is when the caller's process ends."""
    for stop in (signal.SIGINT, signal.SIGTERM):  # Sent to a whole group, whose worker then finishes its jobs.
        signal.signal(stop, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_DATA_BYTES, MAX_DATA_BYTES))
    with suppress(EOFError):
        while True:
            connection.send_bytes(_answer(connection.recv_bytes()))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
