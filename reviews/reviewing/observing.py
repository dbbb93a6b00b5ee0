"""What the host says about a pull request, and what follows from it. Webhooks, polling and requests all end here."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from django.conf import settings
from django.db.models import Max
from django.utils import timezone

from reviews.approvals.models import Approval
from reviews.audit import log
from reviews.audit.erased import erased_secrets
from reviews.database import release_connection
from reviews.errors import Conflict
from reviews.gate.due import mark_due
from reviews.gate.merges import record_merge
from reviews.gate.models import Gate
from reviews.gate.state import CLOCK_STEP
from reviews.hosts.protocol import Pull, PullRef
from reviews.pulls import contributors, lapses, lifecycle
from reviews.pulls.history import author_has_reviews
from reviews.pulls.local_merges import as_merged
from reviews.pulls.models import PullRequest, Review, reviews_of_change
from reviews.pulls.pull_requests import LISTING_LAG, ask_host, columns
from reviews.repositories.access import lock_repository
from reviews.repositories.models import Repository
from reviews.reviewing.handing_over import hand_over
from reviews.threads.findings import watch_if_ended

Status = Review.Status
CLOSED = "The pull request was closed."
GATE_COLUMNS = ("revision", "state", "is_draft", "contributors", "wanted", "skip_reason", "is_backlog")


def sync(repository: Repository, ref: PullRef, *, active: bool = False) -> PullRequest:
    pull, seen_at = ask_host(repository, ref)
    if repository.is_local and (row := _row_for(repository, ref)).state == "open":
        pull = as_merged(row, pull) or pull
    return observe(repository, pull, seen_at, active=active)


def unseen_merges(repository: Repository) -> list[PullRef]:
    """The pull requests that the host lists as merged lately, and that are not stored as such."""
    release_connection()
    merged = [pull.ref for pull in repository.host().merged_pulls(repository.merges_known_until - LISTING_LAG)]
    known = repository.pulls.filter(state="merged", number__in=[ref.number for ref in merged])
    return [ref for ref in merged if ref.number not in {row.number for row in known}]


@log.atomic(savepoint=False)
def observe(
    repository: Repository, pull: Pull, seen_at: datetime, *, active: bool = False, automatic: bool = True
) -> PullRequest:
    """Stores what the host said, ends the reviews that it outdates, and starts one if that is called for.

    `active` means that someone has just touched the pull request, so it no longer counts as backlog.
    """
    lock_repository(repository.pk)
    row = _row_for(repository, pull.ref)
    if row.pk and seen_at < row.seen_at <= timezone.now():  # A later time than now means that the clock stepped back.
        return row
    pull = replace(pull, ref=replace(pull.ref, number=row.number))
    before, is_new = copy.copy(row), row.pk is None
    _update(row, pull, seen_at, active=active)
    is_back = before.state != "open" or (before.is_draft and not row.is_draft)
    is_merge = _is_new_merge(before, pull)
    if is_merge:
        record_merge(row, pull, before.seen_at if before.state == "open" else None)
        repository.schedule_record()
    _mark_gates(before, row)
    if before.state == "open":
        watch_if_ended(row, has_just_ended=True)

    reviews = [] if is_new else list(row.reviews.select_related("approval"))
    if row.title != before.title:
        threads = [str(each.pk) for each in reviews if each.is_under_way and each.applies_to(pull)]
        Approval.objects.filter(thread__in=threads).update(title=row.title)
    outdated = [each for each in reviews if each.is_under_way and not each.applies_to(pull)]
    current = {each.status for each in reviews if each.is_of_current_revision}
    is_resumed = before.state == "closed" and current.isdisjoint(Review.UNDER_WAY) and _was_cut_short(reviews)
    unreviewed = not current or is_resumed or (is_back and current <= {Status.STALE, Status.CANCELLED})
    was_for_author = pull.state == "open" and author_has_reviews(reviews)
    # Where the settings call for reviews of drafts, each new one is the leads'.
    is_leads_turn = not row.is_draft or (row.wanted and (unreviewed or not before.wanted))
    called_for = bool(outdated) or is_resumed or was_for_author or (row.wanted and not row.is_backlog)
    may_start = automatic and repository.is_active and pull.state == "open"
    review_head = may_start and unreviewed and called_for
    if review_head and not repository.capabilities.pull_requests:  # It may have been asked for under another name.
        review_head = (
            not reviews_of_change(row, pull.head_sha, pull.base_sha).filter(status__in=Review.UNDER_WAY).exists()
        )

    for review in outdated:
        if review_head and review.status == Status.QUEUED and review.is_automatic and review.checks is None:
            lifecycle.retarget(review, pull, after=settings.SETTLE_SECONDS)
            review_head = False
        elif not review.post_attempted:  # Otherwise it may be on the host already, which only the publisher can tell.
            retire(review, pull)
    if is_merge:
        lapses.mark_merged_past(row)
    cause = _what_is_new(before, row) if reviews else "pull request seen"
    if was_for_author and is_leads_turn:
        why = "the settings call for a review" if row.is_draft else "marked as ready"
        if not hand_over(reviews, why):
            review_head, cause = may_start, why
    if review_head:
        kind = {"is_automatic": True, "is_for_author": was_for_author and not is_leads_turn}
        lifecycle.start(row, pull, cause=cause, after=settings.SETTLE_SECONDS, **kind)
    return row


def _was_cut_short(reviews: Iterable[Review]) -> bool:
    """Whether closing ended the newest review. Whoever asked for it is still owed it, whatever the settings skip."""
    newest = max((each for each in reviews if not each.is_follow_up), key=lambda each: each.created_at, default=None)
    return newest is not None and (newest.status, newest.note) == (Status.CANCELLED, CLOSED)


def _what_is_new(before: PullRequest, row: PullRequest) -> str:
    if before.head_sha == row.head_sha and before.revision != row.revision:
        return "new merge base" if before.base_ref == row.base_ref else "new base branch"
    return "new commit"


def _update(row: PullRequest, pull: Pull, seen_at: datetime, *, active: bool) -> None:
    values = columns(row.repository, pull, erased_secrets())
    is_touched = (row.head_sha, row.base_ref, row.state) != (pull.head_sha, pull.ref.base_ref, pull.state)
    if active or is_touched or (row.is_draft and not pull.draft) or (values["wanted"] and not row.wanted):
        row.is_backlog = False
    if row.pk and not row.is_at(pull):
        row.revision, row.merge_base, row.drafts_without_code = row.revision + 1, "", []
    if pull.state == "open":
        row.merge_base = row.merge_base or pull.merge_base
        if row.state == "merged":  # In local git one pair of branches is merged many times.
            row.contributors, row.author = [], ""
    known = list(row.contributors)
    contributors.add_opener(row, pull)
    for name, value in {**values, "seen_at": seen_at}.items():
        setattr(row, name, value)
    is_stored = row.pk is not None
    row.save()
    if is_stored and row.contributors != known:
        contributors.update_approvals(row)


def _row_for(repository: Repository, ref: PullRef) -> PullRequest:
    rows = repository.pulls
    if repository.capabilities.pull_requests:
        return rows.filter(number=ref.number).first() or PullRequest(repository=repository, number=ref.number)
    if row := rows.filter(base_ref=ref.base_ref, head_ref=ref.head_ref).first():
        return row
    return PullRequest(repository=repository, number=(rows.aggregate(last=Max("number"))["last"] or 0) + 1)


def _is_new_merge(before: PullRequest, pull: Pull) -> bool:
    """Whether to record a merge. One from before the repository was connected is none of our business."""
    if pull.state != "merged" or before.state == "merged":
        return False
    connected_at = before.repository.created_at - CLOCK_STEP
    return before.state == "open" or (pull.merged_at is not None and pull.merged_at >= connected_at)


def _mark_gates(before: PullRequest, row: PullRequest) -> None:
    """Marks the gate due if what it rests on has changed, with those of the pull requests that shared its commit."""
    repository = row.repository
    if not (repository.is_gated or row.has_had_verdict):
        return
    if all(getattr(before, name) == getattr(row, name) for name in GATE_COLUMNS):
        return
    sharing = repository.pulls.filter(state="open", head_sha=before.head_sha).values_list("pk", flat=True)
    mark_due(repository, [row.pk, *sharing])
    if (before.head_sha, before.base_ref) != (row.head_sha, row.base_ref):
        Gate.objects.filter(pull=row).update(queue_sha="")


def retire(review: Review, pull: Pull) -> None:
    if pull.state == "open" and review.is_of(pull.head_sha, pull.ref.base_ref):
        lifecycle.end(review, Status.STALE, "Its branches moved, so the pull request has a new revision.")
    elif pull.state == "open" and pull.head_sha == review.head_sha:
        lifecycle.end(review, Status.STALE, "The pull request was given another base branch.")
    elif pull.state == "open":
        lifecycle.end(review, Status.STALE, f"A push moved the head to {pull.head_sha[:8]}.")
    else:
        lifecycle.end(review, Status.CANCELLED, CLOSED if pull.state == "closed" else "The pull request was merged.")


def nothing_to_review(row: PullRequest, pull: Pull) -> Conflict:
    """The refusal for a pull request that is not open."""
    if not row.repository.capabilities.pull_requests:
        return Conflict(f"{pull.ref.head_ref} has nothing to review against {pull.ref.base_ref}.", code="closed")
    return Conflict(f"{row} is {pull.state}, so there is nothing to review.", code="closed")
