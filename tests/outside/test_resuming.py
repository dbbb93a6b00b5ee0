import pytest

from reviews.approvals.choices import Choice
from reviews.approvals.deciding import decide
from reviews.approvals.models import Approval, Decision
from reviews.approvals.settling import expire
from reviews.outside.submissions import ERASED, EXPIRED, WITHDRAWN, withdraw
from tests.outside.asking import ask, decisions_of, erase
from tests.support.factories import RuleFactory
from tests.support.pipeline import edit, sign

ANSWER = {"type": "respond", "message": "Tomorrow."}
NO = {"type": "reject", "message": "Too late."}


def edited(amount):
    return {"type": "edit", "edited_action": {"name": "refund", "args": {"order": "A-1", "amount": amount}}}


def test_each_decision_comes_back_in_the_middlewares_shape(shop, lead):
    approval = ask(shop, *range(6))
    assert decisions_of(approval) is None
    sign(lead, approval, "approve", edit(amount=9), NO, "reject", {"type": "reject", "reason": "duplicate"}, ANSWER)
    duplicate = {"type": "reject", "message": "Duplicate"}
    assert decisions_of(approval) == [{"type": "approve"}, edited(9), NO, {"type": "reject"}, duplicate, ANSWER]


def test_an_edit_that_a_senior_then_approves_is_still_an_edit(shop, lead, senior):
    RuleFactory(team=shop.team, condition="args.amount > 200", action="senior")
    approval = sign(lead, ask(shop), edit(amount=500))
    assert decisions_of(approval) is None
    assert decisions_of(sign(senior, approval)) == [edited(500)]


@pytest.mark.parametrize("cause", [EXPIRED, WITHDRAWN])
def test_an_ending_rejects_even_what_was_signed_or_answered(shop, lead, cause):
    RuleFactory(team=shop.team, condition="args.amount > 200", action="senior")
    approval = ask(shop, 1, 2, 3, 500)
    answers = zip(approval.proposals.order_by("position")[:3], [{"type": "approve"}, ANSWER, NO], strict=True)
    choices = [Choice(str(proposal.pk), **answer) for proposal, answer in answers]
    decide(actor=lead, approval_id=approval.pk, digest=approval.digest, choices=choices)
    if cause == EXPIRED:
        expire(Approval.objects.all(), approval.expires_at)
    else:
        withdraw(agent=shop, approval_id=approval.pk)
    ended = {"type": "reject", "message": cause}
    assert decisions_of(approval) == [ended, ended, NO, ended]


@pytest.mark.parametrize(("answer", "field"), [("approve", "final"), (edit(amount=9), "final"), (ANSWER, "message")])
def test_erased_text_is_never_acted_on(shop, lead, answer, field):
    approval = sign(lead, ask(shop, 1, 2), answer, "approve")
    erase(getattr(Decision.objects.get(proposal__position=0), field))
    assert decisions_of(approval) == [{"type": "reject", "message": ERASED}] * 2
