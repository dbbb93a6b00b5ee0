"""Ports for servers that are started later, restarted, or meant to be absent."""

import fcntl
import os
import random
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

# Below those that the system hands out for port 0 and for outgoing connections.
PORTS = range(20_000, 32_768)

_untried = iter(random.SystemRandom().sample(PORTS, len(PORTS)))
# Each test process locks a byte of this file for each of its ports, until it exits.
_claims = os.open(Path(tempfile.gettempdir()) / f"countersign-test-ports-{os.getuid()}", os.O_RDWR | os.O_CREAT, 0o600)


def claim(port):
    """Whether the port was unclaimed by other test processes, and nothing is bound to it."""
    with suppress(OSError), socket.socket() as probe:
        fcntl.lockf(_claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
        probe.bind(("127.0.0.1", port))
        return True
    return False


def free_port():
    return next(filter(claim, _untried))
