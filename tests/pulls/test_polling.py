"""What polling costs a host, and how often it comes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import connections
from django.utils import timezone

from reviews.intake import polling, tasks
from reviews.intake.models import Delivery
from reviews.pulls.models import Review
from reviews.repositories.models import Repository
from tests.support.pipeline import drafted, fresh, sign, work
from tests.support.stack import PATIENCE, wait_for

FILES = {"a.txt": "one\n"}
pytestmark = pytest.mark.parametrize("repo", ["github"], indirect=True)


def stored():
    return Repository.objects.get()


def poll():
    """Polls, and gives the earliest and the latest that the gap to the next poll can be, in seconds."""
    before = timezone.now()
    tasks.poll(stored().pk)
    due_at = stored().poll_due_at
    return (due_at - timezone.now()).total_seconds(), (due_at - before).total_seconds()


def next_poll_is_in(seconds):
    least, most = poll()
    return least <= seconds <= most


def hours_ago(hours):
    return timezone.now() - timedelta(hours=hours)


def test_a_poll_that_finds_no_change_costs_no_quota_and_hides_none(hosted, repo):
    poll()
    spent = repo.forge.spent[repo.token]
    poll()
    assert repo.forge.spent[repo.token] == spent
    repo.open_pull(FILES)
    poll()
    assert Review.objects.count() == 1


def test_a_pull_request_that_starts_a_new_page_is_noticed(hosted, repo):
    first = repo.pulls[repo.open_pull(FILES, draft=True).number]
    for number in range(2, 101):
        repo.pulls[number] = replace(first, ref=replace(first.ref, number=number))
    Repository.objects.update(backlog_known=False)
    poll()
    repo.pulls[101] = replace(first, ref=replace(first.ref, number=101), draft=False)
    poll()
    assert Review.objects.get().pull.number == 101


def test_the_pace_follows_activity_and_webhooks(hosted, repo):
    assert next_poll_is_in(30)
    Repository.objects.update(created_at=hours_ago(9))
    assert next_poll_is_in(45)

    ref = repo.open_pull(FILES, draft=True)
    tasks.delivery(Delivery.objects.create(repository=hosted, number=ref.number, due_at=timezone.now()).pk)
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
        poll()
        listings.append([request.query.get("state", "its name") for request in proxy.requests[before:]])
    assert listings == [["its name", "open", "closed"], ["open"]]


def test_polling_slows_as_the_quota_runs_low_and_leaves_the_last_fifth_for_posts(hosted, repo, lead):
    review = drafted(hosted, repo.open_pull(FILES))
    repo.forge.quota, repo.forge.spent[repo.token] = 1000, 0
    assert next_poll_is_in(30)
    repo.forge.spent[repo.token] = 650
    assert next_poll_is_in(60)

    repo.forge.spent[repo.token] = 800
    poll()
    asked = len(repo.forge.requests)
    assert poll()[1] > 3000
    assert len(repo.forge.requests) == asked
    assert "kept for reviews and posts" in stored().poll_error
    sign(lead, review.approval)
    work()
    assert fresh(review).status == "posted"


def test_a_repository_has_one_poll_at_a_time_however_long_it_takes(hosted, proxy, monkeypatch):
    monkeypatch.setattr(polling, "LEASE", timedelta(minutes=9))
    monkeypatch.setattr(polling, "RENEW_SECONDS", 0.01)
    answering, before = threading.Event(), len(proxy.requests)
    proxy.before(lambda: answering.wait(PATIENCE))
    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(lambda: (polling.poll(hosted), connections.close_all()))
        try:
            leased_until = wait_for(lambda: len(proxy.requests) > before and stored().poll_leased_until)
            wait_for(lambda: stored().poll_leased_until > leased_until, "the lease to be renewed")
            polling.poll(stored())
            polling.enqueue_due_polls()
            assert (len(proxy.requests), stored().poll_queued_at) == (before + 1, None)
        finally:
            answering.set()
        first.result()
    assert stored().poll_leased_until is None


def test_the_lease_of_a_worker_that_died_runs_out(hosted):
    Repository.objects.update(poll_leased_until=timezone.now())
    polling.enqueue_due_polls()
    assert stored().poll_queued_at
    poll()
    assert stored().poll_queued_at is None


def test_an_outage_is_dated_from_its_first_poll_and_a_refusal_is_none(hosted, proxy):
    proxy.refuse(503, times=2)
    proxy.refuse(401)
    poll()
    since = stored().unavailable_since
    poll()
    assert stored().unavailable_since == since is not None
    poll()
    assert stored().unavailable_since is None
