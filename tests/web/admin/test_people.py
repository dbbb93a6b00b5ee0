from datetime import timedelta

import pytest
from django.test import Client

from reviews.teams.models import Agent, Membership, SiteSettings, Team, User
from reviews.teams.tokens import issue_token
from reviews.web.admin.base import page_of
from tests.support.factories import RuleFactory, UserFactory, holder_of
from tests.web.accounts.helpers import logged, sign_in

PASSWORD = {"password1": "eight ch", "password2": "eight ch"}


def test_a_person_is_added_with_a_password_and_a_team(save, team):
    save("/admin/teams/user/add/", username="new", memberships__0__team=team.pk, **PASSWORD)
    assert sign_in(Client(), "new", "eight ch").status_code == 302
    assert Membership.objects.get(user__username="new").role == "approver"
    added = [logged(kind)[-1] for kind in ("user.added", "member.added")]
    assert [(entry["actor"], entry["channel"]) for entry in added] == [("admin", "admin")] * 2


@pytest.mark.parametrize(
    ("typed", "error"),
    [
        ({"username": "ADMIN"}, "name is taken"),
        ({"email": "ADMIN@example.invalid"}, "admin has that address"),
        ({"password1": "eight ch"}, "passwords differ"),
        ({"password1": "short", "password2": "short"}, "too short"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_saved(save, typed, error):
    assert error in save("/admin/teams/user/add/", **{"username": "new"} | typed).text
    assert User.objects.count() == 1


def test_a_role_changes_and_the_password_stays(save, lead):
    assert save(page_of(lead), memberships__0__role="senior").status_code == 302
    assert logged("member.changed")[0]["facts"]["changes"] == {"role": {"before": "approver", "after": "senior"}}
    assert not logged("user.changed")


def test_an_admin_sets_passwords_and_stays_signed_in(client, save, admin, lead):
    for user in (lead, admin):
        save(page_of(user), **PASSWORD)
    assert client.get("/admin/").status_code == 200
    assert sign_in(Client(), "lead", "eight ch").status_code == 302
    assert [entry["facts"]["name"] for entry in logged("account.secured")] == ["lead", "admin"]


def test_an_account_is_closed_and_never_deleted(client, save, lead):
    token = issue_token(lead)
    assert client.post(page_of(lead, "delete"), {"post": "yes"}).status_code == 403
    save(page_of(lead), is_active=False)
    assert holder_of(token) is None


@pytest.mark.parametrize("field", ["is_admin", "is_active"])
def test_the_last_admin_who_can_sign_in_stays_one(save, admin, field):
    UserFactory(is_admin=True, is_active=False)
    UserFactory(is_admin=True, password=None)
    assert "last admin" in save(page_of(admin), **{field: False}).text
    UserFactory(is_admin=True)
    assert save(page_of(admin), **{field: False}).url == "/"


def test_a_team_is_made_changed_and_deleted(client, save, lead):
    save("/admin/teams/team/add/", name="new", escalate_after=" 1 Day", memberships__0__user=lead.pk)
    team = Team.objects.get(name="new")
    assert (team.escalate_after, team.memberships.get().user) == (timedelta(hours=24), lead)
    assert "not a length of time" in save(page_of(team), escalate_after="24").text
    assert "duplicate" in save(page_of(team), memberships__1__user=lead.pk).text
    client.post(page_of(team, "delete"), {"post": "yes"})
    assert [logged(kind)[0]["team"] for kind in ("member.removed", "team.removed")] == ["new", "new"]


def test_an_agents_token_is_shown_once_and_can_be_revoked(client, save, team):
    token = save("/admin/teams/agent/add/", name="shop", team=team.pk).context["secret"]
    agent = Agent.objects.get()
    assert holder_of(token) == agent
    assert token not in client.get(page_of(agent)).text + client.get(page_of(agent.tokens.get())).text
    first = agent.tokens.get().pk
    client.get(page_of(agent, "do", "new_token"))
    assert agent.tokens.count() == 1
    second = client.post(page_of(agent, "do", "new_token")).context["secret"]
    client.post("/admin/teams/apitoken/", {"action": "revoke", "_selected_action": first, "index": 0})
    assert (holder_of(token), holder_of(second)) == (None, agent)
    assert logged("token.removed")[0]["actor"] == "admin"


def test_an_admin_pauses_posting_and_resumes_it(client, save):
    page = client.get("/admin/teams/sitesettings/").url
    save(page, posting_paused=True, keep_diffs_days="")
    assert (SiteSettings.load().posting_paused, SiteSettings.load().keep_diffs_days) == (True, None)
    assert "Posting is paused" in client.get("/admin/").text
    save(page, posting_paused=False)
    assert logged("settings.changed")[0]["facts"]["changes"] == {"posting_paused": {"before": True, "after": False}}


@pytest.mark.parametrize("how", ["demoted", "closed", "removed"])
def test_the_admin_is_told_when_a_team_loses_its_last_senior(client, save, team, senior, how):
    RuleFactory(team=team, action="senior")
    assert "has no senior" not in client.get("/admin/").text
    if how == "removed":
        answer = client.post(page_of(senior.memberships.get(), "delete"), {"post": "yes"})
    else:
        answer = save(
            page_of(senior), **({"is_active": False} if how == "closed" else {"memberships__0__role": "viewer"})
        )
    assert "core has no senior" in client.get(answer.url).text
    assert "Name a senior of core" in client.get("/admin/").text
