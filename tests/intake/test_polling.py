"""What polling costs a host, and how often it comes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import connections
from django.utils import timezone

from reviews.intake.models import Delivery
from reviews.jobs import queue
from reviews.jobs.kinds import Kind
from reviews.pulls.models import Review
from reviews.repositories.models import Repository
from tests.support.pipeline import drafted, fresh, jobs, poll, run_now, seconds_until, sign, swept, work
from tests.support.stack import PATIENCE, wait_for

FILES = {"a.txt": "one\n"}
pytestmark = pytest.mark.parametrize("repo", ["github"], indirect=True)


def stored():
    return Repository.objects.get()


def polled():
    """Polls, and gives the earliest and the latest that the gap to the next poll can be, in seconds."""
    before = timezone.now()
    run_now(Kind.POLL)
    due_at = jobs(Kind.POLL).get().due_at
    return (due_at - timezone.now()).total_seconds(), (due_at - before).total_seconds()


def next_poll_is_in(seconds):
    least, most = polled()
    return least <= seconds <= most


def hours_ago(hours):
    return timezone.now() - timedelta(hours=hours)


def test_a_poll_that_finds_no_change_costs_no_quota_and_hides_none(hosted, repo):
    polled()
    spent = repo.forge.spent[repo.token]
    polled()
    assert repo.forge.spent[repo.token] == spent
    repo.open_pull(FILES)
    polled()
    assert Review.objects.count() == 1


def test_a_pull_request_that_starts_a_new_page_is_noticed(hosted, repo):
    first = repo.pulls[repo.open_pull(FILES, draft=True).number]
    for number in range(2, 101):
        repo.pulls[number] = replace(first, ref=replace(first.ref, number=number))
    Repository.objects.update(backlog_known=False)
    polled()
    repo.pulls[101] = replace(first, ref=replace(first.ref, number=101), draft=False)
    polled()
    assert Review.objects.get().pull.number == 101


def test_the_pace_follows_activity_and_webhooks(hosted, repo):
    assert next_poll_is_in(30)
    Repository.objects.update(created_at=hours_ago(9))
    assert next_poll_is_in(45)

    ref = repo.open_pull(FILES, draft=True)
    queue.schedule(Kind.DELIVERY, Delivery.objects.create(repository=hosted, number=ref.number).pk)
    work(Kind.DELIVERY)
    assert next_poll_is_in(30)
    Repository.objects.update(webhook_at=stored().webhook_at - timedelta(hours=3))
    assert next_poll_is_in(120)

    repo.open_pull(FILES, draft=True)  # No webhook announces this one, so they are no longer relied on.
    assert next_poll_is_in(30)
    Repository.objects.update(poll_found_at=hours_ago(2))
    assert next_poll_is_in(45)


def test_a_quiet_repositorys_merges_are_listed_only_now_and_then(hosted, repo, proxy):
    Repository.objects.update(created_at=hours_ago(9), merges_known_until=hours_ago(1))
    listings = []
    for _ in range(2):
        before = len(proxy.requests)
        polled()
        listings.append([request.query.get("state", "its name") for request in proxy.requests[before:]])
    assert listings == [["its name", "open", "closed"], ["open"]]


def test_polling_slows_as_the_quota_runs_low_and_leaves_the_last_fifth_for_posts(hosted, repo, lead):
    review = drafted(hosted, repo.open_pull(FILES))
    repo.forge.quota, repo.forge.spent[repo.token] = 1000, 0
    assert next_poll_is_in(30)
    repo.forge.spent[repo.token] = 650
    assert next_poll_is_in(60)

    repo.forge.spent[repo.token] = 800
    polled()
    asked = len(repo.forge.requests)
    assert polled()[1] > 3000
    assert len(repo.forge.requests) == asked
    assert "kept for reviews and posts" in stored().poll_error
    sign(lead, review.approval)
    work()
    assert fresh(review).status == "posted"


def test_a_repository_has_one_poll_at_a_time_however_long_it_takes(hosted, proxy, monkeypatch):
    monkeypatch.setattr(queue, "LEASE", timedelta(minutes=9))
    monkeypatch.setattr(queue, "RENEW_SECONDS", 0.01)
    answering, before = threading.Event(), len(proxy.requests)
    proxy.before(lambda: answering.wait(PATIENCE))
    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(lambda: (poll(hosted), connections.close_all()))
        try:
            leased_until = wait_for(lambda: len(proxy.requests) > before and jobs(Kind.POLL).get().leased_until)
            wait_for(lambda: jobs(Kind.POLL).get().leased_until > leased_until, "the lease to be renewed")
            run_now(Kind.POLL)
            assert (len(proxy.requests), swept()) == (before + 1, [])
        finally:
            answering.set()
        first.result()
    assert jobs(Kind.POLL).get().leased_until is None


def test_the_lease_of_a_worker_that_died_runs_out(hosted):
    jobs(Kind.POLL).update(due_at=timezone.now(), leased_until=timezone.now())
    work(Kind.POLL)
    assert seconds_until(Kind.POLL, hosted.pk) > 0 and jobs(Kind.POLL).get().leased_until is None


def test_an_outage_is_dated_from_its_first_poll_and_a_refusal_is_none(hosted, proxy):
    proxy.refuse(503, times=2)
    proxy.refuse(401)
    polled()
    since = stored().unavailable_since
    polled()
    assert stored().unavailable_since == since is not None
    polled()
    assert stored().unavailable_since is None
