"""Finds the critical and major findings that expired or were merged past, and so never reached the author."""

from collections.abc import Iterable, Sequence

from agent.findings.repeats import History, Point
from reviews.approvals.models import Kind
from reviews.approvals.state import ProposalState
from reviews.pulls.drafting.findings import finding_of
from reviews.pulls.models import PullRequest, Review, files_called
from reviews.pulls.rounds import rounds_of

Status = Review.Status
SERIOUS = ("critical", "major")
COMPLETE = (Status.POSTED, Status.CLEAN, Status.REJECTED)
CUT_SHORT = (Status.EXPIRED, Status.STALE, Status.CANCELLED)


def unposted_comments(review: Review) -> list[ProposalState]:
    """The comments of an ended review that nobody rejected and that the host never got."""
    if review.status in COMPLETE or (review.status == Status.FAILED and review.post_attempted):
        return []
    return [each for each in _comments_of(review) if each.is_open or each.is_signed]


def _comments_of(review: Review) -> list[ProposalState]:
    return [state for each in rounds_of(review) for state in each.states if state.proposal.kind == Kind.COMMENT]


def _has_serious(comments: Iterable[ProposalState]) -> bool:
    return any(each.proposal.details.get("severity") in SERIOUS for each in comments)


def comments_to_reopen(review: Review) -> list[ProposalState]:
    """Its unposted comments, but for those that a follow-up has taken up since. Two reviews can hold one finding."""
    follow_ups = review.pull.reviews.filter(is_follow_up=True, created_at__gt=review.created_at)
    return _not_in(follow_ups.exclude(status__in=CUT_SHORT), unposted_comments(review))


def _not_in(others: Iterable[Review], comments: Sequence[ProposalState]) -> list[ProposalState]:
    """The comments that none of the other reviews makes too. Each of theirs stands for one of these at most."""
    left = [(each, Point(finding_of(each.proposal))) for each in comments]
    for other in others:
        theirs = [Point(finding_of(each.proposal)) for each in _comments_of(other)]
        paths = {each.finding.path for each in [*theirs, *(point for _, point in left)] if each.finding.path}
        history = History({file.path: file.parsed() for file in files_called(other.pk, list(paths))}, [])
        for point in theirs:
            if same := [pair for pair in left if history.repeats(point, pair[1])]:
                left.remove(max(same, key=lambda pair: point.likeness(pair[1])))
    return [each for each, _ in left]


def mark_if_lapsed(review: Review) -> None:
    if _has_serious(unposted_comments(review)):
        review.change(has_lapsed=True)
        clear_covered(review.pull)


def clear_covered(pull: PullRequest, dismissed: Review | None = None) -> None:
    """Takes the mark off each review whose serious findings a later one answers for, or were just dismissed."""
    holders = [dismissed] if dismissed else []
    for review in pull.reviews.filter(has_lapsed=True).order_by("-created_at"):
        if _has_serious(_not_in(holders, comments_to_reopen(review))):
            holders.append(review)
        else:
            review.change(has_lapsed=False)


def mark_merged_past(pull: PullRequest) -> None:
    """Marks the reviews that the merge cut short, back to the last one that got as far as its findings."""
    for review in pull.reviews.order_by("-created_at"):
        if review.status != Status.EXPIRED and not review.is_under_way:  # An expiry was marked when it happened.
            mark_if_lapsed(review)
        if not review.is_follow_up and (review.approval_id or review.status in COMPLETE):
            return


def clear_earlier(review: Review) -> None:
    """A lead has signed a later review of the pull request, so its earlier findings no longer need attention."""
    if review.is_after_merge:  # It read nothing, and holds only the findings that were reopened.
        return
    review.pull.reviews.filter(has_lapsed=True, created_at__lt=review.created_at).update(has_lapsed=False)
