"""What an owner can ask for: a review, a hand-over, a withdrawal, a retry. A draft's author can ask for a review."""

from datetime import datetime, timedelta
from uuid import UUID

from django.utils import timezone

from reviews.audit import log
from reviews.errors import Conflict, Invalid
from reviews.hosts.protocol import Pull
from reviews.pulls import contributors, lifecycle, pull_requests
from reviews.pulls.access import owned_review, refuse_contributor
from reviews.pulls.history import COMPLETE, History, author_has_reviews
from reviews.pulls.lifecycle import retry_if_current
from reviews.pulls.models import PullRequest, Review, reviews_of_change
from reviews.pulls.pull_requests import ref_for
from reviews.repositories.access import host_errors_as_refusals
from reviews.repositories.models import Repository
from reviews.reviewing import handing_over, observing
from reviews.teams.access import require_owner
from reviews.teams.models import User

Status = Review.Status
AUTHORS_TRIES_AN_HOUR = 3  # On one revision. Only a review that failed is run again, but a viewer can ask for that.


def require_may_request(actor: User | None, repository: Repository, to: str = "ask for a review") -> None:
    if actor and not actor.is_admin:
        require_owner(actor, repository.team, to)


def may_be_an_author(user: User, repository: Repository) -> bool:
    return repository.capabilities.pull_requests and contributors.is_linked(user, repository)


def require_may_ask(actor: User | None, repository: Repository) -> None:
    """Refuses those who could ask for a review of none of its pull requests, not even a draft of their own."""
    if actor and not may_be_an_author(actor, repository):
        require_may_request(actor, repository)


def request_review(
    *, actor: User | None, repository: Repository, number: int | None = None, base: str = "", head: str = ""
) -> Review:
    """Gives the review of the head commit that is under way, or else starts one. No actor means a command."""
    require_may_ask(actor, repository)
    if not repository.is_active:
        raise Conflict(f"{repository} is switched off.", code="inactive")
    with host_errors_as_refusals():
        pull, seen_at = pull_requests.ask_host(repository, ref_for(repository, number, base.strip(), head.strip()))
    if not pull.head_sha:  # A local branch that does not exist. The title says which.
        raise Invalid(pull.title)
    by_author = actor is not None and contributors.has_opened(actor, repository, pull)
    if actor and may_be_an_author(actor, repository) and not (by_author and pull.draft):
        require_may_request(actor, repository, "ask for this review, since it is not of your own draft")
    return start_review(repository, pull, seen_at, cause="asked for", by_author=by_author)


def start_review(repository: Repository, pull: Pull, seen_at: datetime, *, cause: str, by_author: bool) -> Review:
    """Gives the review of this head that is under way, or else starts one. The caller has checked who asks."""
    with log.atomic():
        row = observing.observe(repository, pull, seen_at, automatic=False)
        if pull.state == "open":
            for_author = by_author and row.is_draft
            if row.is_draft and (had := _authors_review(row) if for_author else _hand_over(row, cause)):
                return had
            under_way = reviews_of_change(row, pull.head_sha, pull.base_sha).filter(status__in=Review.UNDER_WAY)
            review = under_way.filter(is_carried=False).order_by("created_at").first()
            # Another opinion would drop them, whereas an automatic review takes them over.
            keeps_drafts = by_author and not for_author and _has_drafts_left(row)
            if review and review.status == Status.QUEUED and review.is_automatic and not for_author:
                lifecycle.make_due(review, is_automatic=keeps_drafts)
            kind = {"is_for_author": for_author, "is_automatic": keeps_drafts}
            return review or lifecycle.start(row, pull, cause=cause, **kind)
    raise observing.nothing_to_review(row, pull)


def _has_drafts_left(row: PullRequest) -> bool:
    """Whether the last review to get as far as its drafts has some that nobody has rejected or posted."""
    history = History(row)
    readings = (each for each in reversed(history.reviews) if not each.is_follow_up)
    last = next((each for each in readings if each.status in COMPLETE or any(history.comments(each))), None)
    return bool(last and history.unposted(last))


def _authors_review(row: PullRequest) -> Review | None:
    """The review that the author has of this revision already. None if they are to get a new one."""
    theirs = handing_over.authors_current(reviews := list(row.reviews.select_related("approval")))
    if not (theirs and author_has_reviews(reviews)):
        return None
    if not handing_over.are_spent(theirs):
        return theirs[-1]
    since = timezone.now() - timedelta(hours=1)
    if sum(each.created_at > since and not each.is_follow_up for each in theirs) >= AUTHORS_TRIES_AN_HOUR:
        problem = f"This commit has had {AUTHORS_TRIES_AN_HOUR} reviews for its author within an hour. Ask again later."
        raise Conflict(problem, code="too_often")
    handing_over.make_way(theirs)
    return None


def _hand_over(row: PullRequest, cause: str) -> Review | None:
    reviews = list(row.reviews.select_related("approval"))
    return handing_over.hand_over(reviews, cause) if author_has_reviews(reviews) else None


def hand_over_review(*, actor: User, review_id: UUID | str) -> Review:
    """Has the leads decide an author's review now. Returns the review that they get, which may be a new one."""
    with owned_review(actor, review_id, "have a review handed over") as review:
        pull = review.pull
        if not (review.is_for_author and author_has_reviews(pull.reviews.all())):
            raise Conflict("The leads have been asked already.", code="not_with_author")
        if not review.is_at_head:
            raise Conflict("The pull request has moved on since this review.", code="stale")
        if handed := _hand_over(pull, cause := "a lead chose to decide it"):
            return handed
        if not pull.repository.is_active:
            raise Conflict(f"{pull.repository} is switched off.", code="inactive")
        return lifecycle.start(pull, review.as_reviewed, cause=cause, is_automatic=True)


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
        if review.is_for_author and not review.pull.is_draft:
            lifecycle.hand_over(review, "retried by a lead")
    return review


def _ask_model_again(actor: User, review: Review) -> Review:
    refuse_contributor(actor, review)
    if not review.is_at_head:
        raise Conflict("The pull request has moved on since this review.", code="stale")
    lifecycle.end(review, Status.STALE, f"{actor} asked the model again.")
    cause = "the model was asked again"
    return lifecycle.start(review.pull, review.as_reviewed, cause=cause, is_deep_by_request=review.is_deep_by_request)
