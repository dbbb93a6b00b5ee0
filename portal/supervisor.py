"""What `countersign up` does: claim the data directory and the port, start everything, and keep it running."""

import errno
import http.client
import os
import socket
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from django.conf import settings
from django.db import connections
from filelock import lock_descriptor

from portal import addresses, health
from portal.database import schema
from portal.embedded import layout, processes, sharing
from portal.embedded.daemon import Daemon, StartupError, interruptions_deferred, open_lock, say, wait_until

HOST = "127.0.0.1"
READY_SECONDS = 180
MAX_PAUSE_SECONDS = 30


class Supervisor:
    def __init__(self, port: int) -> None:
        self.port = port
        self.servers = sharing.embedded_servers()
        self.web = processes.web(settings.DATA_DIR, port)
        self.background = processes.background(settings.DATA_DIR)
        self.deaths: Counter[str] = Counter()
        self.not_before: dict[str, float] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        sharing.claim_data_dir()
        with ExitStack() as stack:
            stack.enter_context(_only_up())
            if self.web.pid:
                say("Stopping what an earlier `countersign up` left running")
                self.web.stop()
            self._claim_port()
            if self.servers:
                say(f"Starting {' and '.join(server.name for server in self.servers)} in {settings.DATA_DIR}")
            stack.enter_context(sharing.servers(self.servers))
            stack.callback(connections.close_all)
            if problem := health.broker_problem():
                raise StartupError(f"Redis does not answer. Check REDIS_URL. {problem}")
            schema.require(upgrade=True)
            say("Starting the web server, the workers and the scheduler")
            stack.callback(self._stop_web)
            self.web.start(show_output=True)
            stack.enter_context(sharing.workers(self.background))
            stack.callback(self.web.send, self.web.stop_signal)  # So that it winds down beside the workers.
            stack.callback(say, "Stopping")
            self._wait_until_ready()
            yield

    def keep_running(self) -> None:
        while True:
            time.sleep(0.5)
            for server in self.servers:
                if self._due_for_restart(server):
                    try:
                        with sharing.control():
                            server.start()
                    except StartupError as error:
                        say(str(error))
            for process in (self.web, *self.background):
                if self._due_for_restart(process):
                    process.start(show_output=True)

    def _due_for_restart(self, daemon: Daemon) -> bool:
        """Whether to restart it now: at once after its first death, then ever more slowly while it keeps dying."""
        waited = time.monotonic() - self.not_before.get(daemon.name, 0)
        if daemon.running:
            if waited > MAX_PAUSE_SECONDS:
                del self.deaths[daemon.name]
            return False
        if waited < 0:
            return False
        self.not_before[daemon.name] = time.monotonic() + min(2 ** self.deaths[daemon.name], MAX_PAUSE_SECONDS)
        self.deaths[daemon.name] += 1
        say(f"The {daemon.name} process has stopped. Starting it again")
        return True

    def _claim_port(self) -> None:
        # A browser tries "localhost" over IPv6 first, so whatever listened there would get our links.
        for host, family in ((HOST, socket.AF_INET), ("::1", socket.AF_INET6)):
            try:
                socket.create_server((host, self.port), family=family).close()
            except OSError as error:
                if host == HOST or error.errno == errno.EADDRINUSE:
                    reason = os.strerror(error.errno or 0).lower()
                    raise StartupError(
                        f"Port {self.port} cannot be used: {reason}. Choose another with --port."
                    ) from None
        layout.url_file(settings.DATA_DIR).write_text(f"{addresses.local_url(self.port)}\n")
        settings.PORTAL_URL = addresses.portal_url(settings.DATA_DIR)

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + READY_SECONDS
        while self._readiness() != 200:
            if not self.web.running:
                raise StartupError("The web server stopped before it was ready. Its output is above.")
            if time.monotonic() > deadline:
                raise StartupError(f"The web server was not ready after {READY_SECONDS} seconds.")
            time.sleep(0.1)

    def _readiness(self) -> int | None:
        with closing(http.client.HTTPConnection(HOST, self.port, timeout=10)) as client, suppress(OSError):
            client.request("GET", "/readyz")
            return client.getresponse().status
        return None

    def _stop_web(self) -> None:
        with interruptions_deferred():
            self.web.stop()


@contextmanager
def _only_up() -> Iterator[None]:
    with open_lock(layout.run_file(settings.DATA_DIR, "up.pid")) as lock:
        # Someone may only be looking at the lock.
        if not wait_until(lambda: lock_descriptor(lock.fileno(), blocking=False), 0.5):
            lock.seek(0)
            raise StartupError(
                f"Countersign is already running on {settings.DATA_DIR}, at {settings.PORTAL_URL} (process"
                f" {lock.read()}). Stop it, or choose another data directory with COUNTERSIGN_DATA_DIR."
            )
        lock.truncate(0)
        print(os.getpid(), end="", file=lock, flush=True)
        yield
