"""What an owner can ask for: a review, a withdrawal, a retry."""

from datetime import datetime
from uuid import UUID

from reviews.audit import log
from reviews.errors import Conflict, Invalid
from reviews.hosts.protocol import Pull
from reviews.pulls import lifecycle, pull_requests
from reviews.pulls.access import owned_review, refuse_contributor
from reviews.pulls.lifecycle import retry_if_current
from reviews.pulls.models import Review, reviews_of_change
from reviews.pulls.pull_requests import ref_for
from reviews.repositories.access import host_errors_as_refusals
from reviews.repositories.models import Repository
from reviews.reviewing import observing
from reviews.teams.access import require_owner
from reviews.teams.models import User

Status = Review.Status


def require_may_request(actor: User | None, repository: Repository) -> None:
    if actor and not actor.is_admin:
        require_owner(actor, repository.team, "ask for a review")


def request_review(
    *, actor: User | None, repository: Repository, number: int | None = None, base: str = "", head: str = ""
) -> Review:
    """Gives the review of the head commit that is under way, or else starts one. No actor means a command."""
    require_may_request(actor, repository)
    if not repository.is_active:
        raise Conflict(f"{repository} is switched off.", code="inactive")
    with host_errors_as_refusals():
        pull, seen_at = pull_requests.ask_host(repository, ref_for(repository, number, base.strip(), head.strip()))
    if not pull.head_sha:  # A local branch that does not exist. The title says which.
        raise Invalid(pull.title)
    return start_review(repository, pull, seen_at, cause="asked for")


def start_review(repository: Repository, pull: Pull, seen_at: datetime, *, cause: str) -> Review:
    """Gives the review of this head that is under way, or else starts one. The caller has checked who asks."""
    with log.atomic():
        row = observing.observe(repository, pull, seen_at, automatic=False)
        if pull.state == "open":
            under_way = reviews_of_change(row, pull.head_sha, pull.base_sha).filter(status__in=Review.UNDER_WAY)
            review = under_way.filter(is_carried=False).order_by("created_at").first()
            if review and review.status == Status.QUEUED and review.is_automatic:
                lifecycle.make_due(review, is_automatic=False)
            return review or lifecycle.start(row, pull, cause=cause)
    if not repository.capabilities.pull_requests:
        raise Conflict(f"{pull.ref.head_ref} has nothing to review against {pull.ref.base_ref}.", code="closed")
    raise Conflict(f"{row} is {pull.state}, so there is nothing to review.", code="closed")


def withdraw_review(*, actor: User, review_id: UUID | str) -> Review:
    with owned_review(actor, review_id, "withdraw a review") as review:
        refuse_contributor(actor, review)
        if not review.is_under_way and review.status != Status.FAILED:
            raise Conflict(f"This review has already ended ({review.status_label}).", code="ended")
        lifecycle.cancel(review, f"Withdrawn by {actor}.")
    return review


def retry_review(*, actor: User, review_id: UUID | str) -> Review:
    """Carries a failed review on from where it stopped. Decisions already taken stand.

    One that waits with what was found without the model gives way to a new review, which is returned.
    """
    with owned_review(actor, review_id, "retry a review") as review:
        if review.awaits_lead_without_model:
            return _ask_model_again(actor, review)
        if review.status != Status.FAILED:
            raise Conflict(
                f"Only a failed review can be retried; this one is {review.status_label}.", code="not_failed"
            )
        retry_if_current(review)
    return review


def _ask_model_again(actor: User, review: Review) -> Review:
    refuse_contributor(actor, review)
    if not review.is_at_head:
        raise Conflict("The pull request has moved on since this review.", code="stale")
    lifecycle.end(review, Status.STALE, f"{actor} asked the model again.")
    cause = "the model was asked again"
    return lifecycle.start(review.pull, review.as_reviewed, cause=cause, is_deep_by_request=review.is_deep_by_request)
