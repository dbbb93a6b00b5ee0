"""Queues again whatever is due, so a lost message or a dead worker costs only time."""

from datetime import timedelta

from django.db import transaction
from django.db.models import F, Q, Window
from django.db.models.functions import RowNumber
from django.utils import timezone

from reviews.jobs.queue import Lane, enqueue_on_commit
from reviews.pulls import lifecycle
from reviews.pulls.models import Review

RETENTION_TASK = "pulls.retention"
ENQUEUE_AGAIN = timedelta(seconds=10)
BATCH = 1000
BATCH_FOR_A_TEAM = (
    25  # In each status. More than a worker can start between two sweeps, and few enough to delay nobody.
)


@transaction.atomic
def enqueue_due_reviews() -> None:
    now = timezone.now()
    # The first filter changes no result; it keeps the search to the two small indexes.
    open_or_due = Review.objects.filter(Q(due_at__isnull=False) | Q(status=Review.Status.WAITING))
    quiet = open_or_due.filter(lifecycle.due(now)).filter(Q(rung_at=None) | Q(rung_at__lt=now - ENQUEUE_AGAIN))
    oldest_first = [F("rung_at").asc(nulls_first=True), F("due_at").asc()]
    turn = Window(RowNumber(), partition_by=["pull__repository__team", "status"], order_by=oldest_first)
    in_turn = quiet.annotate(turn=turn).filter(turn__lte=BATCH_FOR_A_TEAM).order_by("turn")
    chosen = quiet.filter(pk__in=list(in_turn.values_list("pk", flat=True)[:BATCH])).order_by(*oldest_first)
    due = dict(chosen.select_for_update(of=["self"], no_key=True, skip_locked=True).values_list("pk", "status"))
    Review.objects.filter(pk__in=due).update(rung_at=now)
    for review_id, status in due.items():
        lifecycle.enqueue_step(review_id, status)


def enqueue_retention() -> None:
    enqueue_on_commit(RETENTION_TASK, lane=Lane.CHORES, expires=lifecycle.MESSAGE_LIFETIME)
