import re
from pathlib import Path

import pytest

from reviews.approvals.conditions import VARIABLES
from reviews.approvals.models import Rule
from reviews.approvals.policy import is_switched_on, switch_rule
from reviews.web.admin.base import page_of
from tests.support.factories import MembershipFactory, RuleFactory, approval_of, refund

ADD = "/admin/approvals/rule/add/"
MANUAL = Path(__file__).parents[3] / "docs" / "admins.md"


@pytest.fixture
def rule(team):
    condition = "tool == 'refund' &&\nargs.amount < 50"
    return RuleFactory(team=team, action="approve", condition=condition, allowed_decisions=["reject", "approve"])


def is_on(rule):
    return is_switched_on(Rule.objects.get(pk=rule.pk))


@pytest.mark.parametrize(("condition", "error"), [("amount < 5", "no variable"), ("args.amount <", "parse")])
def test_a_condition_is_checked_on_save(save, team, condition, error):
    assert error in str(save(ADD, team=team.pk, name="small", condition=condition).context["errors"])
    assert not Rule.objects.exists()


@pytest.mark.parametrize("role", [None, "approver"])
def test_an_admin_who_is_not_a_senior_cannot_switch_a_rule_on(client, save, admin, rule, role):
    if role:
        MembershipFactory(team=rule.team, user=admin, role=role)
    save(page_of(rule), switched_on_by=admin.pk)
    assert client.post(page_of(rule, "do", "switch_on") + "?version=1").status_code == 404
    assert "Waiting for a senior" in client.get(page_of(rule)).text and not is_on(rule)


def test_a_senior_switches_on_only_the_version_that_they_read(client, admin, rule):
    MembershipFactory(team=rule.team, user=admin, role="senior")
    client.post(page_of(rule, "do", "switch_on") + "?version=0")
    assert not is_on(rule)
    client.post(page_of(rule, "do", "switch_on") + "?version=1")
    assert is_on(rule)
    client.post(page_of(rule, "do", "switch_off"))
    assert not is_on(rule)


def test_an_edit_switches_a_rule_off_and_a_plain_save_does_not(save, senior, rule):
    switch_rule(actor=senior, rule_id=rule.pk, version=1)
    assert save(page_of(rule), allowed_decisions=["approve", "reject"]).status_code == 302
    assert is_on(rule)
    save(page_of(rule), condition="true")
    assert (is_on(rule), Rule.objects.get().version) == (False, 2)


def test_the_manuals_three_bands_work_as_written(save, team, senior):
    manual = MANUAL.read_text()
    assert all(f"| `{name}` |" in manual for name in VARIABLES)
    actions = {label: value for value, label in Rule.Action.choices}
    for position, name, condition, action in re.findall(r"^\| (\d+) \| (.+) \| `(.+)` \| (.+) \|$", manual, re.M):
        save(ADD, team=team.pk, position=position, name=name, condition=condition, action=actions[action])
    switch_rule(actor=senior, rule_id=Rule.objects.get(action="approve").pk, version=1)
    routed = [approval_of(team, refund(amount)).proposals.get().policy["action"] for amount in (49.99, 50, 500, 500.01)]
    assert routed == ["approve", "ask", "ask", "senior"]
