import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection

from reviews.errors import Refusal


def at_once(*actions):
    """Runs each on a connection of its own, released together. A refusal is returned in place of a result."""
    barrier = threading.Barrier(len(actions))

    def run(action):
        try:
            connection.ensure_connection()
            barrier.wait()
            return action()
        except Refusal as refusal:
            return refusal
        finally:
            connection.close()

    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(run, actions))


def is_waiting_for_a_lock():
    """Whether any connection to the test's database is."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_stat_clear_snapshot()")
        cursor.execute("SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'")
        return cursor.rowcount > 0
