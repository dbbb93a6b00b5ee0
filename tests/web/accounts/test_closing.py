"""What closing an account ends, and what a reload does not repeat."""

import pytest
from django.core.management import call_command
from django.test import Client

from reviews.errors import Conflict, Forbidden
from reviews.teams import tokens
from reviews.teams.models import Agent, User
from reviews.teams.people import update_user
from reviews.teams.tokens import create_token, issue_token
from reviews.web.accounts import invitations
from reviews.web.accounts.models import Invitation
from reviews.web.admin.base import page_of
from tests.support.factories import AgentFactory, UserFactory, holder_of
from tests.support.racing import at_once
from tests.web.accounts.helpers import link_in
from tests.web.forms import Form


def set_active(user, is_active):
    user = User.objects.get(pk=user.pk)
    user.is_active = is_active
    update_user(actor=None, user=user)


@pytest.mark.parametrize("closed_by_an_earlier_release", [False, True])
def test_reopening_revives_no_session_token_or_invitation(client, admin, team, closed_by_an_earlier_release):
    leaver = UserFactory(is_admin=True)
    client.force_login(leaver)
    token = issue_token(leaver)
    invitations.invite(Invitation(email="new@example.invalid", team=team), actor=leaver)
    if closed_by_an_earlier_release:
        User.objects.filter(pk=leaver.pk).update(is_active=False)
    else:
        set_active(leaver, False)
    set_active(leaver, True)
    assert (client.get("/settings/").status_code, holder_of(token)) == (302, None)
    assert closed_by_an_earlier_release or not Invitation.usable()
    client.force_login(User.objects.get(pk=leaver.pk))
    assert client.get("/settings/").status_code == 200


def test_any_other_change_ends_nothing(client, lead):
    client.force_login(lead)
    token = issue_token(lead)
    lead.host_login = "octo"
    update_user(actor=None, user=lead)
    assert (client.get("/settings/").status_code, holder_of(token)) == (200, lead)


def test_only_an_admin_changes_an_account_and_never_the_last_admins(admin, lead):
    with pytest.raises(Forbidden):
        update_user(actor=lead, user=lead)
    with pytest.raises(Conflict, match="last admin"):
        set_active(admin, False)


def test_two_admins_cannot_demote_each_other_at_once(transactional_db, admin):
    other = UserFactory(is_admin=True)

    def demote(actor, user):
        user = User.objects.get(pk=user.pk)
        user.is_admin = False
        update_user(actor=actor, user=user)

    at_once(lambda: demote(admin, other), lambda: demote(other, admin))
    assert User.objects.filter(is_admin=True).count() == 1


def test_a_token_is_made_only_by_its_holder_or_for_an_agent_by_an_admin(admin, lead, team):
    agent = AgentFactory(team=team)
    for actor, holder in ((admin, lead), (lead, agent)):
        with pytest.raises(Forbidden):
            create_token(actor=actor, holder=holder)
    assert holder_of(create_token(actor=admin, holder=agent)) == agent


def test_the_limit_on_tokens_holds_on_the_page_in_the_command_and_in_a_race(
    transactional_db, client, lead, monkeypatch
):
    monkeypatch.setattr(tokens, "MAX_TOKENS", 1)
    at_once(*[lambda: create_token(actor=lead, holder=lead)] * 3)
    client.force_login(lead)
    assert "which is the limit" in client.post("/settings/tokens/", {"name": "more"}).text
    with pytest.raises(Conflict, match="limit"):
        call_command("token", "add", "lead")
    assert lead.tokens.count() == 1


def test_reloading_a_page_that_shows_a_token_makes_no_second_one(client, admin, team):
    client.force_login(admin)
    own = Form.at(client, "/settings/tokens/", "once")
    new_agent = Form.at(client, "/admin/teams/agent/add/", "once")
    for _ in range(2):
        answers = own.send(name="laptop"), new_agent.send(name="shop", team=team.pk)
    assert "nothing was repeated" in client.get(answers[0].url).text
    agent = Agent.objects.get()
    another = Form.at(client, page_of(agent, "do", "new_token"), "once")
    assert [another.send().status_code for _ in range(2)] == [200, 302]
    assert (answers[1].status_code, admin.tokens.count(), agent.tokens.count()) == (302, 1, 2)


def test_reloading_a_page_that_shows_an_invitation_keeps_its_link(client, admin, team):
    def link_works_after_a_reload(form, **typed):
        link = link_in(form.send(**typed).text)
        assert "nothing was repeated" in client.get(form.send(**typed).url).text
        return Client().get(link).status_code == 200

    client.force_login(admin)
    first = Form.at(client, "/admin/accounts/invitation/add/", "once")
    assert link_works_after_a_reload(first, email="new@example.invalid", team=team.pk)
    assert link_works_after_a_reload(Form.at(client, page_of(Invitation.objects.get(), "do", "invite_again"), "once"))


def test_reopening_revives_no_password_reset_link(client, lead, smtp):
    client.post("/accounts/password/reset/", {"email": lead.email})
    link = link_in(smtp.messages[0].get_content())
    assert "password1" in Client().get(link, follow=True).text
    set_active(lead, False)
    set_active(lead, True)
    assert "password1" not in Client().get(link, follow=True).text
