"""Rings again for whatever is owed, so a lost message or a dead worker costs only time."""

from datetime import timedelta

from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from reviews.jobs import Lane, ring
from reviews.pulls import lifecycle
from reviews.pulls.models import Review

RETENTION_TASK = "pulls.retention"
RING_AGAIN = timedelta(seconds=10)
BATCH = 1000


@transaction.atomic
def ring_owed_reviews() -> None:
    now = timezone.now()
    # The first filter changes no result; it keeps the search to the two small indexes.
    open_or_due = Review.objects.filter(Q(due_at__isnull=False) | Q(status=Review.Status.WAITING))
    quiet = open_or_due.filter(lifecycle.owed(now)).filter(Q(rung_at=None) | Q(rung_at__lt=now - RING_AGAIN))
    quiet = quiet.order_by(F("rung_at").asc(nulls_first=True))
    owed = dict(quiet.select_for_update(of=["self"], no_key=True, skip_locked=True).values_list("pk", "status")[:BATCH])
    Review.objects.filter(pk__in=owed).update(rung_at=now)
    for review_id, status in owed.items():
        lifecycle.ring_for(review_id, status)


def ring_retention() -> None:
    ring(RETENTION_TASK, lane=Lane.CHORES, expires=lifecycle.RING_LIFETIME)
