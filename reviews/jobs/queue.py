"""Asks for jobs, and has Celery deliver and run them.

The row is the truth, and a message only hurries it along. `sweep` sends another for whatever is still due, so a flushed
broker or a killed worker costs time and nothing else. Every job must therefore be safe to run twice.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import django.db
import psycopg
from celery import Task, shared_task
from django.conf import settings
from django.db import connection, connections, transaction
from django.db.models import F, Q, QuerySet, Window
from django.db.models.functions import RowNumber
from django.utils import timezone
from django.utils.module_loading import import_string
from kombu.exceptions import OperationalError
from redis.exceptions import RedisError

from reviews.hosts.protocol import HostError
from reviews.jobs import locks, turns
from reviews.jobs.kinds import Kind, Lane
from reviews.jobs.models import Job

logger = logging.getLogger(__name__)

SITE = "site"  # The subject of a job that has no other.
SEND_AGAIN = timedelta(seconds=10)
MESSAGE_LIFETIME = 120  # Seconds. Older messages are dropped unread, so that workers that were down meet no backlog.
FIRST, LAST = 0, 9  # Celery's priorities on Redis.
SWEEP_BATCH = 1000
SWEEP_BATCH_FOR_AN_OWNER = 50  # In each lane. More than a worker can start between two sweeps.
QUIET_SECONDS = 3  # After the broker has failed.
LEASE = timedelta(seconds=25)  # How long a chores worker that died holds up its job.
RENEW_SECONDS = 8
DATABASE_AWAY = (psycopg.OperationalError, psycopg.InterfaceError, django.db.OperationalError, django.db.InterfaceError)

_KEEPS_ITS_TIME = "%(hastens)s AND (job.delays > 0 OR job.due_at <= excluded.due_at)"
_STORE = f"""
INSERT INTO jobs_job AS job (kind, subject, line, rank, lane, owner, due_at, sent_at)
SELECT %(kind)s, subject, coalesce(%(line)s, %(kind)s || ':' || subject), %(rank)s, %(lane)s, owner, %(due_at)s,
       %(sent_at)s::timestamptz
FROM unnest(%(subjects)s::text[], %(owners)s::text[]) AS asked (subject, owner)
ON CONFLICT (kind, subject) DO UPDATE SET
    rank = least(job.rank, excluded.rank), lane = excluded.lane, owner = excluded.owner, version = job.version + 1,
    due_at = CASE WHEN {_KEEPS_ITS_TIME} THEN job.due_at ELSE excluded.due_at END,
    sent_at = CASE WHEN {_KEEPS_ITS_TIME} THEN job.sent_at ELSE excluded.sent_at END
RETURNING line, owner, sent_at = %(sent_at)s
"""

_quiet_until = 0.0
_progress_at: datetime | None = None


class Message(NamedTuple):
    kind: str
    line: str
    lane: str
    owner: str


def schedule(
    kind: Kind,
    *subjects: object,
    owner: str | Callable[[Any], str] = "",
    after: float = 0,
    line: str | None = None,
    rank: int = 0,
    lane: Lane | None = None,
    hastens: bool = False,
) -> None:
    """Makes a job due in `after` seconds for each subject. Call it in the transaction that calls for the work.

    A job that is there already takes that time. If this only `hastens` it, it keeps an earlier time or a back-off.
    """
    if not subjects:
        return
    now, lane = timezone.now(), lane or kind.lane
    subjects = tuple(
        sorted(set(subjects), key=str)
    )  # In one order, so that two transactions cannot wait for each other.
    owners = [owner(each) if callable(owner) else owner or kind.value for each in subjects]
    columns = {"kind": kind.value, "line": line, "rank": int(rank), "lane": lane.value}
    times = {"due_at": now + timedelta(seconds=after), "sent_at": None if after else now, "hastens": hastens}
    with connection.cursor() as cursor:
        cursor.execute(_STORE, {"subjects": [*map(str, subjects)], "owners": owners, **columns, **times})
        messages = [Message(kind.value, row[0], lane.value, row[1]) for row in cursor if row[2]]
    transaction.on_commit(lambda: _deliver(messages))


def owner_of(team_id: int, host: str) -> str:
    """Work that talks to a host queues by team and host, so that neither a long queue nor a hung host spreads."""
    return f"{team_id} {host}"


def _due(jobs: QuerySet[Job]) -> QuerySet[Job]:
    now = timezone.now()
    return jobs.filter(Q(leased_until=None) | Q(leased_until__lte=now), due_at__lte=now)


def sweep() -> None:
    """Sends a message for each job that is due and has had none lately. Every owner gets room in each sweep."""
    now = timezone.now()
    unsent = _due(Job.objects.all()).filter(Q(sent_at=None) | Q(sent_at__lt=now - SEND_AGAIN))
    oldest_first = [F("sent_at").asc(nulls_first=True), F("rank").asc(), F("due_at").asc()]
    in_turn = unsent.annotate(turn=Window(RowNumber(), partition_by=["owner", "lane"], order_by=oldest_first))
    chosen = in_turn.filter(turn__lte=SWEEP_BATCH_FOR_AN_OWNER).order_by("turn", "due_at")
    if jobs := list(chosen.values_list("pk", "sent_at", *Message._fields, named=True)[:SWEEP_BATCH]):
        with transaction.atomic():
            free = unsent.filter(pk__in=[job.pk for job in jobs]).select_for_update(no_key=True, skip_locked=True)
            Job.objects.filter(pk__in=free.values("pk")).update(sent_at=now)
        _deliver(Message(*job[2:]) for job in jobs if not job.sent_at)
        # A worker most likely holds these already, and a long queue's must not stand before another's new work.
        _deliver((Message(*job[2:]) for job in jobs if job.sent_at), priority=LAST)


def _deliver(messages: Iterable[Message], priority: int = FIRST) -> None:
    for message in dict.fromkeys(messages):
        send(take_turn, *message, lane=Lane(message.lane), priority=priority)


def send(task: Task, *arguments: str, lane: Lane, priority: int = FIRST) -> None:
    """A broker that is down costs one timeout and no error."""
    global _quiet_until
    if time.monotonic() < _quiet_until:
        return
    try:
        task.apply_async(arguments, queue=lane.value, priority=priority, expires=MESSAGE_LIFETIME)
    except (OperationalError, RedisError, OSError) as error:
        _quiet_until = time.monotonic() + QUIET_SECONDS
        logger.warning("The broker did not take %s: %s", task.name, error)


@shared_task(name="jobs.take_turn")
def take_turn(*fields: str) -> None:
    message = Message(*fields)
    turns.threads_for(Kind(message.kind), Lane(message.lane)).run(message.owner, run_next, message)


def run_next(message: Message) -> None:
    """Runs the first job that is due in the message's line, unless another worker is in that line."""
    in_line = Job.objects.filter(line=message.line).order_by("rank", "due_at", "pk")
    run = _run_leased if message.lane == Lane.CHORES else _run_locked
    try:
        # The next is looked for once the line is free, since a message that found it taken was dropped.
        if run(message, in_line.filter(lane=message.lane)):
            _deliver(Message(*row) for row in _due(in_line).values_list(*Message._fields)[:1])
    except DATABASE_AWAY as error:
        logger.warning("Lost the database; the scheduler will queue it again: %s", error)


def _run_locked(message: Message, jobs: QuerySet[Job]) -> bool:
    with locks.holding(message.line, for_draft=message.lane == Lane.DRAFTS) as held:
        if held and (job := _due(jobs).first()):
            job.lock = held
            _run(job)
    return held is not None


def _run_leased(message: Message, jobs: QuerySet[Job]) -> bool:
    """A chore takes a lease in place of a lock, so that it holds no connection while it waits for a host."""
    job = _due(jobs).first()
    if job is None or not _due(this := Job.objects.filter(pk=job.pk)).update(leased_until=timezone.now() + LEASE):
        return False
    ended = threading.Event()
    threading.Thread(target=_renew, args=(this, ended), daemon=True).start()
    try:
        _run(job)
    finally:
        ended.set()
        this.update(leased_until=None)
    return True


def _renew(this: QuerySet[Job], ended: threading.Event) -> None:
    while not ended.wait(RENEW_SECONDS):
        try:
            this.exclude(leased_until=None).update(leased_until=timezone.now() + LEASE)
        except django.db.Error as error:
            logger.warning("A job's lease could not be renewed: %s", error)
        finally:
            connections.close_all()


def _run(job: Job) -> None:
    """A job that returns is done, unless it has set its own next turn. One that raises is tried again."""
    handlers: dict[str, Any] = import_string(settings.JOB_HANDLERS)
    try:
        handlers[job.kind](job)
    except DATABASE_AWAY:
        raise
    except HostError as error:
        logger.warning("The job %s waits for its host: %s", job, error)
        job.back_off(error)
    except Exception:
        logger.exception("The job %s failed", job)
        job.back_off()
        return
    if not job.is_dealt_with:
        job.finish()
    note_progress()


def note_progress() -> None:
    """Notes that this worker has just moved some work on. Its next heartbeat reports that to the health checks."""
    global _progress_at
    _progress_at = timezone.now()


def last_progress() -> datetime | None:
    return _progress_at
