"""A PostgreSQL connection that notices when it has gone silent, as after a failover or behind a proxy that has hung.

TCP's keepalives cannot tell when something on the way still acknowledges them, and a plain timeout would also end slow
queries. So a connection that hears nothing asks the server, over a new connection, whether its session is at work.
"""

import logging
import select
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import Any, Self, TypeVar

import psycopg
from psycopg.rows import Row, tuple_row

logger = logging.getLogger(__name__)

ANSWER_SECONDS = 2.0  # For a statement that gives the server nothing to do.
TRUSTED_SECONDS = 1.0  # After an answer.
PROBE_SECONDS = 5.0  # Of silence before each probe.
UNCONFIRMED_SECONDS = 30.0  # Of silence while the server cannot be asked either.
ASKING_SECONDS = 5.0  # For a look at the server's list of sessions.

# The server's own keepalives end the session of a machine that has vanished, which frees its locks.
_OPEN = """
SELECT pid, backend_start,
       set_config('tcp_keepalives_idle', '10', false), set_config('tcp_keepalives_interval', '5', false),
       set_config('tcp_keepalives_count', '3', false), set_config('tcp_user_timeout', '25000', false)
FROM pg_stat_get_activity(pg_backend_pid())
"""
_ITS_SESSION = "FROM pg_stat_activity WHERE pid = %s AND backend_start = %s"
_IS_AT_WORK = f"SELECT wait_event_type IS DISTINCT FROM 'Client' {_ITS_SESSION}"
_TERMINATE = f"SELECT pg_terminate_backend(pid) {_ITS_SESSION}"

_one_probe = threading.Lock()  # Fifty threads that wait for one lock must not open fifty more connections.

T = TypeVar("T")


class WatchedConnection(psycopg.Connection[Row]):
    """Raises OperationalError, and ends its session on the server, after two probes in a row find no work there."""

    _connect_again: Callable[[], "WatchedConnection[Any]"]
    _session: tuple[int, datetime] | None = None
    _heard_at = 0.0
    _patience: float | None = None  # While this is set, so long a silence is an error at once.

    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Self:
        connection = super().connect(conninfo, **options)
        options |= {"autocommit": True, "row_factory": tuple_row}
        connection._connect_again = partial(cls.connect, conninfo, **options)
        with connection._impatient(ASKING_SECONDS), connection.cursor(row_factory=tuple_row) as cursor:
            connection._session = cursor.execute(_OPEN, prepare=False).fetchall()[0][:2]
            connection.commit()
        return connection

    def answers(self) -> bool:
        """Whether this idle connection, in autocommit mode, still works."""
        # A server that has closed it has left something to read, so one that has only just answered need not be asked.
        if not self.closed and time.monotonic() - self._heard_at < TRUSTED_SECONDS and not self._has_input():
            return True
        try:
            with self._impatient(ANSWER_SECONDS):
                self.execute("", prepare=False)
        except psycopg.OperationalError:
            return False
        return True

    def _has_input(self) -> bool:
        waiting = select.poll()
        waiting.register(self.fileno(), select.POLLIN)
        return bool(waiting.poll(0))

    def wait(self, gen: Generator[Any, Any, T], *args: Any, **kwargs: Any) -> T:
        # Every exchange goes through this method. It is undocumented, so tests/portal/test_silence.py guards its use.
        return super().wait(self._watched(gen), *args, **kwargs)

    def _watched(self, exchange: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        """psycopg resumes an exchange with what the socket is ready for, or with nothing ten times a second."""
        alive_at = probed_at = time.monotonic()
        was_idle = False
        try:
            wanted = next(exchange)
            while True:
                ready = yield wanted
                now = time.monotonic()
                if ready:
                    alive_at, probed_at, was_idle = now, now, False
                elif self._patience:
                    if now - alive_at > self._patience:
                        self._give_up()
                elif now - probed_at > PROBE_SECONDS:
                    at_work = self._ask(_IS_AT_WORK)
                    if at_work:
                        alive_at = now
                    elif (was_idle and at_work is False) or now - alive_at > UNCONFIRMED_SECONDS:
                        self._give_up()
                    probed_at, was_idle = time.monotonic(), at_work is False
                wanted = exchange.send(ready)
        except StopIteration as end:
            self._heard_at = time.monotonic()
            return end.value

    def _give_up(self) -> None:
        self.pgconn.finish()
        if not self._patience:
            logger.warning("A connection to the database went silent, and was dropped.")
            self._ask(_TERMINATE)  # It may hold locks, and the server may never hear that it was closed.
        raise psycopg.OperationalError("the connection to the database went silent")

    def _ask(self, about_session: str) -> bool | None:
        """Answers a query about this connection's session: False if that is gone, None if the server is not there."""
        with (
            _one_probe,
            suppress(psycopg.OperationalError),
            self._connect_again() as probe,
            probe._impatient(ASKING_SECONDS),
        ):
            return probe.execute(about_session, self._session).fetchone() == (True,)
        return None

    @contextmanager
    def _impatient(self, seconds: float) -> Iterator[None]:
        self._patience = seconds
        try:
            yield
        finally:
            self._patience = None
