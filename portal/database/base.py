"""Django's PostgreSQL backend, with a pool that heals at once when the server has restarted."""

from typing import Any

import psycopg
from django.db.backends.postgresql import base
from psycopg_pool import ConnectionPool


class DatabaseWrapper(base.DatabaseWrapper):
    def _configure_connection(self, connection: Any) -> bool:
        super()._configure_connection(connection)  # type: ignore[misc]
        # For reviews.prepared. PostgreSQL would otherwise plan afresh each statement that takes a list.
        connection.execute("SET plan_cache_mode = force_generic_plan", prepare=False)
        return True

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        # The pool's own check finds dead connections one by one, and sleeps twice as long after each.
        connection = super().get_new_connection(conn_params)
        if not self.pool:
            return connection
        try:
            ConnectionPool.check_connection(connection)
        except psycopg.OperationalError:
            self.pool.putconn(connection)
            self.pool.check()
            return super().get_new_connection(conn_params)
        return connection
