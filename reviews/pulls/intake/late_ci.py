"""Reads CI again for reviews that wait, since it usually ends after the draft."""

from dataclasses import asdict
from datetime import timedelta

from django.db.models import DateTimeField, ExpressionWrapper, F, Q
from django.utils import timezone

from reviews.audit.erased import erased_secrets
from reviews.database import release_connection
from reviews.pulls.access import all_reviews
from reviews.pulls.drafting.additions import join_ci
from reviews.pulls.locking import locked
from reviews.pulls.models import Repository, Review

SHORTEST_GAP = timedelta(seconds=30)
TIME_TO_START = timedelta(minutes=30)  # A commit with no checks by then is taken to have no CI.
REFRESHES_IN_POLL = 10


def due_for_refresh(repository: Repository) -> list[Review]:
    """Lists the waiting reviews whose CI may have changed: it is pending, has not begun, or failed and may be re-run.

    Each gap is half of the review's age, so a check that never ends costs about 20 looks in three days.
    """
    if not repository.capabilities.checks:
        return []
    now, read_at = timezone.now(), F("checks_read_at")
    unsettled = Q(checks__contains=[{"state": "pending"}]) | Q(checks__contains=[{"state": "failed"}])
    absent = Q(checks=[], checks_read_at__lt=F("created_at") + TIME_TO_START)
    due = (
        all_reviews()
        .filter(unsettled | absent, pull__repository=repository, status=Review.Status.WAITING)
        .alias(next_look=ExpressionWrapper(read_at + (read_at - F("created_at")) / 2, DateTimeField()))
        .filter(next_look__lte=now, checks_read_at__lte=now - SHORTEST_GAP)
    )
    return list(due.order_by("checks_read_at")[:REFRESHES_IN_POLL])


def refresh_checks(review: Review) -> None:
    # Noted first, so that a look that fails also waits its turn and overlapping polls ask once.
    this = Review.objects.filter(pk=review.pk, checks_read_at=review.checks_read_at)
    if not this.update(checks_read_at=timezone.now()):
        return
    release_connection()
    checks = [asdict(check) for check in review.repository.host().fetch_checks(review.as_reviewed)]
    if erased_secrets().removed_from_all(checks) == review.checks:
        return
    with locked(review) as review:
        if review.status == Review.Status.WAITING:
            review.change(checks=erased_secrets().removed_from_all(checks))
            join_ci(review)
