"""A Celery worker for one lane, on a pool of threads."""

import gc
import logging
import os
import socket
import warnings
from importlib import import_module

from celery import signals
from celery.exceptions import SecurityWarning
from celery.worker import consumer, state
from kombu import Connection

from portal import upkeep
from portal.celery import app
from reviews.jobs import turns
from reviews.jobs.kinds import Lane

logger = logging.getLogger(__name__)


class Consumer(consumer.Consumer):
    def ensure_connected(self, conn: Connection) -> Connection:
        """Connects to the broker, trying every second for ever.

        Celery's own pause grows to half a minute, and has no setting. This method is not part of its documented API, so
        tests/portal/test_worker.py fails when an upgrade changes how it is used.
        """
        reported = False

        def report(error: Exception, pause: float) -> None:
            nonlocal reported
            if not reported:
                logger.warning("Waiting for the broker: %s", error)
            reported = True

        pauses = {"interval_start": 1, "interval_step": 0, "interval_max": 1}
        conn.ensure_connection(report, max_retries=None, callback=state.maybe_shutdown, **pauses)
        return conn


@signals.setup_logging.connect
def keep_our_logging(**_: object) -> None:
    """Celery leaves logging alone when this signal has a receiver."""


@signals.worker_shutting_down.connect
def begin_no_more_jobs(**_: object) -> None:
    turns.stopping.set()


def run(lane: Lane) -> int:
    if lane is not Lane.CHORES:
        import_module("agent.run")  # Now, so that the first review does not wait for LangGraph to load.
    gc.freeze()
    warnings.simplefilter("ignore", SecurityWarning)  # About root and pickled messages; only JSON is accepted.
    worker = app.Worker(
        hostname=f"{lane}-{os.getpid()}@{socket.gethostname()}",
        queues=[lane.value],
        pool_cls="threads",
        concurrency=turns.pool_size(lane),
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
        redirect_stdouts=False,
        quiet=True,
    )
    with upkeep.running():
        worker.start()
    return worker.exitcode or 0
