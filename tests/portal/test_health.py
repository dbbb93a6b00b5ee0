"""The health checks go red when work is not moving, and only then."""

import json
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.test import RequestFactory
from django.utils import timezone

from portal import health, progress, wsgi
from reviews.jobs import queue
from reviews.jobs.kinds import Kind, Lane
from reviews.pulls.models import PullRequest, Review
from reviews.repositories.models import Repository
from tests.support.factories import job_due_at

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
    "queued": ("drafts", lambda pull, at: review_due_at(at, pull, "queued")),
    "signed": ("posts", lambda pull, at: review_due_at(at, pull, "posting")),
    "decided": ("posts", lambda pull, at: review_due_at(at, pull, "waiting")),
    "gate": ("posts", lambda pull, at: job_due_at(at, Kind.GATE, pull.pk)),
    "poll": ("chores", lambda pull, at: job_due_at(at, Kind.POLL, pull.repository_id)),
    "webhook": ("chores", lambda pull, at: job_due_at(at, Kind.DELIVERY, 1)),
}


def review_due_at(at, pull, status):
    review = Review.objects.create(pull=pull, status=status, head_sha=status)
    job_due_at(at, Kind.REVIEW, review.pk, Lane.DRAFTS if status in ("queued", "drafting") else Lane.POSTS)


@pytest.mark.parametrize(("lane", "add_work"), WORK.values(), ids=WORK)
def test_a_live_worker_that_moves_nothing_is_unwell_until_it_does(pull, lane, add_work):
    add_work(pull, ago(30))
    health.heartbeat(lane)
    assert (failing(), failing("/readyz")) == ([lane], [])
    with pytest.raises(CommandError, match=f"Work is due for {lane}, and none has moved"):
        call_command("alive", lane)

    queue.note_progress()
    health.heartbeat(lane)
    assert failing() == []


def test_new_work_a_slow_draft_and_a_wait_for_a_host_are_no_stall(pull):
    review_due_at(ago(0), pull, "queued")
    review_due_at(ago(20), pull, "drafting")
    review_due_at(ago(-30), pull, "posting")
    job_due_at(ago(-30), Kind.DELIVERY, 1)
    assert failing() == []


def test_processes_that_never_ran_are_named(redis_url):
    assert failing() == list(health.PROCESSES)


def test_a_host_is_down_once_all_its_repositories_have_been_for_a_while(pull, team):
    hosted(team, "other", unavailable_since=ago(60))
    assert progress.host_outages() == {"127.0.0.1:1": None}
    for minutes, expected in ((0, []), (30, ["hosts"])):
        Repository.objects.filter(name="app").update(unavailable_since=ago(minutes))
        assert failing() == expected
