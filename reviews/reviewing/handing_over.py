"""A draft's review stays with the author who asked for it, and then goes to the leads as if it were new."""

from collections.abc import Sequence

from reviews.approvals.opening import take_back
from reviews.pulls import lifecycle
from reviews.pulls.models import Review
from reviews.reviewing import pausing

Status = Review.Status


def is_spent(review: Review) -> bool:
    """Whether an author's review is worth less than a new one, which takes over its drafts and what it had read."""
    has_outcome = review.is_under_way or review.status == Status.CLEAN
    lacks_model = bool(review.model_gap) and review.repository.is_active
    return not has_outcome or lacks_model or review.diff_purged


def are_spent(theirs: Sequence[Review]) -> bool:
    """Whether the newest is, or the newest that was to read the change: a follow-up cannot stand in for that."""
    readings = [each for each in theirs if each.is_carried or not each.is_follow_up]
    return any(map(is_spent, [*theirs[-1:], *readings[-1:]]))


def authors_current(reviews: Sequence[Review]) -> list[Review]:
    """Those of the current revision that are with the author, oldest first."""
    theirs = (each for each in reviews if each.is_for_author and each.is_of_current_revision)
    return sorted(theirs, key=lambda each: each.created_at)


def hand_over(reviews: Sequence[Review], cause: str) -> Review | None:
    """Gives the leads what the author has, and returns the review that is theirs now. With None, the caller starts one.

    `reviews` are all of one open pull request, which is locked.
    """
    theirs = authors_current(reviews)
    if are_spent(theirs):
        make_way(theirs)
        theirs = []
    kept = [each for each in theirs if not is_spent(each)]
    for review in kept:
        give_to_leads(review, cause)
    # A lead may have retried an earlier review of their own.
    under_way = [each for each in reviews if each.is_under_way and each.is_of_current_revision]
    if found := [each for each in under_way if each in kept or not each.is_follow_up]:
        return found[0]
    reading = next((each for each in reversed(kept) if not each.is_follow_up), None)
    if reading and pausing.needs_asking(reading):
        pausing.ask_for_verdict(reading)
    return reading or next(reversed(kept), None)


def give_to_leads(review: Review, cause: str) -> None:
    lifecycle.hand_over(review, cause)
    if review.status == Status.WAITING and review.approval:
        pausing.open_round(review, *take_back(review.approval))


def make_way(reviews: Sequence[Review]) -> None:
    for review in reviews:
        if review.is_under_way:
            lifecycle.end(review, Status.STALE, "A new review takes its place.")
