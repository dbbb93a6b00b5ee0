from functools import partial

import pytest
from django.db import connection
from django.test import Client
from django.utils import timezone

from reviews.audit.models import Entry
from reviews.errors import Conflict
from reviews.teams.models import User
from reviews.web.accounts import invitations, mail
from reviews.web.accounts.models import Invitation
from tests.support.factories import PASSWORD, TeamFactory, UserFactory
from tests.support.racing import at_once
from tests.web.accounts.helpers import link_in, logged, signed_in_as

ADDRESS = "newcomer@example.invalid"
ACCOUNT = {"username": "newcomer", "password1": PASSWORD, "password2": PASSWORD}


@pytest.fixture
def invite(admin, team, settings):
    settings.PORTAL_URL = "http://testserver"
    client = Client()
    client.force_login(admin)
    typed = {"email": ADDRESS, "team": team.pk, "role": "senior", "host_login": "new"}
    return lambda **more: client.post("/admin/accounts/invitation/add/", typed | more)


def test_a_mailed_invitation_makes_one_account_with_its_role(client, invite, smtp):
    assert invite().status_code == 302
    link = link_in(smtp.to(ADDRESS)[0].get_content())
    assert client.post(link, ACCOUNT | {"is_admin": "on", "email": "other@example.invalid"}).url == "/"
    user = User.objects.get(username=signed_in_as(client))
    assert (user.email, user.host_login, user.is_admin) == (ADDRESS, "new", False)
    assert list(user.memberships.values_list("team__name", "role")) == [("core", "senior")]
    assert Client().post(link, ACCOUNT | {"username": "second"}).status_code == 404
    assert [logged(kind)[-1]["actor"] for kind in ("invitation.added", "invitation.changed", "member.added")] == [
        "admin",
        "newcomer",
        "newcomer",
    ]


def test_without_mail_the_admin_is_shown_a_link_that_is_stored_nowhere(client, invite):
    answer = invite()
    assert "No mail server is set" in answer.text and "no-store" in answer["Cache-Control"]
    link = link_in(answer.text)
    assert client.get(link).status_code == 200
    assert link.split("/")[-2] not in str([*Invitation.objects.values(), *Entry.objects.values("line")])


def test_when_mail_fails_the_admin_is_shown_the_link(client, invite, smtp):
    smtp.refusal = "550 No"
    answer = invite()
    assert "did not take the message" in answer.text
    assert client.get(link_in(answer.text)).status_code == 200


@pytest.mark.parametrize(
    "end_it",
    [
        lambda invite: Invitation.objects.update(expires_at=timezone.now()),
        lambda invite: Invitation.objects.all().delete(),
        lambda invite: User.objects.update(is_admin=False),
        lambda invite: invite(email=ADDRESS.upper()),
    ],
    ids=["expired", "withdrawn", "sender demoted", "replaced"],
)
def test_an_invitation_that_has_ended_makes_no_account(client, invite, end_it):
    link = link_in(invite().text)
    end_it(invite)
    assert client.post(link, ACCOUNT).status_code == 404


def test_inviting_again_replaces_the_link(client, invite, admin):
    first = link_in(invite().text)
    client.force_login(admin)
    second = link_in(client.post(f"/admin/accounts/invitation/{Invitation.objects.get().pk}/do/invite_again/").text)
    assert (client.get(first).status_code, client.get(second).status_code) == (404, 200)


def test_of_two_who_opened_one_link_only_the_first_gets_an_account(invite):
    invite()
    first, second = Invitation.objects.get(), Invitation.objects.get()
    invitations.accept(first, "one", PASSWORD)
    with pytest.raises(Conflict, match="has been used"):
        invitations.accept(second, "two", PASSWORD)


@pytest.mark.parametrize(
    ("typed", "error"), [({"username": "ADMIN"}, "taken"), ({"password1": "a", "password2": "a"}, "too short")]
)
def test_a_mistake_does_not_use_up_the_invitation(client, invite, typed, error):
    link = link_in(invite().text)
    assert error in client.post(link, ACCOUNT | typed).text
    assert client.post(link, ACCOUNT).status_code == 302


def test_someone_with_an_account_is_not_invited(invite):
    UserFactory(username="known", email=ADDRESS.upper())
    assert "the address of known" in invite().text


@pytest.mark.parametrize(("flags", "role"), [({}, "approver"), ({"is_auditor": "on"}, "viewer")])
def test_with_the_role_left_as_it_is_an_auditor_is_invited_as_a_viewer(client, invite, admin, flags, role):
    client.force_login(admin)
    offered = client.get("/admin/accounts/invitation/add/").context["adminform"].form["role"].value()
    invite(role=offered or "", **flags)
    assert invitations.accept(Invitation.objects.get(), "new", PASSWORD).memberships.get().role == role


def test_an_address_that_is_invited_to_two_teams_joins_both(client, invite):
    first = link_in(invite().text)
    second = link_in(invite(email=ADDRESS.upper(), team=TeamFactory(name="web").pk, role="viewer").text)
    assert "to join core as senior and web as viewer" in client.get(second).text
    client.post(first, ACCOUNT)
    roles = User.objects.get(username="newcomer").memberships.values_list("team__name", "role")
    assert (dict(roles), Invitation.usable().count()) == ({"core": "senior", "web": "viewer"}, 0)


def test_both_clicks_of_a_double_click_sign_in(transactional_db, invite):
    link, clients = link_in(invite().text), [Client(), Client(), Client()]
    answers = [*at_once(*(partial(each.post, link, ACCOUNT) for each in clients[:2])), clients[2].post(link, ACCOUNT)]
    assert [answer.url for answer in answers] == ["/"] * 3
    assert [signed_in_as(each) for each in clients] == ["newcomer"] * 3
    assert clients[0].get(link).url == "/"


def test_a_used_link_signs_in_nobody_without_the_password(client, invite):
    link = link_in(invite().text)
    Client().post(link, ACCOUNT)
    assert client.post(link, ACCOUNT | {"password1": "another", "password2": "another"}).status_code == 404
    assert (signed_in_as(client), logged("account.sign_in_failed")[0]["facts"]["reason"]) == (None, "wrong password")


def test_accepting_counts_as_a_fresh_sign_in(client, invite):
    client.post(link_in(invite().text), ACCOUNT)
    assert logged("account.signed_in")[-1]["facts"]["method"] == "invitation"
    assert client.get("/accounts/2fa/totp/activate/").status_code == 200


def test_the_mail_goes_only_after_the_commit(transactional_db, invite, smtp, monkeypatch):
    inside, send = [], mail.send
    monkeypatch.setattr(mail, "send", lambda *args: inside.append(connection.in_atomic_block) or send(*args))
    invite()
    assert (inside, len(smtp.messages)) == ([False], 1)


def test_a_pasted_list_invites_each_new_address_once_or_nobody(invite, lead, smtp):
    pasted = f"Lead <{lead.email}>; One <one@example.invalid>\r\nONE@example.invalid, two@example.invalid"
    assert "belongs to one person" in invite(email=pasted).text
    faulty = invite(email=f"{pasted}\nthree@", host_login="")
    assert "Line 3" in faulty.text and "two@example.invalid" in faulty.text and not Invitation.objects.exists()

    assert invite(email=pasted, host_login="").status_code == 302
    links = {name: link_in(smtp.to(f"{name}@example.invalid")[0].get_content()) for name in ("one", "two")}
    assert len(smtp.messages) == Invitation.objects.filter(role="senior", team__name="core").count() == 2
    Client().post(links["two"], ACCOUNT)
    assert User.objects.get(username="newcomer").email == "two@example.invalid"

    smtp.refusal = "550 No"
    shown = invite(email=f"{pasted}, three@example.invalid", host_login="")
    assert f"Add them on the team&#x27;s page: {lead.email}, two@example.invalid" in shown.text
    rows = dict(row.split("\t") for row in shown.context["secret"].splitlines())
    assert list(rows) == ["one@example.invalid", "three@example.invalid"]
    assert all(address in Client().get(link).text for address, link in rows.items())
