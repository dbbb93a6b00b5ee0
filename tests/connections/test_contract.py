"""What a connection does on every host."""

import pytest

from reviews.errors import Invalid
from reviews.jobs.kinds import Kind
from reviews.pulls.models import Review
from reviews.repositories.models import Connection, Repository
from tests.connections.conftest import on
from tests.support.pipeline import BUGGY, logged, poll, run_now


def test_repositories_are_discovered_given_to_teams_and_followed(org):
    shop, api, old, _ = map(org.repo, ("shop", "api-users", "old", "sandbox"))
    shop.allow_statuses()
    shop.open_pull({"old.py": BUGGY})
    old.archive()
    said = org.connect("--include", "!SAND*", "--assign", "api-*=backend")
    assert org.teams() == {"shop": "web", "api-users": "backend"}
    assert [org.row(name).gate for name in ("shop", "api-users")] == ["sign-off", "off"]
    assert Connection.objects.get().webhook_url in said

    # What was open before is backlog, and all of a new repository is reviewed.
    fresh = org.repo("api-new")
    fresh.open_pull({"run.py": BUGGY})
    org.look()
    poll(org.row("shop"))
    poll(org.row("api-new"))
    assert [review.repository.name for review in Review.objects.all()] == [fresh.name]

    before = org.row("api-users").pk
    api.rename("users")
    shop.archive()
    old.archive(False)
    org.look()
    assert org.teams() == {"users": "backend", "api-new": "backend", "old": "web"}
    assert (org.row("users").pk, org.row("users").url) == (before, f"{org.url}/users")
    assert org.row("shop").absence == "archived"
    assert len(logged("repository.added")) == 4 and len(logged("repository.changed")) == 2

    # A repository that is made again under its name is another repository.
    shop.archive(False)
    fresh.delete()
    org.repo("api-new")
    org.look()
    gone = Review.objects.get().repository
    assert (gone.is_active, gone.absence) == (False, "missing") and gone != org.row("api-new")
    assert set(org.teams()) == {"shop", "users", "api-new", "old"}


def test_one_webhook_and_one_rotation_serve_every_repository(org, client):
    first, second = org.repo("first"), org.repo("second")
    org.connect(token=first.token)
    first.revoke_token()
    poll(org.row("second"))
    assert "401" in org.row("second").poll_error
    with pytest.raises(Invalid, match="401"):
        org.run("set", org.name, token="mistyped")
    org.run("set", org.name, token=org.token)
    (rotation,) = logged("connection.changed")
    assert "sealed_token" in str(vars(rotation)) and org.token not in str(vars(rotation))
    assert not logged("repository.changed")

    about = (org.row("second").host_id, second.name, second.open_pull({"run.py": BUGGY}).number)
    assert org.announce(client, *about, secret="another") == 403
    assert org.announce(client, *about) == 202
    run_now(Kind.DELIVERY)
    assert Review.objects.get().repository.name == second.name


@on("gitlab")
def test_a_group_comes_with_its_subgroups_and_not_with_its_namesakes(org):
    org.repo("app")
    org.repo("data/etl/jobs")
    org.forge.create_repo(name=f"{org.name}-other/app")
    org.connect("--assign", "data/*=data")
    assert org.teams() == {"app": "web", "data/etl/jobs": "data"}


@pytest.mark.slow
@on("gitea")
def test_gitea_lists_many_pages_of_empty_repositories_and_they_poll_without_error(org):
    org.forge.call("POST", f"/orgs/{org.name}/teams", {"name": "bots", **TEAM})
    bots = org.forge.call("GET", f"/orgs/{org.name}/teams/search?q=bots")["data"][0]["id"]
    org.forge.call("PUT", f"/teams/{bots}/members/bot")
    for number in range(52):
        org.forge.call("POST", f"/orgs/{org.name}/repos", {"name": f"app{number}", "private": True})
    org.connect()
    assert Repository.objects.filter(gate="sign-off", backlog_known=True).count() == 52
    poll(org.row("app51"))
    assert org.row("app51").poll_error == ""


TEAM = {"includes_all_repositories": True, "units_map": {"repo.code": "write", "repo.pulls": "write"}}
