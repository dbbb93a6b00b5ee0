import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection

from reviews.approvals.assigning import reassign
from reviews.approvals.models import Approval, Rule
from reviews.approvals.state import proposal_states
from reviews.audit.models import Entry
from reviews.errors import Conflict, Forbidden, Invalid, NotFound
from reviews.outside import demo
from reviews.outside.submissions import submit, withdraw
from reviews.teams.models import Agent
from tests.outside.asking import ask, decisions_of, erase, pause
from tests.support.factories import AgentFactory, RuleFactory
from tests.support.pipeline import edit, sign


def nested(depth):
    return [nested(depth - 1)] if depth else 0


def action(**fields):
    return {"action_requests": [{"name": "refund", "args": {"order": "A-1", "amount": 100}, **fields}]}


def test_a_pause_becomes_an_ordinary_approval_of_the_agents_team(shop):
    approval = ask(shop, 60, 70)
    assert (approval.team, approval.status, approval.title) == (shop.team, "pending", "shop: refund")
    shown = [
        (each.proposal.source, each.proposal.args["amount"], each.proposal.note.body)
        for each in proposal_states(approval)
    ]
    assert shown == [("shop", 60, "It broke."), ("shop", 70, "It broke.")]
    assert Entry.objects.filter(type="approval.opened", approval=str(approval.pk)).count() == 1


def test_the_same_content_in_another_spelling_is_the_same_approval(shop, lead):
    first = ask(shop, assignee="lead", expires_in="1h")
    again = pause(assignee=" LEAD ", expires_in=3600) | action(
        args={"amount": 100, "order": "A-1"}, description="It broke."
    )
    assert submit(agent=shop, **again) == (first, False)


def test_a_repeat_is_recognised_after_reassignment_narrowing_and_erasure(shop, lead, senior):
    RuleFactory(team=shop.team, allowed_decisions=["approve", "reject"])
    first = ask(shop, assignee="lead")
    reassign(actor=senior, approval_id=first.pk, assignee="senior")
    lead.memberships.all().delete()
    erase(first.proposals.get().draft)
    assert ask(shop, assignee="lead") == first


@pytest.mark.parametrize(
    "other",
    [
        pause(101),
        pause(100, 100),
        pause(allowed=["approve"]),
        pause(schema={"type": "object"}),
        pause(assignee="lead"),
        pause(expires_in="1h"),
        pause() | action(description="Another reason."),
    ],
)
def test_a_key_with_other_content_is_a_conflict(shop, lead, other):
    ask(shop)
    with pytest.raises(Conflict, match="other content"):
        submit(agent=shop, **other)
    assert Approval.objects.count() == 1


def test_each_agent_has_keys_of_its_own(shop):
    assert ask(shop) != ask(AgentFactory(team=shop.team))


def test_simultaneous_submissions_open_one_approval(transactional_db, shop):
    together = threading.Barrier(4)

    def send(_):
        together.wait()
        try:
            return submit(agent=shop, **pause())
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(send, range(4)))
    assert {approval for approval, _ in results} == {Approval.objects.get()}
    assert sorted(created for _, created in results) == [False, False, False, True]


@pytest.mark.parametrize(("given", "hours"), [(None, 72), (7200, 2), (1800.0, 0.5), (" 3600 ", 1), ("3 Days", 72)])
def test_expiry_is_seconds_or_a_duration(shop, given, hours):
    approval = ask(shop, expires_in=given)
    assert abs(approval.expires_at - approval.created_at - timedelta(hours=hours)) < timedelta(minutes=1)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"key": " "}, "key must be text"),
        ({"key": "k" * 301}, "300 characters"),
        ({"key": "a\0"}, "NUL"),
        ({"action_requests": []}, "1 to 100"),
        ({"action_requests": ["refund"]}, "objects"),
        (pause(*range(101)), "1 to 100"),
        (action(name="wire_money"), "no entry whose action_name is 'wire_money'"),
        (action(args=[]), "args must be an object"),
        (action(description=1), "description must be text"),
        (action(description="x" * 1_000_000), "1,000,000 characters"),
        (action(args={1: 2}), "keys"),
        (pause(float("nan")), "not a JSON number"),
        (pause({1}), "holds a set"),
        (pause(nested(40)), "32 levels"),
        (pause(allowed=[]), "allowed_decisions"),
        (pause(allowed=["aprove"]), "allowed_decisions"),
        (pause(schema={"type": "money"}), "not a JSON Schema"),
        ({"review_configs": pause()["review_configs"] + pause(allowed=["reject"])["review_configs"]}, "disagree"),
        ({"assignee": "viewer"}, "not an approver"),
        ({"assignee": "outsider"}, "not an approver"),
        ({"expires_in": "soon"}, "not a length of time"),
        *[({"expires_in": bad}, "between 1s and 365d") for bad in (0, -1, True, 10**30, float("nan"), [])],
    ],
)
def test_bad_input_is_refused_with_its_cause(shop, viewer, outsider, fields, cause):
    with pytest.raises(Invalid, match=cause):
        submit(agent=shop, **pause() | fields)
    assert not Approval.objects.exists()


def test_unstorable_characters_are_cleaned_and_wide_numbers_kept(shop):
    RuleFactory(team=shop.team, condition="args.amount > 200", action="senior")
    sent = pause(title="a\0\nb") | action(args={"n\0": "x\ud800", "amount": 2**70}, description="\0")
    approval, _ = submit(agent=shop, **sent)
    assert (approval.title, approval.proposals.get().args) == ("a\ufffd b", {"n\ufffd": "x\ufffd", "amount": 2**70})
    assert submit(agent=shop, **sent) == (approval, False)


def test_review_configs_are_matched_by_name(shop):
    sent = pause(allowed=["approve"])
    sent["action_requests"].insert(0, {"name": "ask", "args": {}})
    sent["review_configs"].append({"action_name": "ask", "allowed_decisions": ["respond"]})
    approval, _ = submit(agent=shop, **sent)
    assert [each.proposal.allowed_decisions for each in proposal_states(approval)] == [["respond"], ["approve"]]


def test_an_edit_must_fit_the_schema_that_was_sent(shop, lead):
    approval = ask(shop, schema={"properties": {"amount": {"type": "number"}}})
    with pytest.raises(Invalid, match="amount"):
        sign(lead, approval, edit(amount="lots"))


def test_rules_can_tell_agents_apart(shop):
    RuleFactory(team=shop.team, condition='agent == "shop"', action="reject")
    assert (ask(shop).status, ask(AgentFactory(team=shop.team)).status) == ("decided", "pending")


def test_only_its_own_agent_withdraws_an_approval_and_only_before_the_decision(shop, lead):
    approval, decided = ask(shop), sign(lead, ask(shop, key="other"))
    with pytest.raises(NotFound):
        withdraw(agent=AgentFactory(team=shop.team), approval_id=approval.pk)
    with pytest.raises(Forbidden):
        withdraw(agent=lead, approval_id=approval.pk)
    with pytest.raises(Conflict, match="Already decided by lead"):
        withdraw(agent=shop, approval_id=decided.pk)
    assert [withdraw(agent=shop, approval_id=approval.pk).status for _ in range(2)] == ["cancelled"] * 2
    assert Entry.objects.filter(type="approval.cancelled").count() == 1


@pytest.mark.parametrize(
    ("amount", "decider"),
    [(0.01, "rule"), (49, "rule"), (49.99, "rule"), (50, "approver"), (200.0, "approver"), (200.01, "senior"),
     (201, "senior"), (0, "approver"), (-5, "approver"), ("20", "senior")],
)  # fmt: skip
def test_the_demos_bands(team, senior, amount, decider):
    for _ in range(2):
        demo.set_up(team, senior)
    assert (Agent.objects.count(), Rule.objects.count()) == (3, 3)
    approval = ask(Agent.objects.get(name="refund-triage"), amount)
    assert decisions_of(approval) == ([{"type": "approve"}] if decider == "rule" else None)
    assert approval.proposals.get().needs_senior == (decider == "senior")


def test_an_agent_that_moved_since_it_was_authenticated_asks_its_new_team(shop, outsider):
    other = outsider.memberships.get().team
    Agent.objects.filter(pk=shop.pk).update(team=other)
    assert ask(shop, assignee="outsider").team == other
