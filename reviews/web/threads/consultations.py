"""Puts a person's questions to the model beside the drafts that they are about."""

from collections.abc import Iterable, Sequence

from reviews.pulls.models import Review
from reviews.replies.consultations import consultations_of, why_cannot_consult
from reviews.threads.models import Consultation
from reviews.web.deciding.cards import Card
from reviews.web.deciding.form import DecidingForm


def consultation_context(review: Review, form: DecidingForm) -> dict[str, object]:
    if not form.is_owner or why_cannot_consult(review):
        return {}
    asked = consultations_of(review.pk, form.user.pk)
    return {"may_consult": True, "consultations": place_consultations(asked, form.cards)}


def place_consultations(asked: Iterable[Consultation], cards: Sequence[Card]) -> list[Consultation]:
    """Adds each to its draft's card. Returns those that have no card, and do not belong on a reply's page."""
    by_proposal = {proposal.pk: card for card in cards for proposal in (card.state.original, card.proposal)}
    others = []
    for each in asked:
        if each.proposal_id and (card := by_proposal.get(each.proposal_id)):
            card.consultations.append(each)
        elif not each.reply_approval_id:
            others.append(each)
    return others
