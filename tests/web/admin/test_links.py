"""An admin links people to their accounts on a code host, and sees who is not linked."""

from types import SimpleNamespace

import pytest

from reviews.connections import links
from reviews.hosts.protocol import Person
from reviews.teams.models import User
from reviews.web.accounts import invitations
from reviews.web.accounts.models import Invitation
from reviews.web.admin.base import page_of
from reviews.web.admin.links import likely_accounts
from tests.support.fake_github import FakeGitHub
from tests.support.flaky_proxy import FlakyProxy
from tests.support.pipeline import connect, logged
from tests.web.forms import Form

PAGE = "/admin/teams/user/links/"


@pytest.fixture
def host(team):
    with FakeGitHub() as forge:
        repo = forge.create_repo()
        with FlakyProxy(repo.api_url) as proxy:
            repository = connect(team, repo, api_url=proxy.route(repo.api_url), gate="sign-off")
            yield SimpleNamespace(repo=repo, proxy=proxy, url=repository.api_url)


def accounts(person):
    person.refresh_from_db()
    return [(each.id, each.login) for each in person.accounts]


def typed(**logins):
    return {f"user__{User.objects.get(username=name).pk}": login for name, login in logins.items()}


def test_everyone_is_linked_on_one_page_and_until_then_is_shown_as_not_linked(
    client, admin, host, team, lead, colead, viewer
):
    def warnings():
        return [client.get(url).text.count("Not linked") for url in ("/", "/admin/teams/user/", f"/teams/{team.pk}/")]

    invitation = Invitation(email="Senior@example.invalid", team=team, role="senior")
    invitations.invite(invitation, actor=admin)
    assert warnings() == [1, 2, 2]
    assert "Not linked: colead, lead and senior@example.invalid." in client.get("/").text
    form = Form.at(client, PAGE)
    shown = {name: value for name, [value] in form.values.items() if "-" in name}
    assert shown == {f"user-{colead.pk}": "", f"user-{lead.pk}": "lead", f"invitation-{invitation.pk}": "senior"}
    assert not accounts(lead)

    assert form.send(**typed(colead=" @Author, stranger")).status_code == 302
    assert (accounts(lead), accounts(colead)) == ([("16", "lead")], [("12", "author"), ("15", "stranger")])
    assert warnings() == [0, 0, 0]
    entry = logged("user.changed")[-1]
    assert (entry.actor, entry.facts["changes"]["host_accounts"]["after"][0]["id"]) == ("admin", "16")

    again = Invitation(email="senior@example.invalid", team=team, role="senior")
    invitations.invite(again, actor=admin)
    assert accounts(invitations.accept(again, "sam", None)) == [("17", "senior")]
    assert {"login": "lead", "name": ""} in client.get("/admin/teams/user/members/").json()["members"]


def test_a_wrong_shared_or_outdated_link_saves_nothing_and_keeps_what_was_typed(client, host, lead, senior):
    for logins, problem in (
        (typed(senior="nobody"), "has no account “nobody”"),
        (typed(senior="../x y"), "has no account “../x y”"),
        (typed(senior="LEAD"), "“lead” is linked to lead."),
    ):
        refused = Form.at(client, PAGE).send(**logins)
        assert problem in refused.text and not accounts(lead)
        assert Form(client, refused).values[f"user-{senior.pk}"] == list(logins.values())

    outdated = Form.at(client, PAGE)
    Form.at(client, PAGE).send(**typed(lead="senior", senior="lead"))
    assert "this changed after you opened it" in outdated.send().text
    assert accounts(lead) == [("17", "senior")]
    Form.at(client, PAGE).send(**typed(lead="lead", senior=""))
    assert (accounts(lead), accounts(senior)) == ([("16", "lead")], [])

    host.proxy.refuse(times=100)
    page = client.get(PAGE)
    assert "could not be listed" in page.text
    assert "could not be looked up" in Form(client, page).send(**typed(senior="senior")).text
    assert accounts(lead) == [("16", "lead")]


def test_a_typed_login_is_tied_to_its_account_and_follows_a_rename(client, save, host, lead, senior):
    save(page_of(lead), host_login="@Lead", other_emails="Home <home@example.invalid>; b@example.invalid")
    save(page_of(senior), host_login="mistyped")
    links.look_up_accounts()
    assert (accounts(lead), accounts(senior)) == ([("16", "lead")], [])
    assert lead.other_emails == ["home@example.invalid", "b@example.invalid"]
    assert (lead.is_linked_on(host.url), senior.is_linked_on(host.url)) == (True, False)

    host.repo.rename_user("lead", "renamed")
    host.repo.rename_user("stranger", "lead")
    host.repo.rename_user("updater", "mistyped")  # Who is no member.
    links.look_up_accounts()
    assert (accounts(lead), lead.logins_on(host.url)) == ([("16", "renamed")], {"renamed"})
    assert not accounts(senior)
    entries = len(logged("user.changed"))
    links.look_up_accounts()
    assert len(logged("user.changed")) == entries

    Form.at(client, PAGE).send()
    assert (accounts(senior), senior.host_login, accounts(lead)) == ([("17", "senior")], "", [("16", "renamed")])
    save(page_of(lead), host_login="")
    assert not accounts(lead)


def test_only_a_member_who_fits_one_person_alone_is_suggested(db):
    members = [
        Person("xyz", "1", "ann@example.invalid"),
        Person("ann", "2"),
        Person("bo-berg", "3"),
        Person("cc1", "4", name="Cy Coe"),
        Person("dee", "5"),
    ]
    addresses = ["ann@example.invalid", "bo.berg@example.invalid", "cy_coe@example.invalid"]
    addresses += ["dee@example.invalid", "dee@other.invalid"]
    people = [Invitation(pk=pk, email=address) for pk, address in enumerate(addresses)]
    found = likely_accounts(people, "https://example.invalid/api", members)
    assert {name: member.login for name, (member, _) in found.items()} == {
        "invitation-0": "xyz",
        "invitation-1": "bo-berg",
        "invitation-2": "cc1",
    }
