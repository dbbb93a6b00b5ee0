"""Queues Celery tasks. What is due is stored in PostgreSQL, and the scheduler queues again whatever was missed."""

import logging
import time
from datetime import datetime
from enum import StrEnum

from celery import current_app
from django.db import transaction
from django.utils import timezone
from kombu.exceptions import OperationalError
from redis.exceptions import RedisError

logger = logging.getLogger(__name__)


QUIET_SECONDS = 3
_quiet_until = 0.0
_progress_at: datetime | None = None


class Lane(StrEnum):
    """Celery queues, each with a worker of its own, so that a post never waits behind a model or a mail server."""

    DRAFTS = "drafts"
    POSTS = "posts"
    CHORES = "chores"


def enqueue_on_commit(
    task: str, *args: str | int, lane: Lane, expires: float | None = None, countdown: float | None = None
) -> None:
    """Queues a task once the current transaction commits. A broker that is down costs one timeout and no error."""

    def send() -> None:
        global _quiet_until
        if time.monotonic() < _quiet_until:
            return
        try:
            current_app.send_task(task, args, queue=lane.value, expires=expires, countdown=countdown)
        except (OperationalError, RedisError, OSError) as error:
            _quiet_until = time.monotonic() + QUIET_SECONDS
            logger.warning("The broker did not take %s: %s", task, error)

    transaction.on_commit(send)


def note_progress() -> None:
    """Notes that this worker has just moved some work on. Its next heartbeat reports that to the health checks."""
    global _progress_at
    _progress_at = timezone.now()


def last_progress() -> datetime | None:
    return _progress_at
