"""Django's PostgreSQL backend, with a pool that replaces its connections as soon as one is dead or silent."""

from types import SimpleNamespace
from typing import Any

import psycopg
from django.db.backends.postgresql import base

from reviews.watched_connection import WatchedConnection


class DatabaseWrapper(base.DatabaseWrapper):
    # The driver, as Django calls it when there is no pool: in commands, and while a service starts.
    Database = SimpleNamespace(**vars(psycopg) | {"connect": WatchedConnection.connect})  # type: ignore[assignment]

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        # The pool's own check finds dead connections one by one, and sleeps twice as long after each.
        connection = super().get_new_connection(conn_params)
        if not self.pool or connection.answers():
            return connection
        self.pool.drain()
        self.pool.putconn(connection)
        return super().get_new_connection(conn_params)
