"""The record of due work: what is sent, in which order it runs, and what survives a failure or a second request."""

from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from portal.celery import app
from portal.work import HANDLERS
from reviews.hosts.protocol import HostRefused, HostUnavailable
from reviews.jobs import queue, turns
from reviews.jobs.kinds import Kind, Lane
from reviews.jobs.models import Job
from reviews.jobs.queue import schedule
from reviews.jobs.turns import Turns
from tests.support.pipeline import run_now, seconds_until, work

pytestmark = pytest.mark.django_db(transaction=True)
LOCKED_AND_LEASED = pytest.mark.parametrize("kind", [Kind.GATE, Kind.DELIVERY])


@pytest.fixture
def sent(monkeypatch):
    messages = []
    monkeypatch.setattr(queue.take_turn, "apply_async", lambda fields, **options: messages.append(fields))
    monkeypatch.setattr(queue, "_quiet_until", 0)
    return messages


def test_a_message_goes_only_once_its_transaction_has_committed_and_its_time_has_come(sent):
    with pytest.raises(KeyError), transaction.atomic():
        schedule(Kind.GATE, 1)
        raise KeyError
    schedule(Kind.GATE, 2, after=3600)
    with transaction.atomic():
        schedule(Kind.GATE, 3, owner="core")
        assert sent == []
    queue.sweep()
    assert (sent, Job.objects.count()) == ([("gate", "gate:3", "posts", "core")], 2)


def test_a_lost_message_is_sent_again_once_in_each_period(sent, monkeypatch):
    monkeypatch.setattr(queue, "SEND_AGAIN", timedelta(hours=1))
    schedule(Kind.GATE, 1)
    Job.objects.update(sent_at=timezone.now() - timedelta(hours=2))
    queue.sweep()
    queue.sweep()
    assert len(sent) == 2


def test_each_sweep_has_room_for_every_owner_and_in_the_end_for_every_job(sent, monkeypatch):
    monkeypatch.setattr(queue, "SWEEP_BATCH", 60)
    monkeypatch.setattr(queue, "SEND_AGAIN", timedelta(hours=1))
    schedule(Kind.REVIEW, *range(120), owner="busy", after=-60)
    schedule(Kind.REVIEW, "last", owner="small", after=-1)
    queue.sweep()
    assert [sum(each[3] == owner for each in sent) for owner in ("busy", "small")] == [50, 1]
    for _ in range(3):
        queue.sweep()
    assert len(sent) == len(set(sent)) == 121


def test_the_broker_delivers_new_work_before_the_messages_that_are_sent_again(monkeypatch):
    monkeypatch.setattr(queue, "_quiet_until", 0)
    schedule(Kind.REVIEW, 1, 2, owner="busy", lane=Lane.DRAFTS)
    with app.connection_for_read() as broker, broker.SimpleQueue(Lane.DRAFTS.value, no_ack=True) as waiting:
        waiting.clear()
        Job.objects.update(sent_at=timezone.now() - timedelta(hours=1))
        queue.sweep()
        schedule(Kind.REVIEW, 3, owner="small", lane=Lane.DRAFTS)
        assert [waiting.get_nowait().payload[0][3] for _ in range(3)] == ["small", "busy", "busy"]


def test_a_small_teams_draft_passes_another_teams_queue(sent, monkeypatch):
    schedule(Kind.REVIEW, *range(20), owner="busy", lane=Lane.DRAFTS)
    schedule(Kind.REVIEW, "small", owner="small", lane=Lane.DRAFTS)
    drafted, (first, *others) = [], sent

    def draft(job):
        drafted.append(job.subject)
        for fields in others if len(drafted) == 1 else ():  # They arrive while the one thread is busy.
            queue.take_turn(*fields)

    monkeypatch.setattr(turns, "drafts", Turns(places=1, spare=0))
    monkeypatch.setitem(HANDLERS, Kind.REVIEW, draft)
    queue.take_turn(*first)
    assert (drafted.index("small"), len(drafted)) == (2, 21)


def test_a_line_runs_by_rank_and_each_turn_sends_for_the_next(sent, monkeypatch):
    ran = []
    monkeypatch.setitem(HANDLERS, Kind.GATE, lambda job: ran.append(job.subject))
    schedule(Kind.GATE, 1, 2, 3, line="gates", rank=3)
    schedule(Kind.GATE, 3, line="gates", rank=0)
    schedule(Kind.GATE, 3, line="gates", rank=3)
    del sent[1:]
    while sent:
        queue.take_turn(*sent.pop())
    assert (ran, Job.objects.count()) == (["3", "1", "2"], 0)


@LOCKED_AND_LEASED
@pytest.mark.parametrize("hastens", [False, True])
def test_a_job_that_is_asked_for_while_it_runs_runs_again(kind, hastens, sent, monkeypatch):
    ran = []

    def handle(job):
        ran.append(job.subject)
        if len(ran) == 1:
            schedule(kind, 1, hastens=hastens)
            queue.run_next(queue.Message(*sent[0]))  # This one finds the line taken.
            sent.clear()

    monkeypatch.setitem(HANDLERS, kind, handle)
    schedule(kind, 1)
    queue.run_next(queue.Message(*sent[0]))
    assert len(ran) == len(sent) == 1
    queue.run_next(queue.Message(*sent[0]))
    assert (len(ran), Job.objects.count()) == (2, 0)


@LOCKED_AND_LEASED
@pytest.mark.parametrize(
    ("error", "waits"),
    [
        (HostUnavailable("Down"), [1, 2, 4, 8, 16, 32, 45, 45]),
        (HostUnavailable("Busy", retry_after=10), [10, 10, 10, 10, 16]),
        (HostRefused("No"), [600, 600]),
        (KeyError(), [1, 2, 4]),
    ],
)
def test_a_job_that_fails_backs_off(kind, error, waits, sent, monkeypatch):
    def fail(job):
        schedule(kind, 1, hastens=True)  # Even this does not shorten the wait.
        raise error

    now, found = timezone.now(), []
    monkeypatch.setattr(timezone, "now", lambda: now)
    monkeypatch.setitem(HANDLERS, kind, fail)
    schedule(kind, 1)
    for _ in waits:
        Job.objects.update(due_at=now)
        queue.run_next(queue.Message(*sent[0]))
        schedule(kind, 1, hastens=True)
        found.append(seconds_until(kind, 1))
    assert found == waits
    schedule(kind, 1)
    assert seconds_until(kind, 1) == 0


def test_hastening_never_makes_a_job_later(sent):
    for after in (3000, 1000, 2000):
        schedule(Kind.POLL, 1, after=after, hastens=True)
    assert 0 < seconds_until(Kind.POLL, 1) <= 1000


@pytest.mark.parametrize("kind", sorted(set(Kind) - {Kind.EXAMINATION}))
def test_a_job_whose_subject_is_gone_ends(kind):
    has_uuid = kind in (Kind.REVIEW, Kind.CONSULTATION, Kind.CLOSURE) or kind.startswith("answer")
    schedule(kind, "00000000-0000-0000-0000-000000000000" if has_uuid else 1)
    run_now(kind)
    work()
    assert not Job.objects.exists()
