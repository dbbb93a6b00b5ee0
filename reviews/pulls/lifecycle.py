"""A review's state machine: the moves that are allowed, and one function for each.

Nothing else writes a review's status. Each function writes the audit entry, and asks for the next step unless the
worker that calls it goes on to take that. Call them with the review locked (`reviews.pulls.access`).
"""

import uuid
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Max
from django.utils import timezone

from reviews.approvals.models import Approval
from reviews.approvals.settling import close_pending
from reviews.audit import log
from reviews.audit.events import Event
from reviews.audit.texts import store_text
from reviews.errors import Conflict
from reviews.hosts.protocol import PostedReview, Pull, Verdict
from reviews.jobs.kinds import Kind, Lane
from reviews.jobs.queue import schedule
from reviews.pulls import lapses
from reviews.pulls.access import locked_for_step
from reviews.pulls.history import COMPLETE
from reviews.pulls.models import PullRequest, Review, reviews_of_change
from reviews.pulls.pull_requests import mark_due_if_gated
from reviews.pulls.rounds import is_ready_to_post, rounds_of, verdict_of
from reviews.text import clean

Status = Review.Status
_INTERRUPTED = {Status.STALE, Status.CANCELLED, Status.FAILED}
MOVES: dict[str, set[str]] = {
    Status.QUEUED: {Status.DRAFTING, Status.WAITING, *_INTERRUPTED},
    Status.DRAFTING: {Status.WAITING, Status.POSTING, *COMPLETE, *_INTERRUPTED},
    Status.WAITING: {Status.DRAFTING, Status.POSTING, Status.CLEAN, Status.REJECTED, Status.EXPIRED, *_INTERRUPTED},
    Status.POSTING: {Status.POSTED, Status.SIGNED, *_INTERRUPTED},
    # A worker that has lost its lock may still learn that the host took its post, and that must go on record.
    Status.FAILED: {Status.DRAFTING, Status.POSTING, Status.CANCELLED, Status.POSTED},
    Status.STALE: {Status.POSTED},
    Status.CANCELLED: {Status.POSTED},
    Status.POSTED: set(),
    Status.SIGNED: set(),
    Status.CLEAN: {Status.WAITING},  # A lead signs it after all.
    Status.REJECTED: {Status.WAITING},
    Status.EXPIRED: set(),
}
_KEPT_FOR_SIGNING = ("unlisted_files", "diff_purged", "uploads_until", "model", "prompt_version", "is_after_the_fact")
_UNREAD = ("is_unread", "model_gap", "passes", "is_unanalysed", "unchecked_files", "history_gap")


class IllegalMove(Exception):
    """Code asked for a change of status that `MOVES` does not allow."""


def _move(review: Review, status: str | None = None, **columns: Any) -> None:
    if status is not None and status != review.status:
        if status not in MOVES[review.status]:
            raise IllegalMove(f"A review cannot go from {review.status} to {status}.")
        columns["status"] = status
    review.change(**columns)
    if "status" in columns:
        mark_due_if_gated(review.pull)
        if review.is_after_the_fact and status in (Status.POSTING, *COMPLETE):
            schedule(Kind.CLOSURE, review.pk, owner=review.repository.job_owner)


def schedule_step(review: Review, after: float = 0) -> None:
    """Asks for the review's next step, in the lane that suits its status."""
    lane = Lane.DRAFTS if review.status in (Status.QUEUED, Status.DRAFTING) else Lane.POSTS
    schedule(Kind.REVIEW, review.pk, owner=review.repository.job_owner, after=after, lane=lane)


def make_due(review: Review, **values: Any) -> None:
    _move(review, **values)
    schedule_step(review)


def postpone(review: Review, seconds: float, note: str, **values: Any) -> None:
    """Sets the review's next step for later, with a note that says why."""
    _move(review, note=note, starts=0, **values)
    schedule_step(review, seconds)


def time_after(previous: datetime | None) -> datetime:
    """Now, unless the clock has stepped back. A pull request's reviews and rounds are ordered by their times."""
    return max(timezone.now(), previous + timedelta(microseconds=1)) if previous else timezone.now()


def _create(row: PullRequest, **columns: Any) -> Review:
    created_at = time_after(row.reviews.aggregate(last=Max("created_at"))["last"])
    return Review.objects.create(pull=row, created_at=created_at, **columns)


def target(row: PullRequest, pull: Pull) -> dict[str, Any]:
    """The columns that say what a review is of."""
    commits = {"revision": row.revision, "head_sha": pull.head_sha, "base_sha": pull.base_sha}
    return {**commits, "base_ref": pull.ref.base_ref, "host_extra": dict(pull.extra)}


def _log_request(review: Review, cause: str) -> None:
    whose: dict[str, Any] = {"for_author": True} if review.is_for_author else {}
    log.record(
        Event.REVIEW_REQUESTED, about=review.about, commit=review.head_sha, base=review.base_ref, cause=cause, **whose
    )
    mark_due_if_gated(review.pull)


def start(row: PullRequest, pull: Pull, *, cause: str, after: float = 0, **values: Any) -> Review:
    """Creates a queued review of the pull request's head, to be drafted in `after` seconds."""
    review = _create(row, **target(row, pull), **values)
    _log_request(review, cause)
    schedule_step(review, after)
    return review


def retarget(review: Review, pull: Pull, *, after: float) -> None:
    """Points a review that has not begun at the new head, so that a burst of pushes gives one review."""
    _move(review, **target(review.pull, pull))
    schedule_step(review, after)
    _log_request(review, "new commit before it began")


def start_signing(earlier: Review, *, cause: str, review_id: uuid.UUID | None = None) -> Review:
    """Creates a follow-up that drafts nothing, with a copy of the diff. The caller opens its one round."""
    review = _create(
        earlier.pull,
        id=review_id or uuid.uuid4(),
        **target(earlier.pull, earlier.as_reviewed) | {"revision": earlier.revision},
        **{name: getattr(earlier, name) for name in (*_KEPT_FOR_SIGNING, *_UNREAD)},
        checks=earlier.checks or [],
        is_follow_up=True,
        is_after_merge=earlier.pull.state == "merged",
    )
    for file in earlier.files.iterator(chunk_size=20):
        file.pk, file.review = None, review
        file.save(force_insert=True)
    _log_request(review, cause)
    return review


def begin_drafting(review: Review, model: str, profile: str) -> None:
    """Counts a worker's start on the draft."""
    reader: dict[str, Any] = {"model": model, "model_profile": profile}
    _move(review, Status.DRAFTING, starts=review.starts + 1, **reader, note="Reading the change.")


def await_decision(review: Review, approval: Approval) -> None:
    """Leaves the review to people. Nothing is due until the approval settles."""
    idle: dict[str, Any] = {"is_delayed": False, "starts": 0, "model_tries": 0}
    _move(review, Status.WAITING, approval=approval, note="", ended_at=None, **idle)


def hand_over(review: Review, cause: str) -> None:
    """Makes an author's review the leads'. If it waits, the caller opens the round that asks them."""
    # Nobody asked for another opinion, so one that has yet to draft still takes over the earlier drafts.
    _move(review, is_for_author=False, is_automatic=True)
    log.record(Event.REVIEW_HANDED_OVER, about=review.about, commit=review.head_sha, cause=cause)
    mark_due_if_gated(review.pull)


def return_to_model(review: Review) -> None:
    """Sends a decided review back to drafting, with an answer or with drafts to write again."""
    make_due(review, status=Status.DRAFTING)


def ready_to_post(review: Review) -> None:
    """Hands a review whose last round is decided to the publisher."""
    _move(review, Status.POSTING)


def postpone_post(review: Review, seconds: float, note: str) -> None:
    """Sets the next attempt to post for later."""
    postpone(review, seconds, note, status=Status.POSTING)


def note_delay(review: Review, cause: str) -> None:
    """Says that it waits for a host that did not answer. The first delay of a post is logged."""
    if review.status == Status.POSTING and not review.is_delayed:
        log.record(Event.REVIEW_POST_DELAYED, outcome="failed", about=review.about, cause=store_text(cause))
    _move(review, note=f"{cause.rstrip('.')}. Trying again until the host answers.", starts=0, is_delayed=True)


def wait_for_model(review: Review, seconds: float, note: str, tries: int) -> None:
    """Sets the next call of a model that had a passing fault for later."""
    postpone(review, seconds, note, model_tries=tries, is_delayed=True)


def fall_back(review: Review, model: str, cause: str) -> None:
    """Hands the rest of the review to the fallback model."""
    make_due(review, uses_fallback=True, model_tries=0, starts=0, note=f"{model} is taking over.")
    log.record(Event.REVIEW_FELL_BACK, outcome="failed", about=review.about, model=model, cause=store_text(cause))


def go_on_without_model(review: Review, reason: str) -> None:
    """From here on the model is sent nothing. `reason` is a sentence for the lead.

    What the analysers found still goes to a lead. If they found nothing the review fails, since it is not clean.
    """
    reason = clean(reason)[:1000]
    _move(review, model_gap=reason, is_unread=True)
    log.record(Event.REVIEW_WITHOUT_MODEL, outcome="failed", about=review.about, cause=store_text(reason))


def begin_post(review: Review, frame: Mapping[str, object] | None = None) -> None:
    """Notes that the host may have the review from now on. Neither a push nor a withdrawal then ends it unasked."""
    _move(review, Status.POSTING, post_attempted=True, frame=frame, note="Sending it to the host.")


def _unchecked(review: Review) -> dict[str, Any]:
    return {"unchecked_files": review.unchecked_files} if review.unchecked_files else {}


def mark_posted(review: Review, posted: PostedReview, verdict: Verdict = Verdict.COMMENT, **facts: Any) -> None:
    where: dict[str, Any] = {"posted_id": posted.id, "posted_url": posted.url}
    if verdict != Verdict.COMMENT:
        facts |= {"verdict": verdict, "verdict_refused": store_text(why) if (why := posted.verdict_refused) else None}
        if not posted.verdict_refused:  # A host counts only an account's newest verdict.
            review.pull.reviews.exclude(host_verdict="").update(host_verdict="")
            where["host_verdict"] = verdict
            review.pull.has_had_verdict = True
            review.pull.save(update_fields=["has_had_verdict"])
    if posted.unplaced:
        facts["unplaced"] = len(posted.unplaced)
    note = posted.verdict_refused and f"The host took the words, but not the verdict. {posted.verdict_refused}"
    _move(review, Status.POSTED, **where, note=note, ended_at=timezone.now())
    log.record(
        Event.REVIEW_POSTED,
        about=review.about,
        host_review=posted.id,
        url=posted.url,
        commit=review.head_sha,
        marker=review.marker,
        **_unchecked(review),
        **facts,
    )


def end(review: Review, status: str, note: str, *, in_worker: bool = False) -> None:
    """Ends the review with nothing posted. A worker then deletes its checkpoints, unless this is that worker."""
    closing = Approval.Status.STALE if status == Status.STALE else Approval.Status.CANCELLED
    if review.approval and review.approval.is_open:
        close_pending(Approval.objects.filter(pk=review.approval.pk), closing, note)
    _move(review, status, note=note, ended_at=timezone.now())
    log.record(
        Event.REVIEW_ENDED, about=review.about, status=status, cause=note, commit=review.head_sha, **_unchecked(review)
    )
    if status == Status.EXPIRED or review.is_after_merge:
        lapses.mark_if_lapsed(review)
    if not in_worker:
        schedule_step(review)


def fail(review: Review, cause: str) -> None:
    """Locks the review and marks it failed, if it is under way. Its checkpoints and decisions stay, for a retry."""
    with locked_for_step(review) as review:
        if review.is_under_way:
            cause = clean(cause)[:2000]
            _move(review, Status.FAILED, error=cause, note="", ended_at=timezone.now())
            log.record(Event.REVIEW_FAILED, outcome="failed", about=review.about, cause=store_text(cause))


def retry(review: Review, *, post: bool) -> None:
    """Takes a failed review back to posting, or else to drafting with its first choice of model."""
    if not post:
        _move(review, model_gap="", is_unread=review.is_unread and not review.model_gap)
        _move(review, model_tries=0, uses_fallback=False)
    status = Status.POSTING if post else Status.DRAFTING
    make_due(review, status=status, error="", note="", has_lapsed=False, ended_at=None, is_delayed=False, starts=0)
    log.record(Event.REVIEW_RETRIED, about=review.about)


def cancel(review: Review, note: str) -> None:
    """Ends the review, unless a post was tried. Then only the host can say whether it is too late, so it is asked."""
    if not review.post_attempted:
        end(review, Status.CANCELLED, note)
        return
    log.record(Event.REVIEW_WITHDRAWN, about=review.about, cause=note, commit=review.head_sha)
    if review.is_under_way:
        _move(review, is_withdrawn=True)
    else:
        rivals = review.pull.reviews.filter(head_sha=review.head_sha, status__in=Review.UNDER_WAY)
        # As a follow-up it may stand beside a newer review of the same commit.
        beside = review.is_follow_up or rivals.exists()
        make_due(review, is_withdrawn=True, status=Status.POSTING, is_follow_up=beside, error="", ended_at=None)


def retry_if_current(review: Review) -> None:
    """Retries a failed review that the caller has locked, or raises Conflict."""
    if review.diff_purged:
        raise Conflict("Its diff is no longer stored. Ask for a fresh review.", code="purged")
    _require_still_current(review)
    retry(review, post=is_ready_to_post(review))


def _require_still_current(review: Review) -> None:
    """Refuses a failed review that a push has outdated, or whose findings another review has taken up."""
    rivals = (
        reviews_of_change(review.pull, review.head_sha, review.base_sha)
        .filter(is_follow_up=False)
        .exclude(pk=review.pk)
    )
    if review.is_follow_up:
        rivals = rivals.filter(created_at__gt=review.created_at)
    if rivals.filter(status__in=Review.UNDER_WAY).exists():
        raise Conflict("Another review of this commit is under way.", code="under_way")
    if verdict_of(rounds_of(review)) and _has_a_later_verdict(review):
        raise Conflict("A lead has given another verdict since, and this one must not replace it.", code="superseded")
    if review.post_attempted:  # The host may have it, and the publisher must be let through to ask.
        return
    if not (review.is_at_head or review.is_after_merge):
        raise Conflict("The pull request has moved on since this review.", code="stale")
    proposed = {state.original.pk for each in rounds_of(review) for state in each.states}
    if not proposed.isdisjoint(review.pull.drafts_taken_up):
        raise Conflict("Its findings have since been proposed again, or dismissed.", code="superseded")
    if rivals.filter(post_attempted=True, ended_at__gt=review.created_at).exists():
        raise Conflict("Another review of this commit has been posted since.", code="superseded")


def _has_a_later_verdict(review: Review) -> bool:
    return any(verdict_of(rounds_of(each)) for each in review.pull.reviews.filter(created_at__gt=review.created_at))
