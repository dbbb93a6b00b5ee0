"""Detects a connection pooler that shares one server session between clients, as PgBouncer's transaction mode does."""

import psycopg

from portal.embedded.daemon import StartupError
from reviews.watched_connection import WatchedConnection

ROUNDS = 10
PROBLEM = (
    "{variable} leads to a connection pooler, such as PgBouncer, in transaction or statement mode. "
    "Countersign holds locks for the length of a session, and would lose them there."
)
MEND = "Set the pooler's pool_mode to session, or connect to PostgreSQL directly."


def require_sessions(conninfo: str, variable: str) -> None:
    if shares_sessions(conninfo):
        raise StartupError(f"{PROBLEM.format(variable=variable)} {MEND}")


def shares_sessions(conninfo: str) -> bool:
    """Whether two clients were given the same session, or one client two."""
    with _connect(conninfo) as first:
        session = _session(first)
        if session == first.info.backend_pid:  # A pooler makes up the number that it gives a client at sign-in.
            return False
        with _connect(conninfo) as second:
            # Whatever others did to the pool, a round shows it. One that lends its newest session gives `second` that
            # of `first`, and one that lends its oldest gives `first` two.
            rounds = {(_session(first), _session(first), _session(second)) for _ in range(ROUNDS)}
            other = _session(second)
    return other == session or rounds != {(session, session, other)}


def _connect(conninfo: str) -> psycopg.Connection:
    return WatchedConnection.connect(conninfo, autocommit=True, prepare_threshold=None)


def _session(connection: psycopg.Connection) -> int:
    return connection.execute("SELECT pg_backend_pid()").fetchall()[0][0]
