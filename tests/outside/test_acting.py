import pytest
from django.utils import timezone

from reviews.audit.models import Entry
from reviews.errors import Conflict, Invalid
from reviews.outside.claims import claim
from reviews.outside.models import Claim
from reviews.outside.reports import store_report
from tests.outside.asking import ask
from tests.support.factories import AgentFactory
from tests.support.pipeline import sign


def test_a_failure_after_approval_is_logged_with_erasable_text(shop, lead):
    approval = sign(lead, ask(shop))
    proposal = approval.proposals.get()
    made, _ = store_report(
        agent=shop, approval_id=approval.pk, outcome="failed", proposal=proposal.pk, message="No funds"
    )
    entry = Entry.objects.get(type="approval.action_reported")
    assert (entry.actor, entry.outcome, entry.approval) == ("shop", "failed", str(approval.pk))
    assert (entry.facts["message"], entry.facts["tool"]) == (made.message_id, "refund")
    assert made.message.body == "No funds"
    assert "No funds" not in entry.line


def test_only_news_is_recorded(shop, lead):
    approval = sign(lead, ask(shop))
    outcomes = ["failed", "failed", "succeeded", "succeeded", "failed"]
    news = [store_report(agent=shop, approval_id=approval.pk, outcome=each)[1] for each in outcomes]
    assert news == [True, False, True, False, True]
    assert approval.reports.count() == Entry.objects.filter(type="approval.action_reported").count() == 3


def test_a_report_needs_a_settled_approval_and_one_of_its_proposals(shop, lead):
    waiting, settled = ask(shop), sign(lead, ask(shop, key="other"))
    with pytest.raises(Conflict, match="still waiting"):
        store_report(agent=shop, approval_id=waiting.pk, outcome="failed")
    with pytest.raises(Invalid, match="no proposal"):
        store_report(agent=shop, approval_id=settled.pk, outcome="failed", proposal=waiting.proposals.get().pk)
    with pytest.raises(Invalid, match="succeeded or failed"):
        store_report(agent=shop, approval_id=settled.pk, outcome="done")


def test_a_claim_keeps_out_only_the_same_agents_other_holders(shop):
    first = claim(agent=shop, name="t", holder="a")
    with pytest.raises(Conflict, match="Another process"):
        claim(agent=shop, name="t", holder="b", seconds=0)
    assert claim(agent=shop, name="t", holder="a", renew=True).until > first.until
    claim(agent=shop, name="u", holder="b")
    claim(agent=AgentFactory(team=shop.team), name="t", holder="b")
    assert Claim.objects.count() == 3


def test_a_lapsed_claim_passes_on_with_its_progress_and_cannot_be_renewed(shop):
    claim(agent=shop, name="t", holder="a", progress={"step": 1})
    Claim.objects.update(until=timezone.now())
    assert claim(agent=shop, name="t", holder="b").progress == {"step": 1}
    claim(agent=shop, name="t", holder="b", seconds=0)
    for holder in "ab":
        with pytest.raises(Conflict, match="let go"):
            claim(agent=shop, name="t", holder=holder, renew=True)


def test_a_claim_that_is_let_go_with_nothing_to_pass_on_leaves_no_row(shop):
    claim(agent=shop, name="t", holder="a", progress={"step": 1})
    claim(agent=shop, name="t", holder="a", seconds=0, progress={})
    assert not Claim.objects.exists()
