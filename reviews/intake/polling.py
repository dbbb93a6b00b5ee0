"""Asks each host what has changed, so that no webhook is needed and a missed one costs only time."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from reviews.audit.erased import erased_secrets
from reviews.connections.backlog import note_backlog
from reviews.connections.following import follow_alone
from reviews.database import release_connection
from reviews.errors import Conflict
from reviews.gate.state import CLOCK_STEP
from reviews.hosts.protocol import HostError, HostRefused, HostUnavailable, Pull, PullRef
from reviews.hosts.remote.callers import Caller, calling_as
from reviews.hosts.remote.failures import CredentialRefused
from reviews.intake import late_ci
from reviews.intake.status_watch import watch_statuses
from reviews.jobs.models import Job
from reviews.pulls import contributors, pull_requests
from reviews.pulls.models import PullRequest, Review
from reviews.pulls.pull_requests import LISTING_LAG
from reviews.pulls.rehearsals import Rehearsed, is_rehearsed
from reviews.releases.following import note_poll
from reviews.replies.discussion import FIRST_LOOK_BACK
from reviews.repositories import credentials
from reviews.repositories.models import Connection, Repository
from reviews.reviewing import observing
from reviews.threads.findings import mark_discussion_due

logger = logging.getLogger(__name__)

COMPARED = ("head_sha", "base_ref", "state", "is_draft", "wanted", "skip_reason", "title", "description")
BRANCHES_IN_POLL = 10
QUIET_AFTER = timedelta(hours=1)
QUIET_FACTOR = 1.5
QUIET_WITH_WEBHOOKS_FACTOR = 4
CONNECTION_WEBHOOK_FACTOR = 10
DELIVERY_LAG = timedelta(seconds=20)  # A poll can overtake a delivery that is waiting for a worker.
POLLS_FOR_MERGES = 5
SWITCHED_OFF_FACTOR = 10
WATCH_BRANCHES_FOR = timedelta(days=30)


def poll(job: Job) -> None:
    """Each repository has this job for as long as it exists, whether or not its host is asked."""
    this = Repository.objects.filter(pk=job.subject_id)
    if (
        repository := polled_repositories()
        .filter(pk=job.subject_id)
        .select_related("team", "connection", "record")
        .first()
    ):
        job.again(settings.POLL_SECONDS)  # First, so that a webhook which comes meanwhile can keep the gap short.
        _poll(repository, job)
    elif repository := this.first():
        job.again(settings.POLL_SECONDS * (1 if repository.is_active else SWITCHED_OFF_FACTOR))


def _poll(repository: Repository, job: Job) -> None:
    began, caller = timezone.now(), Caller(is_background=True)
    under_review = repository.pulls.filter(state="open", reviews__status__in=Review.UNDER_WAY)
    watched = {row.number: row.ref for row in under_review}
    refusals: list[str] = []
    outage = None
    try:
        with calling_as(caller):
            lists_merges = merges_are_due(repository, has_reviews_under_way=bool(watched))
            pushed_at = _follow_host(repository, refusals) if lists_merges and not repository.is_local else None
            for ref in _refs_to_check(repository, watched):
                repository.poll_found_at = began
                with _noting(refusals):
                    _sync(repository, ref, is_watched=ref.number in watched)
            if repository.is_active and (lists_merges or not hasattr(repository, "record")):
                note_poll(repository, began, pushed_at)
            if repository.is_active and (lists_merges or repository.poll_found_at == began):
                _find_merges(repository, began, pushed_at, refusals)
            for review in late_ci.due_for_refresh(repository) if watched else ():
                with _noting(refusals):
                    late_ci.refresh_checks(review)
            for revision in late_ci.revisions_to_refresh(repository):
                with _noting(refusals):
                    late_ci.refresh_revision(revision)
            with _noting(refusals):
                watch_statuses(repository)
    except HostError as error:
        logger.warning("Polling %s failed: %s", repository, error)
        refusals.insert(0, str(error))
        outage = error if isinstance(error, HostUnavailable) else None
        credentials.report_if_at_fault(repository, error)
    else:
        if repository.poll_error:
            credentials.note_signed_in(repository)

    if repository.poll_found_at == began:
        note_missed_webhook(repository, began)
    gap = seconds_between_polls(repository, has_reviews_under_way=bool(watched))
    wait = max(gap, settings.POLL_SECONDS * caller.slowdown) - (timezone.now() - began).total_seconds()
    job.again(max(wait, (outage and outage.retry_after) or 0), delays=int(bool(refusals)))
    Repository.objects.filter(pk=repository.pk).update(
        poll_found_at=repository.poll_found_at,
        merges_known_until=repository.merges_known_until,
        poll_error=next(iter(refusals), ""),
        unavailable_since=Coalesce("unavailable_since", began) if outage else None,
    )


def _follow_host(repository: Repository, refusals: list[str]) -> datetime | None:
    """Notices a new name, or that it is archived, unless discovery does. Returns when a branch last moved, if known."""
    host = repository.host()
    release_connection()
    found = host.describe()
    try:
        if repository.connection_id is None:
            follow_alone(repository, found)
    except Conflict as conflict:
        refusals.append(conflict.detail)
    return found.pushed_at


def _sync(repository: Repository, ref: PullRef, *, is_watched: bool) -> None:
    try:
        observing.sync(repository, ref)
    except CredentialRefused:
        raise
    except HostRefused:
        # One that has left the listing and cannot be read was deleted. Only a review that waits on it makes that news.
        if is_watched or ref.head_ref:
            raise
        repository.pulls.filter(number=ref.number).update(state="closed")


def _find_merges(repository: Repository, began: datetime, pushed_at: datetime | None, refusals: list[str]) -> None:
    """Looks for the merges that no review was watching, including those of pull requests that were never seen open."""
    if pushed_at and pushed_at < repository.merges_known_until - LISTING_LAG:  # A merge moves a branch.
        refs = []
    elif repository.capabilities.pull_requests:
        refs = observing.unseen_merges(repository)
    else:
        branches = unmerged_branches().filter(repository=repository, seen_at__lt=began)
        refs = [row.ref for row in branches.order_by("seen_at")[:BRANCHES_IN_POLL]]
    for ref in refs:
        with _noting(refusals):
            observing.sync(repository, ref)
    repository.merges_known_until = began


@contextmanager
def _noting(refusals: list[str]) -> Iterator[None]:
    """Collects a refusal and goes on, since one deleted pull request must not hide the rest."""
    try:
        yield
    except Rehearsed:
        pass
    except CredentialRefused:
        raise
    except HostRefused as refusal:
        refusals.append(str(refusal))


def _refs_to_check(repository: Repository, watched: dict[int, PullRef]) -> list[PullRef]:
    """Gives the pull requests that may have changed. A listing can lag, so each is then asked about by itself."""
    if not (repository.is_active and repository.capabilities.pull_requests):
        return list(watched.values())
    listed_at = timezone.now()
    release_connection()
    listed = {pull.ref.number: pull for pull in repository.host().open_pulls()}
    if not repository.backlog_known:
        note_backlog(repository, list(listed.values()), listed_at)
    rows = repository.pulls.filter(state="open").values(
        "pk", "number", "host_updated_at", "merge_base", "author", "contributors", *COMPARED
    )
    known = {row["number"]: row for row in rows}
    for number in known.keys() & listed.keys():
        if (updated_at := listed[number].updated_at) and updated_at != known[number]["host_updated_at"]:
            _note_activity(
                repository, known[number]["pk"], updated_at, is_first=known[number]["host_updated_at"] is None
            )

    erased = erased_secrets()

    def has_changed(pull: Pull) -> bool:
        if (row := known.get(pull.ref.number)) is None:
            return not is_rehearsed(repository, pull)
        if pull.author_is_bot and pull.assignees:
            as_listed = PullRequest(repository=repository, author=row["author"], contributors=row["contributors"])
            contributors.add_opener(as_listed, pull)
            if as_listed.contributors != row["contributors"]:
                return True
        now = pull_requests.columns(repository, pull, erased)
        return any(row[name] != now[name] for name in COMPARED) or pull.merge_base not in ("", row["merge_base"])

    gone = sorted(known.keys() - listed.keys())
    return [pull.ref for pull in listed.values() if has_changed(pull)] + [PullRef(number) for number in gone]


@transaction.atomic
def _note_activity(repository: Repository, pull_id: int, updated_at: datetime, *, is_first: bool) -> None:
    """Has the pull request's comments read, since a comment changes nothing else that a listing shows."""
    age = timezone.now() - updated_at
    # The pull request's row is locked before its discussion's, as everywhere.
    if abs(age) > 2 * CLOCK_STEP:  # Otherwise another comment could still come in the same second.
        PullRequest.objects.filter(pk=pull_id).update(host_updated_at=updated_at)
    if not is_first or age < FIRST_LOOK_BACK:
        mark_discussion_due(PullRequest(pk=pull_id, repository=repository), soon=True)


def polled_repositories() -> QuerySet[Repository]:
    under_way = Review.objects.filter(pull__repository=OuterRef("pk"), status__in=Review.UNDER_WAY)
    may_come_back = Q(absence=Repository.Absence.ARCHIVED, connection=None)
    return Repository.objects.filter(Q(is_active=True) | may_come_back | Exists(under_way))


def unmerged_branches() -> QuerySet[PullRequest]:
    """The recently reviewed changes that are still open. Where a host lists no merges, these are asked about."""
    recent = Review.objects.filter(pull=OuterRef("pk"), created_at__gt=timezone.now() - WATCH_BRANCHES_FOR)
    return PullRequest.objects.filter(Exists(recent), state="open")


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


def note_missed_webhook(repository: Repository, found_at: datetime) -> None:
    """Stops relying on a connection's webhook, after a poll was the first to find a change."""
    if repository.connection_id is None or found_at - repository.created_at < timedelta(seconds=settings.POLL_SECONDS):
        return  # A delivery may have come before the repository was known.
    if repository.deliveries.filter(received_at__gt=found_at - DELIVERY_LAG).exists():
        return
    working = Q(webhook_missed_at=None) | Q(webhook_missed_at__lte=F("webhook_at"))
    relied_on = Connection.objects.filter(working, repositories=repository, webhook_at__lt=found_at)
    if relied_on.update(webhook_missed_at=found_at):
        for each in Repository.objects.filter(connection=repository.connection_id).order_by("pk"):
            each.poll_soon()


def merges_are_due(repository: Repository, *, has_reviews_under_way: bool) -> bool:
    """Whether this poll also lists merges. For a quiet repository, doing so each time would double its requests."""
    gap = seconds_between_polls(repository, has_reviews_under_way=has_reviews_under_way)
    is_quiet = gap > settings.POLL_SECONDS and repository.capabilities.pull_requests
    return not is_quiet or timezone.now() - repository.merges_known_until > timedelta(seconds=POLLS_FOR_MERGES * gap)
