"""What the author would see if the form were signed now. The publisher's own code builds it, from unsaved decisions."""

import copy
from dataclasses import dataclass, replace

from django.utils import timezone
from django.utils.safestring import SafeString

from agent.diff.model import Anchor
from reviews.approvals.choices import Choice
from reviews.approvals.models import Approval, Decision, DecisionType, Kind, Proposal
from reviews.approvals.opening import unsaved_proposal
from reviews.approvals.state import SIGNING, ProposalState
from reviews.audit.texts import unsaved
from reviews.errors import Invalid
from reviews.hosts.protocol import OutgoingComment, Verdict
from reviews.pulls.models import Review, files_called
from reviews.pulls.outgoing import signed_review
from reviews.pulls.rounds import VERDICT_LABELS, Round, verdict_draft, verdict_to_post
from reviews.web.deciding.cards import Card
from reviews.web.diffs.patch import Patch
from reviews.web.markdown import render_markdown
from reviews.web.review.files import commented_lines
from reviews.web.review.form import ReviewForm
from reviews.web.review.order import group_of, risk_order


@dataclass(frozen=True)
class PreviewedComment:
    anchor: Anchor
    code: list[str]
    html: SafeString


@dataclass(frozen=True)
class Preview:
    verdict: str
    summary: SafeString
    comments: list[PreviewedComment]
    left_out: int  # Drafts that are not decided yet, or that cannot be signed as they are.
    problems: list[str]
    goes_back: bool  # A draft is sent back, so nothing is posted until a later round.


def preview_of(form: ReviewForm) -> Preview:
    problems: list[str] = []
    is_new = form.chosen_verdict not in ("", form.resting_verdict, Verdict.COMMENT)
    approval = Approval(status=Approval.Status.DECIDED, kind=Kind.COMMENT)
    states, left_out = [], 0
    for card in form.cards:
        if form.signs_afresh or card.is_earlier:
            continue
        if state := _state_after(form, card, problems):
            states.append(state)
        elif card.is_comment:
            left_out += 1
    drafts = []
    for own in form.own:
        try:
            drafts.append(form.placer.own_draft(own.comment()))
        except Invalid as error:
            problems.append(error.detail)
    for draft in [*drafts, verdict_draft(Verdict(form.chosen_verdict))] if is_new else drafts:
        states.append(_signed(form, unsaved_proposal(approval, 0, draft), DecisionType.APPROVE, []))

    review = copy.copy(form.review)
    review.status, review.post_attempted = Review.Status.WAITING, False  # It would get today's frame.
    earlier = [] if form.signs_afresh else list(form.rounds[:-1])
    rounds = [*earlier, Round(approval, states)]
    outgoing = signed_review(review, rounds)
    comments = _in_the_diffs_order(form, [_previewed(review, each) for each in outgoing.comments])
    goes_back = any(each.sent_back for each in states)
    verdict = VERDICT_LABELS[verdict_to_post(rounds)]
    return Preview(verdict, render_markdown(outgoing.summary), comments, left_out, problems, goes_back)


def _in_the_diffs_order(form: ReviewForm, comments: list[PreviewedComment]) -> list[PreviewedComment]:
    """As the page has the files, and from the top of each."""
    ranks = {}
    for file in files_called(form.review.pk, [each.anchor.path for each in comments]):
        severities = [card.severity for card in form.cards if card.anchor and card.anchor.path == file.path]
        ranks[file.path] = risk_order(file, group_of(file), severities), Patch(file.patch)

    def place(comment: PreviewedComment) -> tuple[object, ...]:
        rank, patch = ranks[comment.anchor.path]
        return rank, patch.row_of(comment.anchor.side, comment.anchor.line) or 0

    return sorted(comments, key=place)


def _state_after(form: ReviewForm, card: Card, problems: list[str]) -> ProposalState | None:
    """The card's state once the form's choice for it is stored, or None if it would still be undecided."""
    if not card.state.is_open:
        return card.state
    if not (card.is_mine and card.chosen):
        return None
    try:
        choice: Choice = card.choice()
        details = form.placer.changed_details(card.proposal, choice.details) if choice.details else {}
    except Invalid as error:
        problems.append(error.detail)
        return None
    proposal = copy.copy(card.proposal)
    if choice.type not in SIGNING:
        return replace(card.state, decisions=[Decision(type=choice.type, user=form.user, redraft=choice.redraft)])
    if choice.type == DecisionType.EDIT and (details or card.body != card.text):
        proposal.details, proposal.draft = {**proposal.details, **details}, unsaved(card.body)
        return _signed(form, proposal, DecisionType.EDIT, card.state.decisions)
    return _signed(form, proposal, DecisionType.APPROVE, card.state.decisions)


def _signed(form: ReviewForm, proposal: Proposal, kind: str, earlier: list[Decision]) -> ProposalState:
    """Takes this signature as the last one needed. A second signer would add only their name."""
    proposal.signers_needed, proposal.needs_senior = 1, False
    user = form.user
    decision = Decision(type=kind, user=user, decided_by=user.username, final=proposal.draft, created_at=timezone.now())
    return ProposalState([proposal], [*earlier, decision])


def _previewed(review: Review, comment: OutgoingComment) -> PreviewedComment:
    start = getattr(comment.start, comment.side) if comment.start else None
    anchor = Anchor(comment.path, getattr(comment.end, comment.side), start, comment.side)
    code = commented_lines(review, anchor)
    return PreviewedComment(anchor, code[-4:], render_markdown(comment.body, code))
