"""What an owner can ask for: a review, a withdrawal, a retry."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from uuid import UUID

from reviews.audit import log
from reviews.errors import Conflict, Forbidden, Invalid, Unavailable
from reviews.hosts.protocol import HostError, HostUnavailable, Pull, PullRef
from reviews.pulls import lifecycle
from reviews.pulls.access import get_review
from reviews.pulls.contributors import why_barred
from reviews.pulls.intake import observing
from reviews.pulls.locking import locked
from reviews.pulls.models import Repository, Review
from reviews.pulls.rounds import is_ready_to_post, rounds_of
from reviews.pulls.signing.verdicts import verdict_of
from reviews.teams.access import require_owner
from reviews.teams.models import User

Status = Review.Status


@contextmanager
def host_errors_as_refusals() -> Iterator[None]:
    try:
        yield
    except HostUnavailable as error:
        raise Unavailable(str(error)) from error
    except HostError as error:
        raise Invalid(str(error)) from error


def ref_for(repository: Repository, number: int | None, base: str, head: str) -> PullRef:
    if repository.capabilities.pull_requests:
        if number is None or base or head:
            raise Invalid(f"{repository} is on a code host: give a pull request's number, not branches.")
        return PullRef(number)
    if base and head and number is None:
        return PullRef(0, base.removeprefix("refs/heads/"), head.removeprefix("refs/heads/"))
    if number is not None and not base and not head and (known := repository.pulls.filter(number=number).first()):
        return known.ref
    raise Invalid(f"{repository} is a local repository: give a base and a head branch.")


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
        pull, seen_at = observing.ask_host(repository, ref_for(repository, number, base.strip(), head.strip()))
    if not pull.head_sha:  # A local branch that does not exist. The title says which.
        raise Invalid(pull.title)
    return start_review(repository, pull, seen_at, cause="asked for")


def start_review(repository: Repository, pull: Pull, seen_at: datetime, *, cause: str) -> Review:
    """Gives the review of this head that is under way, or else starts one. The caller has checked who asks."""
    with log.atomic():
        row = observing.observe(repository, pull, seen_at, automatic=False)
        if pull.state == "open":
            under_way = row.reviews_of(pull.head_sha, pull.base_sha).filter(status__in=Review.UNDER_WAY)
            review = under_way.filter(is_carried=False).order_by("created_at").first()
            if review and review.status == Status.QUEUED and review.is_automatic:
                lifecycle.make_due(review, is_automatic=False)
            return review or lifecycle.start(row, pull, cause=cause)
    if not repository.capabilities.pull_requests:
        raise Conflict(f"{pull.ref.head_ref} has nothing to review against {pull.ref.base_ref}.", code="closed")
    raise Conflict(f"{row} is {pull.state}, so there is nothing to review.", code="closed")


@contextmanager
def owned_review(actor: User, review_id: UUID | str, to: str) -> Iterator[Review]:
    with locked(get_review(actor, review_id)) as review:
        require_owner(actor, review.repository.team, to)
        yield review


def refuse_contributor(actor: User, review: Review) -> None:
    if refusal := why_barred(review.pull, actor):
        raise Forbidden(refusal)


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


def retry_if_current(review: Review) -> None:
    """Retries a failed review that the caller has locked, or raises Conflict."""
    if review.diff_purged:
        raise Conflict("Its diff is no longer stored. Ask for a fresh review.", code="purged")
    _require_still_current(review)
    lifecycle.retry(review, post=is_ready_to_post(review))


def _ask_model_again(actor: User, review: Review) -> Review:
    refuse_contributor(actor, review)
    if not review.is_at_head:
        raise Conflict("The pull request has moved on since this review.", code="stale")
    lifecycle.end(review, Status.STALE, f"{actor} asked the model again.")
    return lifecycle.start(review.pull, review.as_reviewed, cause="the model was asked again")


def _require_still_current(review: Review) -> None:
    """Refuses a failed review that a push has outdated, or whose findings another review has taken up."""
    rivals = review.pull.reviews_of(review.head_sha, review.base_sha).filter(is_follow_up=False).exclude(pk=review.pk)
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
