"""A hard cap on the processor time and memory of a piece of a test."""

import re
import resource
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def capped(seconds: float = 5, megabytes: int = 200) -> Iterator[None]:
    """Fails the test if the block passes either cap. Set both far above what it needs.

    Inside a Hypothesis property it caps each example, and the one that fails is printed. Native code that never returns
    to Python ends the whole process a little later.
    """

    def too_slow(*_):
        pytest.fail(f"It took over {seconds} s of processor time.")

    in_use = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    handler = signal.signal(signal.SIGPROF, too_slow)
    resource.setrlimit(resource.RLIMIT_DATA, (in_use + megabytes * 10**6, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds + 20)
    try:
        yield
    except MemoryError:
        pytest.fail(f"It needed over {megabytes} MB.")
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        resource.setrlimit(resource.RLIMIT_DATA, limits)
        signal.signal(signal.SIGPROF, handler)
