"""When each repository is polled, and the lease that keeps its polls from overlapping."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.conf import settings
from django.db import Error, connections
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from reviews.hosts.registry import kinds_with
from reviews.pulls.models import Connection, PullRequest, Repository, Review

logger = logging.getLogger(__name__)

QUIET_AFTER = timedelta(hours=1)
QUIET_FACTOR = 1.5
QUIET_WITH_WEBHOOKS_FACTOR = 4
CONNECTION_WEBHOOK_FACTOR = 10
DELIVERY_LAG = timedelta(seconds=20)  # A poll can overtake a delivery that is waiting for a worker.
POLLS_FOR_MERGES = 5
LEASE = timedelta(seconds=25)  # How long a worker that died in mid-poll holds up the next one.
RENEW_SECONDS = 8
WATCH_BRANCHES_FOR = timedelta(days=30)


def polled_repositories() -> QuerySet[Repository]:
    under_way = Review.objects.filter(pull__repository=OuterRef("pk"), status__in=Review.UNDER_WAY)
    has_branches_to_watch = Exists(unmerged_branches().filter(repository=OuterRef("pk")))
    listed = Q(is_active=True) & (Q(kind__in=kinds_with("pull_requests")) | has_branches_to_watch)
    may_come_back = Q(absence=Repository.Absence.ARCHIVED, connection=None)
    return Repository.objects.filter(listed | may_come_back | Exists(under_way))


def unmerged_branches() -> QuerySet[PullRequest]:
    """The recently reviewed changes that are still open. Where a host lists no merges, these are asked about."""
    recent = Review.objects.filter(pull=OuterRef("pk"), created_at__gt=timezone.now() - WATCH_BRANCHES_FOR)
    return PullRequest.objects.filter(Exists(recent), state="open")


def not_leased(now: datetime) -> Q:
    return Q(poll_leased_until=None) | Q(poll_leased_until__lte=now)


def seconds_between_polls(repository: Repository, *, has_reviews_under_way: bool) -> float:
    """Gives a quiet repository a longer gap, and longer still if a webhook announced its last change."""
    changed_at = repository.poll_found_at or repository.created_at
    active_at = max(changed_at, repository.webhook_at or changed_at)
    is_announced = repository.poll_found_at is None or active_at > changed_at
    if is_announced and not has_reviews_under_way and repository.connection and repository.connection.webhook_works:
        return settings.POLL_SECONDS * CONNECTION_WEBHOOK_FACTOR
    if has_reviews_under_way or timezone.now() - active_at < QUIET_AFTER:
        return settings.POLL_SECONDS
    return settings.POLL_SECONDS * (QUIET_WITH_WEBHOOKS_FACTOR if active_at > changed_at else QUIET_FACTOR)


def poll_soon(repositories: QuerySet[Repository]) -> None:
    """Ends the long gap that a working webhook earned them."""
    soon = timezone.now() + timedelta(seconds=settings.POLL_SECONDS)
    repositories.filter(poll_due_at__gt=soon, poll_error="").update(poll_due_at=soon)


def note_missed_webhook(repository: Repository, found_at: datetime) -> None:
    """Stops relying on a connection's webhook, after a poll was the first to find a change."""
    if repository.connection_id is None or found_at - repository.created_at < timedelta(seconds=settings.POLL_SECONDS):
        return  # A delivery may have come before the repository was known.
    if repository.deliveries.filter(received_at__gt=found_at - DELIVERY_LAG).exists():
        return
    working = Q(webhook_missed_at=None) | Q(webhook_missed_at__lte=F("webhook_at"))
    relied_on = Connection.objects.filter(working, repositories=repository, webhook_at__lt=found_at)
    if relied_on.update(webhook_missed_at=found_at):
        poll_soon(Repository.objects.filter(connection=repository.connection_id))


def merges_are_due(repository: Repository, *, has_reviews_under_way: bool) -> bool:
    """Whether this poll also lists merges. For a quiet repository, doing so each time would double its requests."""
    gap = seconds_between_polls(repository, has_reviews_under_way=has_reviews_under_way)
    is_quiet = gap > settings.POLL_SECONDS and repository.capabilities.pull_requests
    return not is_quiet or timezone.now() - repository.merges_known_until > timedelta(seconds=POLLS_FOR_MERGES * gap)


@contextmanager
def lease(repository: Repository) -> Iterator[bool]:
    """Gives False when another poll is running. Otherwise the lease is renewed until the block ends.

    It is a column and not an advisory lock, so that a poll holds no connection while it waits for its host.
    """
    this, now = Repository.objects.filter(pk=repository.pk), timezone.now()
    if not this.filter(not_leased(now)).update(poll_leased_until=now + LEASE):
        yield False
        return
    ended = threading.Event()
    threading.Thread(target=_renew, args=(repository.pk, ended), daemon=True).start()
    try:
        yield True
    finally:
        ended.set()
        this.update(poll_leased_until=None)


def _renew(repository_id: int, ended: threading.Event) -> None:
    while not ended.wait(RENEW_SECONDS):
        try:
            leased = Repository.objects.filter(pk=repository_id, poll_leased_until__isnull=False)
            leased.update(poll_leased_until=timezone.now() + LEASE)
        except Error as error:
            logger.warning("A poll's lease could not be renewed: %s", error)
        finally:
            connections.close_all()
