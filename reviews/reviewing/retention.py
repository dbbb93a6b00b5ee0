"""Deletes the diffs and checkpoints of reviews that are old, or that held erased text, and old mirrors."""

from datetime import timedelta

from django.db import connection
from django.utils import timezone

from reviews.audit import log
from reviews.pulls.access import lock_pull, locked
from reviews.pulls.diffs import delete_diffs
from reviews.pulls.lifecycle import cancel
from reviews.pulls.models import Review
from reviews.repositories import mirrors
from reviews.teams.models import SiteSettings

CHECKPOINT_TABLES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
BATCH = 500


def delete_checkpoints(review_id: object, *, only_if_spent: bool = False) -> None:
    """They are spent once the review has ended, unless it failed and can be retried."""
    is_needed = "SELECT FROM pulls_review WHERE id = %(thread)s::uuid AND status = ANY(%(kept_for)s::text[])"
    first, *others = (
        f"DELETE FROM {table} WHERE thread_id = %(thread)s AND NOT EXISTS ({is_needed})" for table in CHECKPOINT_TABLES
    )
    kept_for = [each.value for each in (*Review.UNDER_WAY, Review.Status.FAILED) if only_if_spent]
    with connection.cursor() as cursor:
        steps = ", ".join(f"step{index} AS ({delete})" for index, delete in enumerate(others))
        cursor.execute(f"WITH {steps} {first}", {"thread": str(review_id), "kept_for": kept_for})


def purge(review: Review, cause: str = "An admin erased text that it held.") -> None:
    """Cancel the review unless it is posted, and delete its diff and checkpoints."""
    with locked(review) as review:
        if review.is_under_way or review.status == Review.Status.FAILED:
            cancel(review, cause)
        delete_diffs(review.pull_id, [review.pk])
        delete_checkpoints(review.pk)


def apply_retention() -> None:
    mirrors.cache().evict()
    now = timezone.now()
    days = SiteSettings.load().keep_diffs_days
    if days is None:
        return
    old = Review.objects.filter(diff_purged=False, ended_at__lt=now - timedelta(days=days))
    while pulls := set(old.values_list("pull__repository", "pull")[:BATCH]):
        for repository_id, pull_id in pulls:
            with log.atomic():
                lock_pull(repository_id, pull_id)
                statuses = dict(old.filter(pull=pull_id).values_list("pk", "status"))
                delete_diffs(pull_id, list(statuses))
                for failed in (key for key, status in statuses.items() if status == Review.Status.FAILED):
                    delete_checkpoints(failed)
