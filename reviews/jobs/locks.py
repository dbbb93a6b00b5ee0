"""The advisory locks that drafts and posts workers hold while they run a job, each on a connection of its own.

A review's checkpoints are written through that connection, so a worker that loses its lock can write none. Drafts get
only the connections that other processes cannot need.
"""

import hashlib
import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, Full, LifoQueue

import psycopg
from django.conf import settings
from psycopg.rows import DictRow, dict_row

from reviews.watched_connection import WatchedConnection

logger = logging.getLogger(__name__)

MAX_IDLE = 6
MIN_DRAFTS = 2  # Even on a server with no connections to spare, or nothing would ever be drafted.
WAIT_SECONDS = 10.0  # By then the scheduler has queued the review again.
RETRY_SECONDS = 0.25
DRAFTS_NAME = "countersign drafts"
# Every drafts worker names its connections, so the server itself keeps the count for all of them.
_USAGE = """
SELECT count(*) FILTER (WHERE is_draft) AS drafts,
       count(DISTINCT application_name) FILTER (WHERE is_draft) AS workers,
       least(
           current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
               - coalesce(current_setting('reserved_connections', true)::int, 0)
               - count(*) FILTER (WHERE datname <> current_database()),
           (SELECT nullif(rolconnlimit, -1) FROM pg_roles WHERE rolname = session_user),
           (SELECT nullif(datconnlimit, -1) FROM pg_database WHERE datname = current_database())
       ) AS allowed
FROM (SELECT *, datname = current_database() AND starts_with(application_name, %s) AS is_draft FROM pg_stat_activity) s
"""
LockConnection = psycopg.Connection[DictRow]


class Connections:
    """Opens connections as they are needed, and keeps a few for reuse."""

    def __init__(self) -> None:
        self._idle: LifoQueue[WatchedConnection[DictRow]] = LifoQueue(MAX_IDLE)

    def take(self) -> WatchedConnection[DictRow] | None:
        return self._reuse() or self._connect()

    def put_back(self, connection: WatchedConnection[DictRow]) -> None:
        try:
            self._idle.put_nowait(connection)
        except Full:
            connection.close()

    def close(self) -> None:
        """Closes those that are idle."""
        with suppress(Empty):
            while True:
                self._idle.get_nowait().close()

    def _reuse(self) -> WatchedConnection[DictRow] | None:
        with suppress(Empty):
            connection = self._idle.get_nowait()
            if connection.answers():
                return connection
            connection.close()
            self.close()  # After a restart or a failover the others are no better.
        return None

    def _connect(self, **options: str) -> WatchedConnection[DictRow]:
        return WatchedConnection.connect(
            settings.DATABASE_CONNINFO, autocommit=True, prepare_threshold=0, row_factory=dict_row, **options
        )


class DraftConnections(Connections):
    """Opens a connection only while all drafts workers together leave RESERVED_CONNECTIONS to other processes."""

    def __init__(self) -> None:
        super().__init__()
        self._name = f"{DRAFTS_NAME} {secrets.token_hex(4)}"
        self._opening = threading.Lock()  # It takes a connection to ask for room, so one thread asks at a time.

    def take(self) -> WatchedConnection[DictRow] | None:
        """None if there was no room within WAIT_SECONDS."""
        deadline = time.monotonic() + WAIT_SECONDS
        if connection := self._reuse():
            return connection
        if not self._opening.acquire(timeout=WAIT_SECONDS):
            return None
        try:
            while not (connection := self._reuse() or self._connect_if_room()) and time.monotonic() < deadline:
                time.sleep(RETRY_SECONDS)
        finally:
            self._opening.release()
        if connection is None:
            logger.info("A draft waits, since the database's other connections are reserved. See max_connections.")
        return connection

    def _connect_if_room(self) -> WatchedConnection[DictRow] | None:
        connection = self._connect(application_name=self._name)
        usage = connection.execute(_USAGE, [DRAFTS_NAME]).fetchall()[0]
        room = usage["allowed"] - settings.RESERVED_CONNECTIONS - usage["workers"] * settings.DATABASE_POOL
        if usage["drafts"] <= max(room, MIN_DRAFTS):
            return connection
        connection.close()
        return None


_for_drafts, _for_posts = DraftConnections(), Connections()


def _key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)


def try_lock(connection: LockConnection, name: str) -> bool:
    row = connection.execute("SELECT pg_try_advisory_lock(%s) AS got", [_key(name)]).fetchone()
    return bool(row and row["got"])


def lock_within(connection: LockConnection, name: str, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not try_lock(connection, name):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def unlock(connection: LockConnection, name: str) -> None:
    connection.execute("SELECT pg_advisory_unlock(%s)", [_key(name)])


@contextmanager
def holding(name: str, *, for_draft: bool = False) -> Iterator[LockConnection | None]:
    """Gives a connection that holds the lock, or None if another worker has it or a draft finds no room."""
    connections = _for_drafts if for_draft else _for_posts
    connection = connections.take()
    if connection is None:
        yield None
        return
    try:
        yield connection if try_lock(connection, name) else None
    finally:
        try:
            connection.execute("SELECT pg_advisory_unlock_all()")
        except psycopg.Error:
            connection.close()
        else:
            connections.put_back(connection)
