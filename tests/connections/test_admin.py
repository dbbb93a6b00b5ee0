import pytest

from reviews.repositories.models import Connection
from reviews.web.admin.base import page_of
from tests.connections.conftest import on
from tests.support.factories import TeamFactory
from tests.support.pipeline import logged
from tests.web.forms import Form

ADD = "/admin/pulls/connection/add/"


@pytest.fixture
def client(client, admin):
    client.force_login(admin)
    return client


@on("github")
def test_an_admin_connects_an_organisation_changes_its_patterns_and_removes_it(org, client, team):
    other, _ = TeamFactory(name="backend"), [org.repo(name) for name in ("shop", "api")]
    typed = {"url": f" {org.forge.url}/orgs/{org.name}/repositories ", "kind": "github", "team": team.pk}
    assert "401" in Form.at(client, ADD).send(**typed, token="wrong").text
    page = Form.at(client, ADD).send(**typed, token=f" {org.token}\r\n")["Location"]
    org.look()
    assert org.token not in (shown := client.get(page).text) and "2 connected" in shown
    assert "connected already" in Form.at(client, ADD).send(**typed, token=org.token).text

    Form.at(client, page).send(include="!shop\r\n", team_patterns__0__pattern="API*", team_patterns__0__team=other.pk)
    org.look()
    assert org.teams() == {"api": "backend"} and logged("team_pattern.added")
    assert Form.at(client, page_of(org.row("api"))).send(label="ready").status_code == 302
    assert org.row("api").connection and org.row("api").label == "ready"

    secret = client.post(page_of(Connection.objects.get(), "do", "new_secret")).context["secret"]
    assert org.deliver(client, "ping", {}, secret) == 202

    client.post(page_of(Connection.objects.get(), "delete"), {"post": "yes"})
    assert not org.teams() and logged("connection.removed")
    org.connect()
    assert org.teams() == {"api": "backend", "shop": team.name}


@on("github")
def test_a_connection_that_gates_nothing_says_why(org, client, team):
    org.repo("left-out")
    org.connect("--include", "read-*")
    page = page_of(Connection.objects.get())
    assert "No repository was found" in client.get(page).text and "See the connection" in client.get("/").text

    org.repo("read-only")
    org.look()
    assert "The gate is off in 1 of its repositories" in client.get(page).text
    assert "See the connection" not in client.get("/").text

    Connection.objects.update(gate="off")
    assert "The gate is off in" not in client.get(page).text


@on("github")
def test_bulk_actions_change_what_was_chosen_and_name_what_was_refused(org, client, team):
    repos = [org.repo(name) for name in ("one", "two")]
    org.connect(team="first")
    repos[0].allow_statuses()
    listing, everything = "/admin/pulls/repository/", {"select_across": 1, "_selected_action": 0, "index": 0}
    question = Form(client, client.post(listing, {"action": "change_settings", **everything}), having="chosen")
    org.repo("later")
    org.look()
    assert "at least one" in question.send(apply="yes").text
    question.send(apply="yes", team=team.pk, gate="sign-off")
    assert f"that of {org.name}/two cannot" in client.get(listing).text
    assert org.teams() == {"one": team.name, "two": "first", "later": "first"} and org.row("one").needs_sign_off
    client.post(listing, {"action": "switch_off", "_selected_action": [org.row("two").pk], "index": 0})
    assert set(org.teams()) == {"one", "later"} and len(logged("repository.changed")) == 2
