"""What is left to mend on a pull request, and how far its review can be relied on. Nothing here writes."""

from collections.abc import Iterator, Sequence
from typing import Any

from agent.contract import NO_ROOM, PASSES, Finding
from reviews.approvals.models import Proposal
from reviews.approvals.state import ProposalState
from reviews.errors import NotFound
from reviews.hosts.protocol import HostError, Pull, PullRef
from reviews.pulls.contributors import may_see_quotes
from reviews.pulls.drafts import citations_in, still_held
from reviews.pulls.history import COMPLETE, History
from reviews.pulls.lapses import as_signed
from reviews.pulls.models import PullRequest, Review
from reviews.pulls.pull_requests import ask_host
from reviews.pulls.rounds import signed_comments
from reviews.repositories.models import Repository
from reviews.teams.models import User
from reviews.text import counted, listed
from reviews.threads.models import PostedFinding
from reviews.threads.tracking import as_finding, findings_of

Status = Review.Status
DRAFTING = (Status.QUEUED, Status.DRAFTING)


def outstanding(reader: User | None, repository: Repository, number: int, *, check_head: bool) -> dict[str, Any]:
    """The answer of `countersign findings`, as JSON. No reader means a command, which sees everything.

    With `check_head` the host is asked for the head commit, since a push can take a poll to reach the portal.
    """
    on_host, doubts = _ask(repository, number) if check_head else (None, [])
    pull = repository.pulls.filter(number=number, landed_as="").first()
    answer = {"repository": repository.name, "number": number}
    if pull is None:
        if on_host is None:
            raise NotFound(f"Countersign knows of no pull request {repository}#{number}.")
        state = {"head_sha": on_host.head_sha, "is_under_way": on_host.state == "open", "review": None}
        return answer | state | {"warnings": [_unreviewed(repository, number)], "findings": []}

    history, reviews = History(pull), list(pull.reviews.order_by("created_at"))
    now_open = on_host if on_host and on_host.state == "open" else None
    has_moved = now_open is not None and not pull.is_at(now_open)
    is_behind = has_moved or (now_open is not None and (pull.state, pull.is_draft) != ("open", now_open.draft))
    head = now_open.head_sha if now_open else pull.head_sha
    review = _telling(reviews)
    with_code = reader is None or may_see_quotes(pull, reader)
    found = [_draft(holder, state, with_code) for holder, state in _drafts(history, reviews)]
    found += [_posted(each, with_code) for each in _open_findings(pull)]
    is_current = review is not None and review.is_of_current_revision and not has_moved
    warnings = list(_warnings(review, history, head, is_current)) if review else [_unreviewed(repository, number)]
    if is_current and any(each["commit"] != head for each in found):
        warnings.append("Some findings are of an older commit, so their lines may have moved.")
    if is_behind:
        warnings.append("Countersign has yet to hear of the latest change to the pull request.")
    return answer | {
        "head_sha": head,
        "is_under_way": is_behind or (review is not None and review.status in DRAFTING),
        "review": review and _described(review, is_current),
        "warnings": warnings + doubts,
        "findings": sorted(found, key=lambda each: (each["path"] or "", each["line"] or 0)),
    }


def _unreviewed(repository: Repository, number: int) -> str:
    return f"There is no review of {repository}#{number}, so nothing has been checked."


def _ask(repository: Repository, number: int) -> tuple[Pull | None, list[str]]:
    if not (repository.capabilities.pull_requests and repository.is_active):
        return None, []
    try:
        return ask_host(repository, PullRef(number))[0], []
    except HostError as error:
        return None, [f"The host could not be asked for the newest commit. {error}"]


def _is_reading(review: Review) -> bool:
    return review.is_carried or not review.is_follow_up


def _telling(reviews: Sequence[Review]) -> Review | None:
    """The newest that read the change, unless a follow-up to it is unfinished."""
    unfinished = (*DRAFTING, Status.FAILED)
    return next((each for each in reversed(reviews) if _is_reading(each) or each.status in unfinished), None)


def _drafts(history: History, reviews: Sequence[Review]) -> Iterator[tuple[Review, ProposalState]]:
    """Those of the last review that got as far as its drafts, of its follow-ups, and the serious ones that are owed."""

    def has_drafted(review: Review) -> bool:
        return review.status in COMPLETE or any(not each.is_question for each in history.rounds(review))

    last = max((at for at, each in enumerate(reviews) if _is_reading(each) and has_drafted(each)), default=0)
    holders = [each for at, each in enumerate(reviews) if at >= last or each.is_under_way]
    for review in holders:
        may_be_posted = review.post_attempted and review.status in (Status.POSTING, Status.FAILED)
        states = signed_comments(history.rounds(review)) if may_be_posted else history.unposted(review)
        yield from ((review, each) for each in states if each.is_open or each.is_signed)
    gone = history.pull.drafts_without_code
    for review, state in history.undecided:
        if review not in holders and state.original.pk not in gone and not state.sent_back:
            yield review, state


def _open_findings(pull: PullRequest) -> Sequence[PostedFinding]:
    unsettled = findings_of(pull.pk).filter(state__in=PostedFinding.UNSETTLED)
    return list(unsettled.select_related("proposal__citations", "followed_to"))


def _draft(review: Review, state: ProposalState, with_code: bool) -> dict[str, Any]:
    return _item(as_signed(state), state.proposal, "signed" if state.is_signed else "unsigned", review, with_code)


def _posted(posted: PostedFinding, with_code: bool) -> dict[str, Any]:
    return _item(as_finding(posted), posted.proposal, posted.state, posted.followed_to, with_code)


def _item(finding: Finding, proposal: Proposal, state: str, review: Review, with_code: bool) -> dict[str, Any]:
    same = ("path", "line", "start_line", "side", "severity", "category", "source", "body", "why")
    cited = citations_in(None if proposal.citations and proposal.citations.erased else finding, with_code=with_code)
    return {"state": state, "commit": review.head_sha, **{name: getattr(finding, name) for name in same}, **cited}


def _described(review: Review, is_current: bool) -> dict[str, Any]:
    same = ("status", "head_sha", "is_for_author", "note", "error", "url")
    return {"id": str(review.pk), "is_current": is_current, **{name: getattr(review, name) for name in same}}


def _warnings(review: Review, history: History, head: str, is_current: bool) -> Iterator[str]:
    """Why a short list may not mean that little is wrong."""
    if not is_current:
        older = f"an older commit, {review.head_sha[:8]}, and the head is {head[:8]}"
        yield f"The review is of {older if review.head_sha != head else 'this commit against an older base'}."
    if review.status in DRAFTING:
        yield f"The review is still under way ({review.status}), so there may be more to come."
    elif review.status == Status.FAILED:
        yield f"The review failed: {review.error}"
    elif review.is_carried:
        yield "No model read this commit, since it is the same change as an approved one."
    elif review.status in COMPLETE or any(not each.is_question for each in history.rounds(review)):
        yield from _gaps(review)
    elif review.is_under_way:
        yield "The review is still under way: the model has asked a lead a question."
    else:
        yield f"The review ended before it had drafted anything. {review.note}"


def _gaps(review: Review) -> Iterator[str]:
    if review.is_unread:
        yield f"The change was not fully read by the model. {review.model_gap}".strip()
    elif not review.model:
        yield "No model read this change, so only the analysers have checked it."
    stopped = (label for name, label in PASSES.items() if not review.passes.get(name, True))
    if unfinished := [label for label in stopped if label not in review.model_gap]:
        yield f"The {listed(unfinished, most=len(PASSES))} did not finish."
    if unread := list(review.files.filter(reviewed=False).values_list("path", flat=True)):
        yield f"The review did not read {counted(len(unread), 'changed file')}: {listed(unread)}."
    if review.unlisted_files:
        yield f"The review did not read {counted(review.unlisted_files, 'changed file')} that the host did not list."
    if review.unchecked_files:
        yield review.unchecked_note
    if review.history_gap:
        yield f"Not every commit was checked for secrets. {review.history_gap}"
    if crowded_out := sum(each.startswith(NO_ROOM) for each in still_held(review).values_list("reason", flat=True)):
        yield f"The review had no room for {counted(crowded_out, 'more finding')}, which its page lists as held back."
