"""What a lead said when they last signed the pull request."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.http import QueryDict

from reviews.approvals.models import Kind
from reviews.hosts.protocol import Verdict
from reviews.pulls.models import Review
from reviews.pulls.read_marks import Reader
from reviews.pulls.rounds import rounds_of, verdict_in
from reviews.web.deciding.cards import Card

MAX_REVISIONS = 20
DONE = {
    Verdict.COMMENT: "signed a review of",
    Verdict.APPROVE: "approved",
    Verdict.REQUEST_CHANGES: "requested changes on",
}


@dataclass(frozen=True)
class LastWord:
    verdict: Verdict
    review: Review
    at: datetime
    comments: list[Card]

    @property
    def done(self) -> str:
        return DONE[self.verdict]


def last_word(reader: Reader, shown_elsewhere: Collection[UUID]) -> LastWord | None:
    """Their last verdict, and the comments that they have had posted with it and since, less these proposals."""
    revisions = [each.revision for each in reader.history if each.is_signed and each.revision < reader.review.revision]
    if not revisions:
        return None
    reviews = {str(each.pk): each for each in reader.review.pull.reviews.filter(revision__in=revisions[:MAX_REVISIONS])}
    signed = [
        (reviews[round_.approval.thread], Card(state, round_.approval, QueryDict()), decision.created_at)
        for round_ in rounds_of(*reviews.values())
        if not round_.is_question
        for state in round_.states
        for decision in [each for each in state.decisions if each.user_id == reader.user.pk][-1:]
    ]
    if not signed:
        return None
    verdict, (review, _, at) = Verdict.COMMENT, signed[-1]
    for its_review, card, time in signed:
        is_given = card.is_verdict and any(each.user_id == reader.user.pk for each in card.state.signatures)
        if is_given and verdict_in(card.state) != Verdict.COMMENT:
            verdict, review, at = verdict_in(card.state), its_review, time
    comments = [
        card
        for its_review, card, _ in signed
        if its_review.revision >= review.revision and its_review.status == Review.Status.POSTED
        if card.proposal.kind == Kind.COMMENT and card.state.is_signed and card.proposal.pk not in shown_elsewhere
    ]
    comments.sort(key=lambda card: (not card.proposal.is_by_lead, bool(card.anchor)))  # A condition comes first.
    return LastWord(verdict, review, at, comments)
