import pytest
from django.core.exceptions import ValidationError

from reviews.approvals.models import Rule
from reviews.approvals.policy import switch_rule
from reviews.approvals.state import proposal_states
from reviews.errors import Conflict, Forbidden, Invalid
from reviews.pulls.drafts import question_draft
from tests.support.factories import RuleFactory, approval_of, refund
from tests.support.pipeline import edit, logged, sign


def switched_on(senior, team, **fields):
    rule = RuleFactory(team=team, action="approve", **fields)
    return switch_rule(actor=senior, rule_id=rule.pk, version=rule.version)


@pytest.fixture
def bands(team, senior):
    small = switched_on(senior, team, name="small", condition="args.amount < 50")
    RuleFactory(team=team, action="ask", condition="args.amount <= 200")
    RuleFactory(team=team, action="senior", name="large", condition="args.amount > 200")
    return small


@pytest.mark.parametrize(
    ("amount", "who"),
    [(0, "rule"), (49, "rule"), (49.99, "rule"), (50, "lead"), (50.0, "lead"), (200, "lead"), (200.01, "senior")],
)
def test_three_bands_at_their_boundaries(bands, team, lead, senior, amount, who):
    approval = approval_of(team, refund(amount))
    assert approval.is_pending == (who != "rule")
    if who == "senior":
        with pytest.raises(Forbidden, match="senior"):
            sign(lead, approval)
    if who != "rule":
        assert sign({"lead": lead, "senior": senior}[who], approval).status == "decided"


def test_an_automatic_decision_names_its_rule_version_and_senior(bands, team):
    approval_of(team, refund(5))
    (entry,) = logged("approval.decided")
    assert entry.data["actor"] == "rule:small"
    assert {"rule": "small", "version": 1, "switched_on_by": "senior"}.items() <= entry.facts["rule"].items()


def test_an_approver_cannot_edit_an_amount_past_their_band(bands, team, lead, senior):
    approval = sign(lead, approval_of(team, refund(100)), edit(amount=5000))
    assert approval.is_pending
    assert proposal_states(sign(senior, approval))[0].final_args["amount"] == 5000


def test_an_edit_that_a_rule_would_reject_is_refused(team, lead):
    RuleFactory(team=team, action="reject", name="cap", condition="args.amount > 1000")
    with pytest.raises(Invalid, match="cap"):
        sign(lead, approval_of(team), edit(amount=5000))


def test_an_approving_rule_does_nothing_until_a_senior_switches_it_on(team, lead, admin, senior):
    rule = RuleFactory(team=team, action="approve")
    assert approval_of(team).is_pending
    for other in (lead, admin):
        with pytest.raises(Forbidden):
            switch_rule(actor=other, rule_id=rule.pk, version=1)
    switch_rule(actor=senior, rule_id=rule.pk, version=1)
    assert not approval_of(team).is_pending


def test_changing_a_rule_makes_a_new_version_that_is_off(bands, team, senior):
    bands.condition = "args.amount < 5000"
    bands.save()
    assert approval_of(team, refund(5)).is_pending
    with pytest.raises(Conflict):
        switch_rule(actor=senior, rule_id=bands.pk, version=1)
    assert logged("rule.changed")[-1].facts["changes"]["version"] == {"before": 1, "after": 2}


def test_a_rule_goes_off_with_its_senior(bands, team, senior):
    senior.memberships.update(role="approver")
    assert approval_of(team, refund(5)).is_pending


def test_no_rule_approves_what_a_model_wrote(team, senior):
    switched_on(senior, team)
    approval = approval_of(team, refund(source="model"), refund(source="ruff"))
    assert [each.outcome for each in proposal_states(approval)] == [None, "approve"]


@pytest.mark.parametrize("condition", ["args.missing > 1", "args.order < 5", "1 / 0 == 1", "args.amount", "1 +"])
def test_after_a_rule_errs_a_person_decides(team, senior, condition):
    RuleFactory(team=team, action="senior", name="broken", condition=condition)
    switched_on(senior, team)
    approval = approval_of(team)
    assert approval.is_pending
    assert "broken" in approval.proposals.get().policy["errors"][0]


def test_a_rule_loosened_while_a_person_is_asked_changes_nothing(team, lead, senior):
    asking = RuleFactory(team=team, action="ask")
    approval = approval_of(team)
    asking.delete()
    switched_on(senior, team)
    assert proposal_states(sign(lead, approval, "reject"))[0].outcome == "reject"


def test_a_rule_can_limit_the_decisions(team, lead):
    RuleFactory(team=team, allowed_decisions=["approve", "reject"])
    with pytest.raises(Invalid, match="not allowed"):
        sign(lead, approval_of(team), edit(amount=1))


def test_a_rule_reads_the_proposals_context(team):
    RuleFactory(team=team, action="reject", condition="tool == 'refund' && source == 'shop' && ci == 'failed'")
    assert approval_of(team, context={"ci": "passed"}).is_pending
    assert proposal_states(approval_of(team, context={"ci": "failed"}))[0].outcome == "reject"


class TestTwoPeople:
    @pytest.fixture
    def approval(self, team):
        RuleFactory(team=team, action="two_people")
        return approval_of(team)

    def test_one_person_cannot_sign_twice(self, approval, lead, colead):
        assert sign(lead, approval).is_pending
        with pytest.raises(Conflict, match="another person"):
            sign(lead, approval)
        assert sign(colead, approval).status == "decided"

    def test_an_edit_voids_the_earlier_signature(self, approval, lead, colead):
        before = sign(lead, approval).digest
        edited = sign(colead, approval, edit(amount=70))
        assert edited.is_pending
        assert edited.digest != before
        (standing,) = proposal_states(sign(lead, approval))
        assert [each.decided_by for each in standing.closed_by] == ["colead", "lead"]
        assert (standing.outcome, standing.final_args["amount"]) == ("edit", 70)

    def test_an_edit_that_changes_nothing_is_a_second_signature(self, approval, lead, colead):
        sign(lead, approval)
        assert sign(colead, approval, edit(amount=100)).status == "decided"

    def test_either_can_reject(self, approval, lead, colead):
        sign(lead, approval)
        (standing,) = proposal_states(sign(colead, approval, "reject"))
        assert (standing.outcome, standing.final) == ("reject", None)


@pytest.mark.parametrize(("condition", "cause"), [("amount < 50", "no variable 'amount'"), ("1 +", "Syntax error")])
def test_a_wrong_condition_is_named_on_saving(team, condition, cause):
    with pytest.raises(ValidationError, match=cause):
        Rule(team=team, name="rule", condition=condition).full_clean()


def test_a_condition_may_name_its_own_loop_variable(team):
    rule = Rule(team=team, name="rule", condition="paths.exists(p, p.startsWith('db/')) &&\r\n type(args.n) == int")
    rule.full_clean()
    rule.condition = "paths.exists(p, q.startsWith('db/'))"
    with pytest.raises(ValidationError, match="'q'"):
        rule.full_clean()


def test_an_edit_cannot_slip_past_the_rules_by_breaking_them(bands, team, lead):
    with pytest.raises(Invalid, match="rules cannot pass"):
        sign(lead, approval_of(team, refund(100)), edit(amount="5000"))


def test_an_edit_cannot_reach_a_band_that_may_only_be_rejected(team, lead):
    RuleFactory(team=team, condition="args.amount > 1000", allowed_decisions=["reject"])
    with pytest.raises(Invalid, match="does not let"):
        sign(lead, approval_of(team), edit(amount=5000))


def test_a_rule_rejects_even_where_the_tool_does_not_allow_it(team):
    RuleFactory(team=team, action="reject")
    assert proposal_states(approval_of(team, refund(allowed_decisions=["approve"])))[0].outcome == "reject"


def test_two_people_are_needed_even_where_only_an_edit_is_allowed(team, lead, colead):
    RuleFactory(team=team, action="two_people")
    approval = approval_of(team, refund(allowed_decisions=["edit", "reject"]))
    assert sign(lead, approval, edit(amount=1)).is_pending
    assert sign(colead, approval).status == "decided"


@pytest.mark.parametrize("amount", ["5000", None])
def test_a_rule_that_fails_still_asks_for_its_senior(bands, team, lead, senior, amount):
    approval = approval_of(team, refund(amount))
    with pytest.raises(Forbidden, match="senior"):
        sign(lead, approval)
    assert sign(senior, approval).status == "decided"


def test_the_demands_of_failed_rules_add_to_those_of_the_rule_that_matches(team):
    RuleFactory(team=team, action="two_people", condition="args.amount > 200")
    RuleFactory(team=team, condition="args.amount > 100", allowed_decisions=["approve", "reject"])
    RuleFactory(team=team, action="senior")
    proposal = approval_of(team, refund("5000")).proposals.get()
    assert (proposal.signers_needed, proposal.needs_senior) == (2, True)
    assert proposal.allowed_decisions == ["approve", "reject"]


def test_an_edit_is_refused_while_a_rejecting_rule_cannot_judge_it(team, lead):
    RuleFactory(team=team, action="reject", name="cap", condition="args.amount > 1000")
    approval = approval_of(team, refund("100"))
    with pytest.raises(Invalid, match="cap"):
        sign(lead, approval, edit(amount="5000"))
    assert sign(lead, approval, edit(amount=90)).status == "decided"


def test_another_rules_failure_lets_no_edit_past_a_rejecting_rule(team, lead):
    RuleFactory(team=team, condition="args.missing > 1")
    RuleFactory(team=team, action="reject", name="cap", condition="args.amount > 1000")
    approval = approval_of(team)
    with pytest.raises(Invalid, match="cap"):
        sign(lead, approval, edit(amount=5000))
    assert sign(lead, approval, edit(amount=90)).status == "decided"


def test_a_limit_that_leaves_nothing_leaves_rejection(team):
    RuleFactory(team=team, allowed_decisions=["edit"])
    assert approval_of(team, refund(allowed_decisions=["approve"])).proposals.get().allowed_decisions == ["reject"]


def test_a_limit_leaves_the_models_question_answerable(team):
    RuleFactory(team=team, allowed_decisions=["approve", "reject"])
    assert approval_of(team, question_draft("Why?")).proposals.get().allowed_decisions == ["respond", "reject"]


def test_what_a_rule_would_approve_is_left_to_its_assignee(team, lead, senior):
    switched_on(senior, team)
    RuleFactory(team=team, action="reject")
    approval = approval_of(team, assignee=lead)
    assert approval.is_pending
    assert proposal_states(sign(lead, approval))[0].closed_by[0].user == lead


@pytest.mark.parametrize("how", ["demoted", "removed", "closed"])
def test_a_rule_stays_off_when_its_senior_is_restored(bands, team, senior, how):
    membership = senior.memberships.get()
    if how == "removed":
        membership.delete()
    else:
        membership.role, senior.is_active = ("approver", True) if how == "demoted" else ("senior", False)
        membership.save()
        senior.save()
    assert logged("rule.changed")[-1].facts["changes"] == {"switched_on_by_id": {"before": senior.pk, "after": None}}
    membership.role, senior.is_active = "senior", True
    membership.save()
    senior.save()
    assert approval_of(team, refund(5)).is_pending


def test_a_rule_stays_on_through_other_changes_to_people(bands, team, lead, senior):
    lead.memberships.get().delete()
    senior.save()
    assert not approval_of(team, refund(5)).is_pending
