"""Builds what goes to the host from the stored decisions, and from nothing else.

The frame is the fixed wording around them: an opening, and a label above each comment. Reconciliation builds every past
post again, so that wording is stored data and never changes. It holds no word of a model's or a linter's.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

from agent.contract import MODEL_SOURCE, SEVERITIES, ReviewFailed
from agent.diff.model import Anchor, FileDiff
from agent.findings.markdown import code_span
from reviews.approvals.models import LEAD_SOURCE, Decision, DecisionType
from reviews.approvals.state import ProposalState, digest_of
from reviews.audit.models import Text
from reviews.audit.texts import salted_hash
from reviews.hosts.connect import dialect
from reviews.hosts.protocol import OutgoingComment, OutgoingReview, Position, SeenReview, Verdict
from reviews.pulls.drafts import SUMMARY_SEPARATOR
from reviews.pulls.models import Review, files_called
from reviews.pulls.rounds import Round, has_something_to_post, rounds_of, signed_comments, verdict_of, verdict_to_post
from reviews.repositories.models import Repository

HEADINGS = {
    Verdict.COMMENT: "**Countersign: reviewed.**",
    Verdict.APPROVE: "**Countersign: approved.**",
    Verdict.REQUEST_CHANGES: "**Countersign: changes requested.**",
}


class Frame(TypedDict):
    """What a review's frame is made with. It is stored when the post begins, since settings change."""

    names: bool
    url: str


def frame_for(review: Review) -> Frame | None:
    """The frame that the review was posted with, or else the one that it would get now."""
    if review.post_attempted or review.status == Review.Status.POSTED:
        return review.frame
    setting = review.repository.frame
    return None if setting == Repository.Frame.OFF else Frame(names=setting == Repository.Frame.NAMED, url=review.url)


def opening(frame: Frame, verdict: Verdict, severities: Sequence[str], signers: Sequence[str]) -> str:
    """One paragraph. `signers` are people; there are none if the team's rules decided everything."""
    counts = Counter(severities)
    found = ", ".join(f"{counts[severity]} {severity}" for severity in SEVERITIES if counts[severity])
    signed = signed_by(signers, names=frame["names"])
    return f"{HEADINGS[verdict]} Findings: {found or 'none'}. {signed} [The record]({frame['url']})"


def signed_by(signers: Sequence[str], *, names: bool) -> str:
    if not signers:
        return "Approved by the team's rules."
    if names:
        return f"Signed by {' and '.join(map(code_span, signers))}."
    return "Signed by a lead." if len(signers) == 1 else f"Signed by {len(signers)} leads."


def label(review: Review, severity: str, source: str, *, edited: bool, anchor: Anchor | None) -> str:
    """The line above a comment. It names a range where the host would show only the range's last line."""
    writer = {MODEL_SOURCE: "Drafted by a model", LEAD_SOURCE: "Written by a lead"}.get(source, "Found by an analyser")
    parts = [
        f"**{severity.capitalize()}**",
        writer + (", edited by a lead" if edited and source != LEAD_SOURCE else ""),
    ]
    if anchor and anchor.start_line and not dialect(review.repository.location.kind).ranges:
        parts.append(f"Lines {anchor.start_line} to {anchor.line}")
    return " · ".join(parts)


def split_opening(summary: str) -> tuple[str, str]:
    """A summary's opening, if it has one, and the rest."""
    if not summary.startswith(tuple(HEADINGS.values())):
        return "", summary
    first, _, rest = summary.partition("\n\n")
    return first, rest


def check_signatures(review: Review, rounds: Sequence[Round]) -> None:
    """The last guard before a post: every text is, byte for byte, one that was signed for this commit."""
    for each in rounds:
        digest = digest_of(review.head_sha, [state.proposal for state in each.states])
        if not each.is_decided or digest != each.approval.digest:
            raise ReviewFailed("The stored proposals are not the ones that were decided, so nothing was posted.")
    for state in signed_comments(list(rounds)):
        if not is_as_signed(state.final):
            raise ReviewFailed("A signed text has been erased or altered, so nothing was posted.")


def is_as_signed(text: Text | None) -> bool:
    return text is not None and text.salt is not None and salted_hash(bytes(text.salt), text.body) == text.pk


def signed_review(review: Review, rounds: list[Round] | None = None) -> OutgoingReview:
    rounds = rounds_of(review) if rounds is None else rounds
    signed, verdict, frame = signed_comments(rounds), verdict_to_post(rounds), frame_for(review)
    bodies = [(_labelled(review, each) if frame else each.final_args["body"], each.proposal.anchor) for each in signed]
    inline = [(body, anchor) for body, anchor in bodies if anchor]
    files = {file.path: file.parsed() for file in files_called(review.pk, [anchor.path for _, anchor in inline])}
    paragraphs = [body for body, anchor in bodies if not anchor]
    if frame and has_something_to_post(rounds):
        signers = dict.fromkeys(each.decided_by for each in signatures(rounds) if each.user_id)
        severities = [each.proposal.details["severity"] for each in signed]
        paragraphs.insert(0, opening(frame, verdict, severities, list(signers)))
    comments = [_comment(body, at, files[at.path]) for body, at in inline]
    on_host = Verdict.COMMENT if review.is_after_the_fact else verdict  # A host takes none once it has merged.
    return OutgoingReview(review.marker, SUMMARY_SEPARATOR.join(paragraphs), comments, on_host)


def signatures(rounds: list[Round]) -> list[Decision]:
    """The decisions that the post rests on: those on each comment, and on the verdict."""
    given = verdict_of(rounds)
    states = [*signed_comments(rounds), *([given.state] if given else [])]
    return [decision for each in states for decision in each.closed_by]


def _labelled(review: Review, state: ProposalState) -> str:
    proposal, body = state.proposal, state.final_args["body"]
    edited = any(each.type == DecisionType.EDIT for each in state.decisions)
    line = label(review, proposal.details["severity"], proposal.source, edited=edited, anchor=proposal.anchor)
    return f"{line}\n\n{body}"


def _comment(body: str, anchor: Anchor, file: FileDiff) -> OutgoingComment:
    side = anchor.side

    def position(number: int) -> Position:
        for line in file.span(side, number, number):
            return Position(line.old, line.new)
        return Position(None, number) if side == "new" else Position(number, None)  # The diff has been purged.

    start = position(anchor.start_line) if anchor.start_line else None
    return OutgoingComment(body, file.path, file.old_path, side, position(anchor.line), start)


def without_repeats(outgoing: OutgoingReview, seen: Sequence[SeenReview]) -> OutgoingReview:
    comments = list(outgoing.comments)
    # The same words may be signed on several lines, so each comment on the host stands for the nearest one alone.
    for there in (comment for each in seen for comment in each.comments):
        if same := [each for each in comments if (each.path, each.body.strip()) == (there.path, there.body.strip())]:
            comments.remove(min(same, key=lambda each: abs(getattr(each.end, each.side) - (there.line or 0))))
    first, rest = split_opening(outgoing.summary)
    if not any(rest.strip() in each.summary for each in seen):
        return replace(outgoing, comments=comments)
    has_news = comments or outgoing.verdict != Verdict.COMMENT
    return replace(outgoing, summary=first if has_news else "", comments=comments)
