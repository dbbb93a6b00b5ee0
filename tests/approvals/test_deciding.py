from datetime import timedelta

import pytest
from django.db import IntegrityError, connection, transaction
from django.utils import timezone

from reviews.approvals import settling
from reviews.approvals.agents import update_agent
from reviews.approvals.assigning import reassign
from reviews.approvals.choices import Choice
from reviews.approvals.deciding import decide
from reviews.approvals.models import Approval, Decision, Proposal
from reviews.approvals.opening import add_proposals
from reviews.approvals.state import proposal_states
from reviews.audit import log
from reviews.errors import Conflict, Forbidden, Invalid, NotFound, Refusal
from tests.support.factories import AgentFactory, RuleFactory, approval_of, member, refund
from tests.support.pipeline import edit, logged, save_changes, sign
from tests.support.racing import at_once


def test_a_decision_and_its_entry_name_the_person_their_role_and_both_texts(team, lead):
    approval = sign(lead, approval_of(team), edit(amount=80))

    (standing,) = proposal_states(approval)
    (entry,) = logged("approval.decided")
    assert (approval.status, standing.final_args) == ("decided", {"order": "A-1", "amount": 80})
    assert (entry.data["actor"], entry.data["role"], entry.data["approval"]) == ("lead", "approver", str(approval.pk))
    (facts,) = entry.facts["decisions"]
    assert (facts["draft"], facts["final"]) == (standing.proposal.draft_id, standing.final.pk)


def test_a_decision_is_not_kept_without_its_entry(team, lead, monkeypatch):
    approval = approval_of(team)
    monkeypatch.setattr(log, "_append", lambda pending: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        sign(lead, approval)
    assert not Decision.objects.exists()
    assert Approval.objects.get().status == "pending"


@pytest.mark.parametrize(
    ("who", "refusal"), [("viewer", Forbidden), ("auditor", Forbidden), ("admin", Forbidden), ("outsider", NotFound)]
)
def test_only_an_owner_decides_and_the_attempt_is_logged(request, team, who, refusal):
    with pytest.raises(refusal):
        sign(request.getfixturevalue(who), approval_of(team))
    assert not Decision.objects.exists()
    assert [(entry.data["actor"], entry.outcome) for entry in logged("approval.decision_refused")] == [(who, "refused")]


def test_an_agent_cannot_decide_even_its_own(team):
    agent = AgentFactory(team=team)
    with pytest.raises(Forbidden):
        sign(agent, approval_of(team, agent=agent))


def test_ownership_is_judged_when_deciding(team, lead):
    approval = approval_of(team)
    lead.memberships.all().delete()
    with pytest.raises(NotFound):
        sign(lead, approval)
    assert sign(member(team, "approver", "newcomer"), approval).status == "decided"


def test_an_account_closed_a_moment_ago_cannot_decide(team, lead):
    type(lead).objects.filter(pk=lead.pk).update(is_active=False)
    with pytest.raises(Forbidden):
        sign(lead, approval_of(team))


@pytest.mark.parametrize("typed", ["Author", "@author", "other, author "])
def test_an_author_is_known_by_their_login_however_it_was_typed(team, lead, typed):
    lead.host_login = typed
    with pytest.raises(Forbidden, match="contributed"):
        sign(lead, approval_of(team, contributors=["login:author"]))


@pytest.mark.parametrize("second", ["approve", "reject"])
def test_of_two_decisions_at_once_one_wins_and_the_other_is_told_who(transactional_db, team, lead, colead, second):
    for _ in range(10):
        approval = approval_of(team)
        proposal = str(approval.proposals.get().pk)

        def answer(actor, kind, approval=approval, proposal=proposal):
            choices = [Choice(proposal, kind)]
            return lambda: decide(actor=actor, approval_id=approval.pk, digest=approval.digest, choices=choices)

        results = at_once(answer(lead, "approve"), answer(colead, second))

        (lost,) = [each for each in results if isinstance(each, Refusal)]
        decision = Decision.objects.get(proposal=proposal)
        assert lost.code == "already_decided"
        assert f"by {decision.decided_by}: {decision.type}" in lost.detail


def test_a_decision_after_the_expiry_is_refused_before_any_sweep(team, lead):
    approval = approval_of(team, expires_at=timezone.now() - timedelta(seconds=1))
    with pytest.raises(Conflict) as refused:
        sign(lead, approval)
    assert refused.value.code == "expired"
    assert Approval.objects.get().status == "expired"


def test_the_sweep_expires_only_what_is_overdue_and_logs_it_once(team):
    overdue, _ = approval_of(team, expires_at=timezone.now()), approval_of(team)
    settling.settle_overdue()
    settling.settle_overdue()
    assert list(Approval.objects.filter(status="expired")) == [overdue]
    assert [entry.approval for entry in logged("approval.expired")] == [str(overdue.pk)]


def test_an_approval_left_waiting_escalates_once(team):
    team.escalate_after = timedelta(hours=1)
    team.save()
    old, _ = approval_of(team, created_at=timezone.now() - timedelta(hours=2)), approval_of(team)
    settling.settle_overdue()
    settling.settle_overdue()
    assert [entry.approval for entry in logged("approval.escalated")] == [str(old.pk)]


def test_an_added_proposal_voids_the_digest_that_was_seen(team, lead):
    approval = approval_of(team)
    seen, choices = approval.digest, [Choice(str(approval.proposals.get().pk), "approve")]
    add_proposals(approval, [refund(5)])
    with pytest.raises(Conflict) as refused:
        decide(actor=lead, approval_id=approval.pk, digest=seen, choices=choices)
    assert refused.value.code == "changed"


def test_an_assignee_alone_decides_until_a_senior_reassigns(team, lead, colead, senior):
    approval = approval_of(team, assignee=lead)
    for other in (colead, senior):
        with pytest.raises(Forbidden, match="assigned to lead"):
            sign(other, approval)
    with pytest.raises(Forbidden):
        reassign(actor=lead, approval_id=approval.pk, assignee="colead")
    with pytest.raises(Invalid):
        reassign(actor=senior, approval_id=approval.pk, assignee="nobody")
    reassign(actor=senior, approval_id=approval.pk, assignee=" CoLead")
    with pytest.raises(Forbidden):
        sign(lead, approval)
    assert sign(colead, approval).status == "decided"


def test_an_edit_is_checked_against_the_tools_schema(team, lead):
    approval = approval_of(team, refund(schema={"properties": {"amount": {"type": "number", "maximum": 100}}}))
    with pytest.raises(Invalid, match="amount: 101 is greater"):
        sign(lead, approval, edit(amount=101))
    assert sign(lead, approval, edit(amount=99)).status == "decided"


def test_a_schemas_reference_is_never_fetched(team, lead, tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    approval = approval_of(team, refund(schema={"$ref": (tmp_path / "schema.json").as_uri()}))
    with pytest.raises(Invalid, match="reference"):
        sign(lead, approval, edit(amount=1))


@pytest.mark.parametrize("model_class", [Decision, Proposal])
def test_the_database_keeps_proposals_and_decisions_as_they_are(team, lead, model_class):
    sign(lead, approval_of(team))
    table = model_class._meta.db_table
    for statement in (f"UPDATE {table} SET id = id", f"DELETE FROM {table}", f"TRUNCATE {table} CASCADE"):
        with pytest.raises(IntegrityError, match="append-only"), transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
            cursor.execute(statement)


def test_what_its_assignee_cannot_finish_escalates_at_once(team, lead, colead, senior):
    RuleFactory(team=team, action="senior", condition="args.amount == 1")
    RuleFactory(team=team, action="two_people", condition="args.amount == 2")
    stuck = [approval_of(team, refund(1), assignee=lead), sign(lead, approval_of(team, refund(2), assignee=lead))]
    stuck.append(approval_of(team, assignee=colead))
    colead.memberships.all().delete()
    approval_of(team, refund(1), assignee=senior)
    approval_of(team, refund(2), assignee=lead)
    settling.settle_overdue()
    assert set(Approval.objects.exclude(escalated_at=None)) == set(stuck)


def test_an_agents_new_team_takes_over_what_waits(team, lead, outsider):
    agent = AgentFactory(team=team)
    approval = approval_of(team, agent=agent, assignee=lead)
    agent.team = outsider.memberships.get().team
    update_agent(actor=None, agent=agent)
    with pytest.raises(NotFound):
        sign(lead, approval)
    assert sign(outsider, approval).status == "decided"
    (entry,) = logged("approval.reassigned")
    assert (entry.approval, entry.facts["before"], entry.facts["after"]) == (str(approval.pk), "lead", None)


def test_a_review_cannot_be_assigned_to_its_author(team, lead, senior):
    lead.host_login = "octo"
    lead.save()
    with pytest.raises(Invalid, match="contributed"):
        reassign(actor=senior, approval_id=approval_of(team, contributors=["login:octo"]).pk, assignee="lead")


@pytest.mark.parametrize(("login", "escalations"), [("other, @OCTO", 1), ("octopus", 0)])
def test_an_assignee_who_turns_out_to_be_the_author_escalates_it(team, lead, login, escalations):
    approval_of(team, contributors=["login:octo"], assignee=lead)
    lead.host_login = login
    lead.save()
    settling.settle_overdue()
    assert len(logged("approval.escalated")) == escalations


@pytest.mark.parametrize("amount", [19.99, 0.07, 20, 1e308])
def test_a_multiple_is_judged_in_decimal(team, lead, amount):
    approval = approval_of(team, refund(schema={"properties": {"amount": {"multipleOf": 0.01}}}))
    with pytest.raises(Invalid, match=r"19.999 is not a multiple of 0.01"):
        sign(lead, approval, edit(amount=19.999))
    assert sign(lead, approval, edit(amount=amount)).status == "decided"


def test_a_repositorys_move_logs_the_assignee_that_it_clears(lead, senior, outsider, repository, waiting_review):
    reassign(actor=senior, approval_id=waiting_review.approval_id, assignee="lead")
    repository.team = outsider.memberships.get().team
    save_changes(repository)
    assert [entry.facts["after"] for entry in logged("approval.reassigned")] == ["lead", None]
