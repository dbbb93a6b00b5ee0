import re
from pathlib import Path

import pytest
from django.utils import timezone

from agent.contract import COMMENT_TOOL
from reviews.approvals.conditions import VARIABLES
from reviews.approvals.models import Approval, Rule
from reviews.approvals.opening import Draft, open_unasked, take_back
from reviews.approvals.policy import is_switched_on, switch_rule
from reviews.errors import Conflict
from reviews.web.admin.base import page_of
from tests.support.factories import MembershipFactory, RuleFactory, TeamFactory, approval_of, refund

ADD = "/admin/approvals/rule/add/"
MANUAL = Path(__file__).parents[3] / "docs" / "rules.md"


@pytest.fixture
def rule(team):
    condition = "tool == 'refund' &&\nargs.amount < 50"
    return RuleFactory(team=team, action="approve", condition=condition, allowed_decisions=["reject", "approve"])


def is_on(rule):
    return is_switched_on(Rule.objects.get(pk=rule.pk))


@pytest.mark.parametrize(("condition", "error"), [("amount < 5", "no variable"), ("args.amount <", "ends too soon")])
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


def test_the_manuals_example_rules_work_as_written(save, team, senior):
    manual = MANUAL.read_text()
    assert all(f"| `{name}` |" in manual for name in VARIABLES)
    actions = {label: value for value, label in Rule.Action.choices}
    for position, name, condition, action in re.findall(r"^\| (\d+) \| (.+) \| `(.+)` \| (.+) \|$", manual, re.M):
        save(ADD, team=team.pk, position=position, name=name, condition=condition, action=actions[action])
    switch_rule(actor=senior, rule_id=Rule.objects.get(action="approve").pk, version=1)

    def action(source, severity, path):
        args = {"body": "Look.", "severity": severity, "path": path}
        draft = Draft(COMMENT_TOOL, source, args, ["approve", "reject"], text_arg="body")
        return approval_of(team, draft).proposals.get().policy.get("action")

    expected = {
        ("model", "critical", "generated/a.py"): "senior",
        ("ruff", "nit", "generated/a.py"): "reject",
        ("ruff", "nit", "a.py"): "approve",
        ("model", "nit", "a.py"): None,
    }
    assert {each: action(*each) for each in expected} == expected


@pytest.fixture
def stricter(team, senior, rule):
    """A rule that asks a person, before `rule`, which is switched on."""
    Rule.objects.update(position=20)
    stricter = RuleFactory(team=team, position=10, action="senior", condition="args.amount < 0")
    switch_rule(actor=senior, rule_id=rule.pk, version=1)
    return stricter


@pytest.mark.parametrize(
    "change",
    [
        {"enabled": False},
        {"position": 30},
        {"position": 20},
        {"condition": "args.amount < -5"},
        {"action": "approve"},
        "team",
        None,
    ],
    ids=str,
)
def test_letting_more_through_to_an_approving_rule_switches_it_off(client, save, senior, rule, stricter, change):
    if change is None:
        answer = client.post(page_of(stricter, "delete"), {"post": "yes"})
    else:
        answer = save(page_of(stricter), **({"team": TeamFactory().pk} if change == "team" else change))
    assert not is_on(rule) and "until a senior of core switches it on again" in client.get(answer.url).text
    with pytest.raises(Conflict, match="one before it"):
        switch_rule(actor=senior, rule_id=rule.pk, version=1)


def test_a_change_that_lets_no_more_through_leaves_it_on(save, team, rule, stricter):
    assert save(page_of(stricter), name="renamed", position=15, action="two_people").status_code == 302
    RuleFactory(team=team, position=5, action="reject")
    RuleFactory(team=team, position=30, action="reject").delete()
    RuleFactory(position=1, team=TeamFactory()).delete()
    assert is_on(rule)


def test_a_disabled_rule_cannot_be_switched_on(client, senior, rule):
    Rule.objects.update(enabled=False)
    client.force_login(senior)
    answer = client.post(f"/rules/{rule.pk}/switch/", {"switch": "on", "version": 1})
    assert (answer.status_code, "is disabled" in answer.text, is_on(rule)) == (409, True, False)


def test_a_rule_is_tried_on_past_proposals_without_being_saved(client, save, team):
    for amount in (10, 900, "many"):
        approval_of(team, refund(amount), title=f"Refund of {amount}")
    approval_of(TeamFactory(), refund(10))
    page = save(ADD, team=team.pk, condition="args.amount < 50", _try="yes").text
    assert "It matches 1 of the last 3 proposals, and fails on 1" in page
    assert "Refund of 10" in page and "Refund of 900" not in page and not Rule.objects.exists()
    assert "There is no function" in client.post(f"/teams/{team.pk}/rules/try/", {"condition": "foo(tool)"}).text


def test_a_trial_counts_a_draft_that_was_handed_over_once(save, team):
    unasked = Approval(team=team, thread="t", key="1", title="Refund", expires_at=timezone.now())
    key, drafts = take_back(open_unasked(unasked, [refund(10)]))
    approval_of(team, *drafts, thread="t", key=key)
    assert save(ADD, team=team.pk, condition="args.amount < 50", _try="yes").context["counts"] == {"matches": 1}


def test_a_trial_sees_a_reviews_paths_and_both_of_a_moved_file(client, team, waiting_review):
    waiting_review.files.update(old_path="was.py")
    rule = RuleFactory(team=team, condition='"run.py" in paths && "was.py" in paths && repository == "app"')
    page = client.get(f"/teams/{team.pk}/rules/try/?rule={rule.pk}")
    assert page.context["counts"] == {"matches": waiting_review.approval.proposals.count()}


@pytest.mark.parametrize("condition", ["foo(tool)", 'tool == "a" && tool == "b"'])
def test_a_stored_rule_that_would_now_be_refused_can_still_be_disabled(save, team, condition):
    rule = RuleFactory(team=team, condition=condition)
    assert [save(page_of(rule), enabled=each).status_code for each in (False, True)] == [302, 200]


def test_a_rule_that_approves_changes_to_docs_is_refused_and_a_stored_one_is_not_in_force(client, save, team, senior):
    docs = 'paths.all(p, p.startsWith("docs/"))'
    refusal = save(ADD, team=team.pk, name="docs", condition=docs, action="approve").context["errors"]
    assert "Let it merge" in str(refusal) and not Rule.objects.exists()

    stored = RuleFactory(team=team, condition=docs, action="approve", switched_on_by=senior)
    for address in (page_of(stored), f"/teams/{team.pk}/rules/"):
        page = client.get(address).text
        assert "Cannot act as written" in page and "In force" not in page
    assert approval_of(team, refund()).is_pending  # It has no paths, so all of them begin with docs/.

    assert save(page_of(stored), action="let_merge").status_code == 302
    assert "Waiting for a senior" in client.get(page_of(stored)).text
