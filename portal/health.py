"""Health checks: whether the services answer, and whether each background process is alive and moving work."""

from datetime import datetime, timedelta

import psycopg
from celery import shared_task
from django.conf import settings
from django.core.cache import cache
from django.db import Error, connections
from django.http import HttpRequest, JsonResponse
from django.utils import timezone
from kombu.exceptions import OperationalError
from redis.exceptions import RedisError

from portal import progress
from portal.celery import app
from portal.embedded.daemon import wait_until
from reviews.audit import alarms, witnesses
from reviews.jobs.kinds import Lane
from reviews.jobs.queue import send

HEARTBEAT_SECONDS = 15
LONGEST_SILENCE = timedelta(minutes=2)
PROCESSES = ("scheduler", *(lane.value for lane in Lane))


def database_problem() -> str | None:
    # Not through the pool, which would wait for the server to come back.
    try:
        with psycopg.connect(settings.DATABASE_CONNINFO, connect_timeout=2) as connection:
            connection.execute("SELECT 1")
    except psycopg.Error as error:
        return str(error)
    return None


def broker_problem() -> str | None:
    try:
        with app.connection_for_write() as connection:
            connection.default_channel.client.ping()
    except (OperationalError, RedisError, OSError) as error:
        return str(error)
    return None


def process_problem(process: str) -> str | None:
    """Says why the scheduler, or the workers of the lane so named, are unwell."""
    last = last_beat(process)
    if not last or timezone.now() - last > LONGEST_SILENCE:
        return f"No heartbeat from {process}" + (f" since {last:%Y-%m-%d %H:%M:%S} UTC." if last else ".")
    return None if process == "scheduler" else stall_problem(Lane(process))


def stall_problem(lane: Lane) -> str | None:
    if progress.is_stalled(lane):
        return f"Work is due for {lane}, and none has moved for {progress.LONGEST_STALL.seconds // 60} minutes."
    return None


def readyz(request: HttpRequest) -> JsonResponse:
    """For a load balancer: whether this web process can serve."""
    return _verdict(_services())


def healthz(request: HttpRequest) -> JsonResponse:
    """For a monitor: whether the whole portal is doing its work. Anyone may ask, so it names no team or host."""
    answers = _services()
    if answers["database"]:
        try:
            answers |= {process: process_problem(process) is None for process in PROCESSES}
            answers["hosts"] = progress.hosts_answer()
            answers["audit"] = not (witnesses.refusing() or alarms.unanswered())
        except Error:
            answers["database"] = False
        finally:
            connections.close_all()  # Probes bypass Django's handler, which would do this.
    return _verdict(answers)


def _services() -> dict[str, bool]:
    return {"database": database_problem() is None, "broker": broker_problem() is None}


def _verdict(answers: dict[str, bool]) -> JsonResponse:
    return JsonResponse(answers, status=200 if all(answers.values()) else 503, headers={"Cache-Control": "no-store"})


def beat(process: str) -> None:
    """Records that the process is alive."""
    cache.set(f"heartbeat:{process}", timezone.now(), timeout=None)


@shared_task(name="portal.heartbeat")
def heartbeat(lane: str) -> None:
    progress.report(lane)
    beat(lane)


def beat_for_scheduler() -> None:
    beat("scheduler")
    for lane in Lane:
        send(heartbeat, lane.value, lane=lane)


def last_beat(process: str) -> datetime | None:
    """When "scheduler" last went round, or the worker of the lane so named last took the scheduler's heartbeat task."""
    return cache.get(f"heartbeat:{process}")


def worker_answers(lane: Lane, seconds: float) -> bool:
    """Whether a worker of the lane takes a heartbeat task within `seconds`."""
    before = last_beat(lane)  # Compared with itself, since the worker's clock may not be ours.
    send(heartbeat, lane.value, lane=lane)
    return wait_until(lambda: last_beat(lane) != before, seconds)
