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
