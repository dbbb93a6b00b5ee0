"""Asks each host what has changed, so that no webhook is needed and a missed one costs only time."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from reviews.audit import log
from reviews.audit.erased import erased_secrets
from reviews.database import release_connection
from reviews.errors import Conflict
from reviews.hosts.protocol import HostError, HostRefused, HostUnavailable, Pull, PullRef
from reviews.hosts.remote.callers import Caller, calling_as
from reviews.hosts.remote.failures import CredentialRefused
from reviews.jobs import Lane, enqueue_on_commit, note_progress
from reviews.prepared import prepared
from reviews.pulls import contributors, credentials, lifecycle
from reviews.pulls.connections.following import follow_alone
from reviews.pulls.gate.due import mark_all_due
from reviews.pulls.gate.merges import CLOCK_STEP
from reviews.pulls.intake import late_ci, observing, poll_schedule
from reviews.pulls.intake.status_watch import watch_statuses
from reviews.pulls.locking import lock_repository
from reviews.pulls.models import PullRequest, Repository, Review
from reviews.pulls.threads.due import FIRST_LOOK_BACK, mark_discussion_due

logger = logging.getLogger(__name__)

POLL_TASK = "pulls.poll"
COMPARED = ("head_sha", "base_ref", "state", "is_draft", "wanted", "skip_reason", "title", "description")
LISTING_LAG = timedelta(minutes=2)  # Allows for a listing of merges that is behind, and for the host's clock.
BRANCHES_IN_POLL = 10


@transaction.atomic
def enqueue_due_polls() -> None:
    now = timezone.now()
    due = poll_schedule.polled_repositories().filter(poll_schedule.not_leased(now), poll_due_at__lte=now)
    ids = list(
        due.order_by("poll_due_at").select_for_update(no_key=True, skip_locked=True).values_list("pk", flat=True)
    )
    Repository.objects.filter(pk__in=ids).update(
        poll_due_at=now + timedelta(seconds=settings.POLL_SECONDS),  # In case the message is lost.
        poll_queued_at=Coalesce("poll_queued_at", now),
    )
    for repository_id in ids:
        enqueue_on_commit(POLL_TASK, repository_id, lane=Lane.CHORES, expires=lifecycle.MESSAGE_LIFETIME)


def poll(repository: Repository) -> None:
    """Polls the repository and sets the time of its next poll, unless a poll of it is running already."""
    with poll_schedule.lease(repository) as is_ours:
        if is_ours:
            _poll(repository)
            note_progress()


def _poll(repository: Repository) -> None:
    began, caller = timezone.now(), Caller(is_background=True)
    watched = {row.number: row.ref for row in _pulls_under_review(repository.pk)}
    refusals: list[str] = []
    outage = None
    try:
        with calling_as(caller):
            merges_are_due = poll_schedule.merges_are_due(repository, has_reviews_under_way=bool(watched))
            if merges_are_due and repository.connection_id is None and not repository.is_local:
                _follow_host(repository, refusals)
            for ref in _refs_to_check(repository, watched):
                repository.poll_found_at = began
                with _noting(refusals):
                    _sync(repository, ref, is_watched=ref.number in watched)
            if merges_are_due or repository.poll_found_at == began:
                _find_merges(repository, began, refusals)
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
        poll_schedule.note_missed_webhook(repository, began)
    gap = poll_schedule.seconds_between_polls(repository, has_reviews_under_way=bool(watched))
    due_at = began + timedelta(seconds=max(gap, settings.POLL_SECONDS * caller.slowdown))
    if outage and outage.retry_after:
        due_at = max(due_at, timezone.now() + timedelta(seconds=outage.retry_after))
    Repository.objects.filter(pk=repository.pk).update(
        poll_due_at=due_at,
        poll_queued_at=None,
        poll_found_at=repository.poll_found_at,
        merges_known_until=repository.merges_known_until,
        poll_error=next(iter(refusals), ""),
        unavailable_since=Coalesce("unavailable_since", began) if outage else None,
    )


def _follow_host(repository: Repository, refusals: list[str]) -> None:
    """Notices a new name, or that it is archived. For a connection's repositories, discovery does."""
    host = repository.host()
    release_connection()
    try:
        follow_alone(repository, host.describe())
    except Conflict as conflict:
        refusals.append(conflict.detail)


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


@prepared
def _pulls_under_review(repository_id: int) -> QuerySet[PullRequest]:
    return PullRequest.objects.filter(repository=repository_id, state="open", reviews__status__in=Review.UNDER_WAY)


def _find_merges(repository: Repository, began: datetime, refusals: list[str]) -> None:
    """Looks for the merges that no review was watching, including those of pull requests that were never seen open."""
    if not repository.is_active:
        return
    if repository.capabilities.pull_requests:
        release_connection()
        merged = [pull.ref for pull in repository.host().merged_pulls(repository.merges_known_until - LISTING_LAG)]
        known = repository.pulls.filter(state="merged", number__in=[ref.number for ref in merged])
        refs = [ref for ref in merged if ref.number not in {row.number for row in known}]
    else:
        branches = poll_schedule.unmerged_branches().filter(repository=repository, seen_at__lt=began)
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
            _note_activity(known[number]["pk"], updated_at, is_first=known[number]["host_updated_at"] is None)

    erased = erased_secrets()

    def has_changed(pull: Pull) -> bool:
        if (row := known.get(pull.ref.number)) is None:
            return True
        if pull.author_is_bot and pull.assignees:
            as_listed = PullRequest(repository=repository, author=row["author"], contributors=row["contributors"])
            contributors.add_opener(as_listed, pull)
            if as_listed.contributors != row["contributors"]:
                return True
        now = observing.columns(repository, pull, erased)
        return any(row[name] != now[name] for name in COMPARED) or pull.merge_base not in ("", row["merge_base"])

    gone = sorted(known.keys() - listed.keys())
    return [pull.ref for pull in listed.values() if has_changed(pull)] + [PullRef(number) for number in gone]


@transaction.atomic
def _note_activity(pull_id: int, updated_at: datetime, *, is_first: bool) -> None:
    """Has the pull request's comments read, since a comment changes nothing else that a listing shows."""
    age = timezone.now() - updated_at
    # The pull request's row is locked before its discussion's, as everywhere.
    if abs(age) > 2 * CLOCK_STEP:  # Otherwise another comment could still come in the same second.
        PullRequest.objects.filter(pk=pull_id).update(host_updated_at=updated_at)
    if not is_first or age < FIRST_LOOK_BACK:
        mark_discussion_due(pull_id, soon=True)


@log.atomic()
def note_backlog(repository: Repository, pulls: Sequence[Pull], listed_at: datetime) -> None:
    """Stores the pull requests as backlog, which is reviewed only once someone touches it or asks."""
    lock_repository(repository.pk)
    reviewed = set(repository.pulls.filter(wanted=True, is_backlog=False).values_list("number", flat=True))
    reviewed |= set(repository.pulls.filter(reviews__status__in=Review.UNDER_WAY).values_list("number", flat=True))
    erased = erased_secrets()
    rows = [
        PullRequest(
            repository=repository,
            number=pull.ref.number,
            is_backlog=True,
            merge_base=pull.merge_base,
            seen_at=listed_at,
            **observing.columns(repository, pull, erased),
        )
        for pull in pulls
        if pull.ref.number not in reviewed
    ]
    # A known row keeps its head and state, so that `observe` is the one to notice a new revision.
    PullRequest.objects.bulk_create(
        rows,
        update_conflicts=True,
        unique_fields=["repository", "number"],
        update_fields=["is_backlog", "wanted", "skip_reason"],
    )
    Repository.objects.filter(pk=repository.pk).update(backlog_known=True)
    repository.backlog_known = True
    if repository.is_gated:
        mark_all_due(repository)
