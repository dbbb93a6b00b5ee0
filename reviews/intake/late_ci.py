"""Reads CI again for reviews that wait, and for gates that turn on it, since it usually ends after the draft."""

from dataclasses import asdict
from datetime import timedelta
from itertools import islice
from typing import Any

from django.db.models import DateTimeField, ExpressionWrapper, F, Q
from django.utils import timezone

from reviews.audit import log
from reviews.audit.erased import erased_secrets
from reviews.database import release_connection
from reviews.gate.rules import TeamRules, reads_ci, rules_in_force
from reviews.hosts.protocol import Pull
from reviews.pulls.access import all_reviews, lock_pull, locked
from reviews.pulls.models import Review, Revision
from reviews.pulls.pull_requests import mark_due_if_gated
from reviews.repositories.models import Repository
from reviews.reviewing.additions import join_ci

SHORTEST_GAP = timedelta(seconds=30)
LONGEST_GAP = timedelta(minutes=2)  # For a gate that turns on CI, which can go red again at any time.
TIME_TO_START = timedelta(minutes=30)  # A commit with no checks by then is taken to have no CI.
REFRESHES_IN_POLL = 10


def due_for_refresh(repository: Repository) -> list[Review]:
    """Lists the waiting reviews whose CI may have changed: even after every check has passed, another can start.

    Each gap is half of the review's age, so a review costs about 20 looks in three days.
    """
    if not repository.capabilities.checks:
        return []
    now, read_at = timezone.now(), F("checks_read_at")
    may_have_ci = ~Q(checks=[]) | Q(checks_read_at__lt=F("created_at") + TIME_TO_START)
    due = (
        all_reviews()
        .filter(may_have_ci, pull__repository=repository, status=Review.Status.WAITING)
        .alias(next_look=ExpressionWrapper(read_at + (read_at - F("created_at")) / 2, DateTimeField()))
        .filter(next_look__lte=now, checks_read_at__lte=now - SHORTEST_GAP)
    )
    return list(due.order_by("checks_read_at")[:REFRESHES_IN_POLL])


def revisions_to_refresh(repository: Repository) -> list[Revision]:
    """Lists the open revisions for which CI could change what the team's rules say, with the stalest first."""
    if not (repository.is_gated and repository.capabilities.checks):
        return []
    rules = [rule for rule in rules_in_force(repository.team_id) if reads_ci(rule)]
    if not rules:
        return []
    now = timezone.now()
    is_young = Q(checks_read_at__lt=F("created_at") + LONGEST_GAP, checks_read_at__lte=now - SHORTEST_GAP)
    due = Revision.objects.filter(
        is_young | Q(checks_read_at__lte=now - LONGEST_GAP),
        pull__repository=repository,
        pull__state="open",
        number=F("pull__revision"),
        change__isnull=False,
    )
    rows = due.select_related("pull__repository").defer("owned", "commits", "pull__description")
    wanted = (each for each in rows.order_by("checks_read_at") if TeamRules(each.pull, each, rules).turns_on_ci)
    return list(islice(wanted, REFRESHES_IN_POLL))


def refresh_checks(review: Review) -> None:
    checks = _read_again(review, review.as_reviewed)
    if checks is None:
        return
    with locked(review) as review:
        if review.status == Review.Status.WAITING:
            review.change(checks=erased_secrets().removed_from_all(checks))
            join_ci(review)


def refresh_revision(revision: Revision) -> None:
    pull = revision.pull
    checks = _read_again(revision, Pull(pull.ref, "open", revision.head_sha, revision.merge_base, pull.title))
    if checks is None:
        return
    with log.atomic():
        lock_pull(pull.repository_id, pull.pk)
        this = Revision.objects.filter(pk=revision.pk, checks_read_at=revision.checks_read_at)  # Or a later look won.
        if this.update(checks=erased_secrets().removed_from_all(checks)):
            mark_due_if_gated(pull)


def _read_again(row: Review | Revision, change: Pull) -> list[dict[str, Any]] | None:
    """The checks, if they have changed."""
    # Noted first, so that a look that fails also waits its turn and overlapping polls ask once.
    this = type(row).objects.filter(Q(pk=row.pk, checks_read_at=row.checks_read_at))
    row.checks_read_at = timezone.now()
    if not this.update(checks_read_at=row.checks_read_at):
        return None
    release_connection()
    checks = [asdict(check) for check in row.pull.repository.host().fetch_checks(change)]
    return None if erased_secrets().removed_from_all(checks) == row.checks else checks
