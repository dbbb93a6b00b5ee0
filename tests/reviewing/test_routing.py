from datetime import timedelta

import pytest
from django.utils import timezone

from reviews.approvals.absence import go_away
from reviews.approvals.models import Approval
from reviews.approvals.routing import route, routed_names
from reviews.approvals.settling import settle_overdue
from reviews.approvals.state import proposal_states
from reviews.errors import Invalid
from reviews.gate.owners import approvers_named
from reviews.notices import announcing
from reviews.notices.audience import should_notify
from reviews.notices.models import Notice
from reviews.teams.models import User
from tests.support.factories import MembershipFactory, RuleFactory, approval_of, member
from tests.support.pipeline import BUGGY, connect, drafted, give_login, logged, sign
from tests.web.forms import Form

OWNERS = "@LEAD-on-host @viewer-on-host @writer @stranger"
FILES = {
    "github": {".github/CODEOWNERS": f"* @colead-on-host\n*.py {OWNERS}\n", "CODEOWNERS": "* @colead-on-host\n"},
    "gitlab": {".gitlab/CODEOWNERS": f"[Code] {OWNERS}\n*.py\n[Docs] @colead-on-host\n*.md\n"},
    "gitea": {".gitea/CODEOWNERS": f".*\\\\.py {OWNERS}\n!.*\\\\.py @colead-on-host\n"},
}


def mine(client, user):
    client.force_login(user)
    return len(client.get("/?tab=mine").context["page"].rows)


def routed(team, *owners, **fields):
    approval = approval_of(team, **fields)
    route(approval, owners)
    approval.save()
    return approval


def now_with(approval):
    approval = Approval.objects.get(pk=approval.pk)
    return approval.assignee.username if approval.assignee else routed_names(approval)


def test_a_review_goes_to_the_bases_owners_who_may_decide(
    transactional_db, repo, client, api, team, lead, colead, viewer
):
    give_login(lead, colead, viewer)
    repository = connect(team, repo, authors_may_decide=True)
    ref = repo.open_pull({"run.py": BUGGY})
    repo.change_base(ref, FILES[repo.kind])
    writer = member(team, "approver", "writer")
    writer.host_login = f"writer, {repository.host().fetch_pull(ref).author}"
    writer.save()
    approval = drafted(repository, ref).approval

    assert api(lead).get(f"/api/v1/approvals/{approval.pk}/").json()["routed_to"] == ["lead"]
    assert logged("approval.opened")[0].facts["routed_to"] == ["lead"]
    assert [mine(client, each) for each in (lead, colead, writer)] == [1, 0, 0]
    assert sign(colead, approval).status == "decided"


def test_an_owner_is_a_login_an_address_or_a_team_of_that_name(team, lead, colead, outsider):
    give_login(lead, outsider)
    payments = MembershipFactory(user=colead, team__name="Card Payments").team
    MembershipFactory(user=outsider, team=payments)
    named = {"@lead-on-host": [lead], lead.email: [lead], "@acme/card-payments": [colead], "@outsider-on-host": []}
    assert approvers_named([*named, "@colead"], team.pk, "") == named | {"@colead": []}


@pytest.mark.parametrize(("action", "is_told"), [("ask", False), ("senior", True), ("two_people", True)])
def test_others_are_told_only_if_the_owners_cannot_finish_it_or_time_runs_out(team, lead, senior, action, is_told):
    RuleFactory(team=team, action=action)
    approval = routed(team, lead)
    told = [
        should_notify(each, senior, "senior", approval, proposal_states(approval)) for each in ("opened", "expiring")
    ]
    assert told == [is_told, True]


def test_work_moves_to_the_deputy_on_record_and_routed_work_comes_back(client, settings, team, lead, colead):
    settings.MAIL_CONFIGURED = True
    by_owners, assigned = routed(team, lead), approval_of(team, assignee=lead)
    announcing.announce_approvals()
    client.force_login(lead)
    form = Form.at(client, "/settings/away/")
    assert "must be after today" in form.send(back_on="2020-01-01").text
    form.send(deputy=colead.pk, back_on="2999-01-01")
    later = approval_of(team, assignee=lead)
    settle_overdue()
    announcing.announce_approvals()

    assert [now_with(each) for each in (by_owners, assigned, later)] == [["colead"], "colead", "colead"]
    assert Notice.objects.filter(user=colead, channel="email").count() == mine(client, colead) == 3
    (entry,) = logged("approval.rerouted")
    assert (entry.facts["before"], entry.facts["after"], entry.facts["cause"]) == (
        ["lead"],
        ["colead"],
        "lead is away.",
    )
    assert len(logged("approval.reassigned")) == 2 and "deputy_id" in logged("user.changed")[-1].facts["changes"]

    User.objects.filter(pk=lead.pk).update(back_at=timezone.now() - timedelta(seconds=1))
    settle_overdue()
    assert [now_with(each) for each in (by_owners, assigned)] == [["lead"], "colead"]


@pytest.mark.parametrize("is_deputy", [True, False])
@pytest.mark.parametrize(
    "lose_the_right",
    [
        lambda user: User.objects.filter(pk=user.pk).update(is_active=False),
        lambda user: user.memberships.update(role="viewer"),
        lambda user: user.memberships.all().delete(),
    ],
    ids=["closed", "demoted", "removed"],
)
def test_work_is_routed_again_when_its_person_can_no_longer_decide(
    client, settings, team, lead, colead, senior, lose_the_right, is_deputy
):
    settings.MAIL_CONFIGURED = True
    owner = lead if is_deputy else colead
    alone, shared = routed(team, owner), routed(team, owner, senior)
    go_away(actor=lead, deputy=colead)
    announcing.announce_approvals()
    assert [sorted(now_with(each)) for each in (alone, shared)] == [["colead"], ["colead", "senior"]]

    lose_the_right(colead)
    settle_overdue()
    settle_overdue()
    announcing.announce_approvals()
    assert [now_with(each) for each in (alone, shared)] == [[], ["senior"]]
    assert sum("can no longer decide" in entry.facts["cause"] for entry in logged("approval.rerouted")) == 2
    assert Notice.objects.filter(user=senior, approval=alone, channel="email").exists()
    client.force_login(lead)
    assert "colead cannot decide for core" in client.get("/settings/away/").text


def test_a_deputy_gains_no_right(team, lead, colead, senior, viewer, outsider):
    for nobody in (viewer, outsider, senior):
        with pytest.raises(Invalid, match="cannot be your deputy"):
            go_away(actor=senior, deputy=nobody)
    other_team = MembershipFactory(user=senior).team
    own_pull = routed(team, senior, contributors=["login:lead"])
    kept = [approval_of(other_team, assignee=senior), approval_of(team, assignee=senior, contributors=["login:lead"])]
    RuleFactory(team=team, action="senior")
    kept.append(approval_of(team, assignee=senior))
    go_away(actor=senior, deputy=lead)
    settle_overdue()
    assert [now_with(each) for each in (own_pull, *kept)] == [[], "senior", "senior", "senior"]
    assert len(logged("approval.escalated")) == 3

    go_away(actor=lead, deputy=colead)
    assert [now_with(each) for each in (own_pull, *kept)] == [["colead"], "senior", "colead", "senior"]
    go_away(actor=colead, deputy=senior)
    assert now_with(own_pull) == []
