"""What a lead can do about serious findings that lapsed: propose them again, or dismiss them on record."""

from uuid import UUID

from reviews.approvals.choices import reason_for_the_record
from reviews.audit import log
from reviews.audit.events import Event
from reviews.audit.texts import store_text
from reviews.errors import Conflict
from reviews.pulls import lapses, lifecycle
from reviews.pulls.actions import owned_review, refuse_contributor
from reviews.pulls.drafting.pausing import open_signing_round
from reviews.pulls.gate.due import mark_due_if_gated
from reviews.pulls.history import History
from reviews.pulls.models import Review
from reviews.teams.models import User


def can_reopen(review: Review) -> bool:
    """Whether its diff can take the findings that have lapsed, or that the gate is owed."""
    return review.has_diff and (review.is_at_head or (review.has_lapsed and review.pull.state == "merged"))


def reopen_lapsed(*, actor: User, review_id: UUID | str) -> Review:
    """Proposes the review's unposted comments again, in a follow-up that can be posted even after the merge."""
    with owned_review(actor, review_id, "reopen lapsed findings") as review:
        history = _require_lapsed(actor, review)
        if not review.has_diff:
            raise Conflict("Its diff is not stored, so its findings can only be dismissed.", code="purged")
        if not can_reopen(review):
            raise Conflict("The pull request has moved on since this review.", code="stale")
        if review.is_at_head and review.pull.reviews.filter(status__in=Review.UNDER_WAY).exists():
            raise Conflict("Another review of this commit is under way.", code="under_way")
        own = history.unposted(review)
        findings = [lapses.as_signed(each) for each in own]
        lapses.set_aside(history, lapses.with_twins(review, history))
        drafts = [lapses.again(review, *pair) for pair in zip(own, findings, strict=True)]
        drafts += lapses.take_up(review, findings) if review.is_at_head else []
        mark_due_if_gated(review.pull)
        if not drafts:  # Their code is gone.
            return review
        follow_up = lifecycle.start_signing(review, cause="lapsed findings reopened")
        open_signing_round(follow_up, drafts)
    return follow_up


def dismiss_lapsed(*, actor: User, review_id: UUID | str, reason: str) -> Review:
    with owned_review(actor, review_id, "dismiss lapsed findings") as review:
        history = _require_lapsed(actor, review)
        reason = reason_for_the_record(reason)
        dismissed = [*lapses.with_twins(review, history), *(history.owed if review.is_at_head else ())]
        lapses.set_aside(history, dismissed)
        review.has_lapsed = False
        log.record(
            Event.LAPSE_DISMISSED,
            about=review.about,
            commit=review.head_sha,
            reason=store_text(reason),
            proposals=list(dict.fromkeys(each.original.pk for each in dismissed)),
        )
        mark_due_if_gated(review.pull)
    return review


def _require_lapsed(actor: User, review: Review) -> History:
    refuse_contributor(actor, review)
    history = History(review.pull)
    if not (review.has_lapsed or (review.is_at_head and history.owed)):
        raise Conflict("This review has no lapsed findings, or someone has acted on them.", code="not_lapsed")
    return history
