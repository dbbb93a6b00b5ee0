"""Deletes the code that is kept for reviews that are old, or that held erased text."""

from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta
from uuid import UUID

from django.db import connection
from django.db.models import Exists, OuterRef
from django.utils import timezone

from agent.contract import Finding
from reviews.approvals.models import Approval, Proposal
from reviews.audit import log
from reviews.audit.erased import Erased, erased_secrets
from reviews.audit.models import Mention, Text
from reviews.audit.texts import store_texts
from reviews.pulls.access import all_reviews, lock_pull, locked, locked_for_step
from reviews.pulls.diffs import delete_diffs
from reviews.pulls.drafts import from_json, to_json
from reviews.pulls.lifecycle import cancel
from reviews.pulls.models import HeldFinding, Review
from reviews.teams.models import SiteSettings

CHECKPOINT_TABLES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
SAVED_STATE = """
SELECT convert_to(checkpoint::text || metadata::text, 'UTF8') FROM checkpoints WHERE thread_id = %(thread)s
UNION ALL SELECT blob FROM checkpoint_blobs WHERE thread_id = %(thread)s
UNION ALL SELECT blob FROM checkpoint_writes WHERE thread_id = %(thread)s
"""
BATCH = 500
AUTHORS_WAIT = timedelta(days=30)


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
    """Cancel the review unless it is posted, and delete its diff, quotes and checkpoints."""
    with locked(review) as review:
        if review.is_under_way or review.status == Review.Status.FAILED:
            cancel(review, cause)
        delete_diffs(review.pull_id, [review.pk])
        _delete_quotes([review.pk])
        delete_checkpoints(review.pk)


def purge_if_erased_meanwhile(review: Review, known: Erased) -> bool:
    """A step knows the erasures of its start, so it can save a secret after a later erasure has looked for it."""
    erased = erased_secrets()
    if erased == known:
        return False
    with connection.cursor() as cursor:
        cursor.execute(SAVED_STATE, {"thread": str(review.pk)})
        saved = (bytes(blob).decode(errors="replace") for (blob,) in cursor.fetchall() if blob)
    if is_held := any(erased.removed_from(text) != text for text in saved):
        purge(review)
    return is_held


def apply_retention() -> None:
    _end_abandoned()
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
                _delete_quotes(list(statuses))
                for failed in (key for key, status in statuses.items() if status == Review.Status.FAILED):
                    delete_checkpoints(failed)


def _end_abandoned() -> None:
    """Drafts that wait for their author have no expiry, so an abandoned pull request would keep its code for ever."""
    waiting = all_reviews().filter(status=Review.Status.WAITING, approval__status=Approval.Status.UNASKED)
    for review in waiting.filter(approval__created_at__lt=timezone.now() - AUTHORS_WAIT)[:BATCH]:
        with locked_for_step(review) as review:
            if review.is_with_author:
                cancel(review, f"It waited {AUTHORS_WAIT.days} days with its author. The next review keeps its drafts.")


def _delete_quotes(review_ids: Collection[UUID]) -> None:
    """Deletes the code that findings quote. Call with the pull request locked."""
    proposals = Proposal.objects.filter(approval__thread__in=[str(each) for each in review_ids])
    texts = set(proposals.exclude(citations=None).values_list("citations", flat=True))

    rows = HeldFinding.objects.filter(review__in=review_ids, content__content__isnull=False).select_related("content")
    held = list(rows)
    texts.update(row.content_id for row in held)
    bare = store_texts(to_json(map(_without_quotes, from_json(row.content))) for row in held)
    for row, text in zip(held, bare, strict=True):
        row.content = text
    HeldFinding.objects.bulk_update(held, ["content"], batch_size=BATCH)

    uncited = Text.objects.filter(~Exists(Mention.objects.filter(text=OuterRef("pk"))), pk__in=texts)
    uncited.update(salt=None, content=None, words=None)


def _without_quotes(finding: Finding) -> Finding:
    evidence, also = ([replace(each, text="") for each in cited] for cited in (finding.evidence, finding.also))
    return replace(finding, evidence=evidence, also=also)
