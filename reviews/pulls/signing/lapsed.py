"""What a lead can do about serious findings that lapsed: propose them again, or dismiss them on record."""

from dataclasses import replace
from uuid import UUID

from reviews.approvals.choices import reason_for_the_record
from reviews.approvals.opening import Draft
from reviews.approvals.state import ProposalState
from reviews.audit import log
from reviews.audit.events import Event
from reviews.audit.texts import store_text
from reviews.errors import Conflict, Forbidden
from reviews.pulls import lifecycle
from reviews.pulls.actions import owned_review
from reviews.pulls.drafting.findings import comment_draft, finding_of
from reviews.pulls.drafting.pausing import open_signing_round
from reviews.pulls.lapses import clear_covered, comments_to_reopen
from reviews.pulls.models import Review
from reviews.teams.models import User


def can_reopen(review: Review) -> bool:
    return review.has_lapsed and not review.diff_purged and (review.is_at_head or review.pull.state == "merged")


def reopen_lapsed(*, actor: User, review_id: UUID | str) -> Review:
    """Proposes the review's unposted comments again, in a follow-up that can be posted even after the merge."""
    with owned_review(actor, review_id, "reopen lapsed findings") as review:
        _require_lapsed(actor, review)
        if review.diff_purged:
            raise Conflict("Its diff is no longer stored, so its findings can only be dismissed.", code="purged")
        if not can_reopen(review):
            raise Conflict("The pull request has moved on since this review.", code="stale")
        if review.is_at_head and review.pull.reviews.filter(status__in=Review.UNDER_WAY).exists():
            raise Conflict("Another review of this commit is under way.", code="under_way")
        drafts = [_again(review, each) for each in comments_to_reopen(review)]
        if not drafts:
            raise Conflict("These findings have been proposed again already.", code="not_lapsed")
        review.change(has_lapsed=False)
        follow_up = lifecycle.start_signing(review, cause="lapsed findings reopened")
        open_signing_round(follow_up, drafts)
        clear_covered(review.pull)
    return follow_up


def _again(review: Review, state: ProposalState) -> Draft:
    finding = replace(finding_of(state.proposal), body=(state.final or state.proposal.draft).body)
    return replace(comment_draft(review, finding), source=state.proposal.source, may_be_automatic=False)


def dismiss_lapsed(*, actor: User, review_id: UUID | str, reason: str) -> Review:
    with owned_review(actor, review_id, "dismiss lapsed findings") as review:
        _require_lapsed(actor, review)
        reason = reason_for_the_record(reason)
        review.change(has_lapsed=False)
        clear_covered(review.pull, dismissed=review)
        log.record(Event.LAPSE_DISMISSED, about=review.about, commit=review.head_sha, reason=store_text(reason))
    return review


def _require_lapsed(actor: User, review: Review) -> None:
    if review.bars(actor):
        raise Forbidden("You are the author of this pull request, so someone else must act on its findings.")
    if not review.has_lapsed:
        raise Conflict("This review has no lapsed findings, or someone has acted on them.", code="not_lapsed")
