"""The health checks go red when work is not moving, and only then."""

import json
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.test import RequestFactory
from django.utils import timezone

from portal import health, progress, tasks, wsgi
from reviews.intake.models import Delivery
from reviews.jobs import queue
from reviews.pulls.models import PullRequest, Review
from reviews.repositories.models import Repository
from tests.support.factories import approval_of

pytestmark = pytest.mark.django_db(transaction=True)


def ago(minutes):
    return timezone.now() - timedelta(minutes=minutes)


def failing(path="/healthz"):
    statuses = []
    (body,) = wsgi.application(RequestFactory().get(path).environ, lambda status, headers: statuses.append(status))
    names = [name for name, is_well in json.loads(body).items() if not is_well]
    assert statuses == ["503 Service Unavailable" if names else "200 OK"]
    return names


def hosted(team, name, **fields):
    address = {"url": f"http://127.0.0.1:1/{name}", "api_url": "http://127.0.0.1:1/api/v1"}
    return Repository.objects.create(name=name, team=team, kind="gitea", **address, **fields)


@pytest.fixture
def pull(team, redis_url, monkeypatch):
    monkeypatch.setattr(queue, "_progress_at", None)
    for process in health.PROCESSES:
        health.beat(process)
    return PullRequest.objects.create(repository=hosted(team, "app"), number=1, seen_at=timezone.now())


WORK = {
    "queued": ("drafts", lambda pull, at: Review.objects.create(pull=pull, due_at=at)),
    "signed": ("posts", lambda pull, at: Review.objects.create(pull=pull, status="posting", due_at=at)),
    "decided": (
        "posts",
        lambda pull, at: Review.objects.create(
            pull=pull, status="waiting", due_at=None, approval=approval_of(pull.repository.team, settled_at=at)
        ),
    ),
    "poll": ("chores", lambda pull, at: Repository.objects.update(poll_queued_at=at)),
    "webhook": (
        "chores",
        lambda pull, at: Delivery.objects.create(repository=pull.repository, number=1, received_at=at, due_at=ago(0)),
    ),
}


@pytest.mark.parametrize(("lane", "add_work"), WORK.values(), ids=WORK)
def test_a_live_worker_that_moves_nothing_is_unwell_until_it_does(pull, lane, add_work):
    add_work(pull, ago(30))
    tasks.heartbeat(lane)
    assert (failing(), failing("/readyz")) == ([lane], [])
    with pytest.raises(CommandError, match=f"Work is due for {lane}, and none has moved"):
        call_command("alive", lane)

    queue.note_progress()
    tasks.heartbeat(lane)
    assert failing() == []


def test_new_work_a_slow_draft_and_a_wait_for_a_host_are_no_stall(pull):
    Review.objects.create(pull=pull, head_sha="1", due_at=ago(0))
    Review.objects.create(pull=pull, head_sha="2", status="drafting", due_at=ago(20))
    Review.objects.create(pull=pull, head_sha="3", status="posting", due_at=ago(-30), created_at=ago(900))
    Delivery.objects.create(repository=pull.repository, number=1, received_at=ago(30), due_at=ago(-30))
    assert failing() == []


def test_processes_that_never_ran_are_named(redis_url):
    assert failing() == list(health.PROCESSES)


def test_a_host_is_down_once_all_its_repositories_have_been_for_a_while(pull, team):
    hosted(team, "other", unavailable_since=ago(60))
    assert progress.host_outages() == {"127.0.0.1:1": None}
    for minutes, expected in ((0, []), (30, ["hosts"])):
        Repository.objects.filter(name="app").update(unavailable_since=ago(minutes))
        assert failing() == expected
