"""Critical and major drafts that nobody decided. They follow their code into each later review until someone does."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from agent.analysers.ci import SOURCE as CI_SOURCE
from agent.contract import Finding
from agent.findings.carrying import Finder
from agent.findings.repeats import History as Repeats
from agent.findings.repeats import Point
from reviews.approvals.opening import Draft
from reviews.approvals.state import ProposalState
from reviews.pulls.drafts import comment_draft, finding_of
from reviews.pulls.history import SERIOUS, History, is_serious
from reviews.pulls.models import PullRequest, Review, files_of


def mark_if_lapsed(review: Review, history: History | None = None) -> None:
    """Puts an ended review under Needs attention, if serious findings of it never reached the author."""
    if _holds_serious(review, history or History(review.pull)):
        review.change(has_lapsed=True)


def _holds_serious(review: Review, history: History) -> bool:
    gone = history.pull.drafts_without_code
    return any(is_serious(each) and each.original.pk not in gone for each in history.unposted(review))


def mark_merged_past(pull: PullRequest) -> None:
    history = History(pull)
    for review in history.reviews:
        if not review.is_under_way:
            mark_if_lapsed(review, history)


def as_signed(state: ProposalState) -> Finding:
    return replace(finding_of(state.proposal), body=(state.final or state.proposal.draft).body)


def again(review: Review, state: ProposalState, finding: Finding) -> Draft:
    return replace(comment_draft(review, finding), source=state.proposal.source, may_be_automatic=False)


def take_up(review: Review, proposed: Sequence[Finding] = ()) -> list[Draft]:
    """The drafts that a locked review must add to those that it has `proposed`, whatever its limit on findings."""
    history = History(review.pull)
    # A failed review of this revision can still be retried, so a mere follow-up leaves its drafts with it.
    kept = [each for each in history.current if each.status == Review.Status.FAILED and review.is_follow_up]
    undecided = [state for holder, state in history.undecided if holder != review and holder not in kept]
    if not undecided:
        return []
    finder, repeats = _looking_in(review)
    points = [Point(each) for each in proposed if each.severity in SERIOUS]
    drafts: list[Draft] = []
    taken: list[ProposalState] = []
    gone: list[ProposalState] = []
    for state in undecided:
        finding = _as_it_now_is(state, review, finder)
        (taken if finding else gone).append(state)
        if finding and not any(repeats.repeats(each, Point(finding)) for each in points):
            points.append(Point(finding))
            drafts.append(again(review, state, finding))
    review.pull.drafts_without_code = [each.original.pk for each in gone]
    set_aside(history, taken)
    return drafts


def excuse_without_code(review: Review) -> bool:
    """Notes the owed drafts of other revisions whose code this locked review's diff lacks. Returns whether any does.

    A pull request can come to owe them after its own review has been drafted, as when a forerunner gets a finding.
    """
    history, known = History(review.pull), review.pull.drafts_without_code
    others = [each for holder, each in history.undecided if holder not in history.current]
    if not (owed := [each for each in others if each.original.pk not in known]):
        return False
    finder, _ = _looking_in(review)
    if gone := [each.original.pk for each in owed if not _as_it_now_is(each, review, finder)]:
        review.pull.drafts_without_code = [*known, *gone]
        set_aside(history, [])
    return bool(gone)


def _as_it_now_is(state: ProposalState, review: Review, finder: Finder) -> Finding | None:
    is_about_past_ci = state.proposal.source == CI_SOURCE and review.ci != "failed"
    return None if is_about_past_ci else finder.find(as_signed(state))


def _looking_in(review: Review) -> tuple[Finder, Repeats]:
    files = [file.parsed() for file in files_of(review.pk)]
    # A follow-up has no files either if the review before it never fetched them.
    is_empty = review.pull.revisions.filter(number=review.revision, change__isnull=False, paths=[], unlisted_files=0)
    is_whole = not review.unlisted_files and (bool(files) or is_empty.exists())
    return Finder(files, is_whole=is_whole), Repeats({file.path: file for file in files}, ())


def with_twins(review: Review, history: History) -> list[ProposalState]:
    """Its unposted comments, and the same findings in other lapsed reviews, as version 0.2 could leave them."""
    own = [] if review.is_under_way else history.unposted(review)
    others = [state for holder, state in history.undecided if holder.has_lapsed and holder != review]
    if not (own and others):
        return own
    (finder, repeats), points = _looking_in(review), [Point(finding_of(each.proposal)) for each in own]
    found = ((each, finder.find(finding_of(each.proposal))) for each in others)
    return own + [each for each, it in found if it and any(repeats.repeats(point, Point(it)) for point in points)]


def set_aside(history: History, states: Iterable[ProposalState]) -> None:
    """Notes that these drafts have been proposed again or dismissed, with the pull request locked."""
    pull = history.pull
    pull.drafts_taken_up = list(dict.fromkeys([*pull.drafts_taken_up, *(each.original.pk for each in states)]))
    pull.save(update_fields=["drafts_taken_up", "drafts_without_code"])
    for review in pull.reviews.filter(has_lapsed=True):
        if not _holds_serious(review, history):
            review.change(has_lapsed=False)
