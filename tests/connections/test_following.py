"""The portal's own logic, on one host."""

import pytest
from django.core.management import call_command

from portal import doctor
from reviews.connections.discovery import discover
from reviews.hosts.locate import locate_organisation
from reviews.jobs.kinds import Kind
from reviews.pulls.models import Review
from reviews.repositories.models import Connection, Repository, split_patterns
from tests.connections.conftest import on
from tests.support.pipeline import BUGGY, ask, connect, poll, seconds_until


def test_pasted_addresses_and_patterns_read_like_clean_ones():
    for pasted, url in {
        "\ufeff GitHub.com/acme/ ": "https://github.com/acme",
        "<https://www.github.com/orgs/acme/repositories?type=all>": "https://github.com/acme",
        "https://gitlab.com/groups/acme/data/-/edit": "https://gitlab.com/acme/data",
        "https://me:secret@gitlab.example.com/acme/data/etl": "https://gitlab.example.com/acme/data/etl",
        "https://gitea.example.com/git/org/acme/dashboard": "https://gitea.example.com/git/acme",
    }.items():
        assert locate_organisation(pasted).url == url
    for pasted in ("https://github.com/acme/app", "https://github.com", "acme", "/srv/git", ""):
        with pytest.raises(ValueError, match="organisation"):
            locate_organisation(pasted)
    assert split_patterns("\ufeff'Web-*',\r\n\r\n api ;!old/") == ["web-*", "api", "!old"]


@on("github")
def test_a_repository_connected_by_itself_is_left_alone_until_it_joins(org, team, monkeypatch):
    alone, _ = org.repo("alone"), org.repo("other")
    own = connect(team, alone)
    ask(own, alone.open_pull({"run.py": BUGGY}))
    alone.rename("renamed")
    org.connect(team="platform")
    assert org.teams() == {"alone": team.name, "other": "platform"} and not org.row("alone").connection

    Repository.objects.filter(pk=own.pk).update(account="earlier#1")
    org.run("join", own.name)
    assert org.row("alone").former_accounts.startswith("earlier#1@")
    alone.revoke_token()
    org.look()
    assert org.row("renamed").host().check_access() and org.row("renamed").pk == own.pk

    monkeypatch.setenv("HOST_TOKEN", org.forge.issue_token())
    call_command("repo", "set", f"{org.name}/renamed")
    org.look()
    assert not org.row("renamed").connection and Repository.objects.count() == 2


@on("github")
def test_what_an_admin_chose_outlasts_patterns_swaps_and_outages(org):
    a, b, off = map(org.repo, ("a", "b", "off"))
    org.connect()
    ids = org.row("a").pk, org.row("b").pk
    call_command("repo", "set", a.name, "--team", "chosen")
    Repository.objects.filter(name=off.name).update(is_active=False)
    org.connect("--include", "*", team="second")
    assert org.teams() == {"a": "chosen", "b": "second"}

    a.rename("b"), b.rename("a")
    for archived in (True, False):
        off.archive(archived)
        org.look()
    assert (org.row("b").pk, org.row("a").pk) == ids and set(org.teams()) == {"a", "b"}

    del org.forge.tokens[org.token]
    discover(Connection.objects.get().pk)
    assert "401" in Connection.objects.get().discovery_error and set(org.teams()) == {"a", "b"}
    assert doctor.organisation(Connection.objects.get()).state == "failed"


@on("github")
def test_a_working_webhook_slows_polling_until_it_misses_a_change(org, client):
    quiet, busy = org.repo("quiet"), org.repo("busy")
    org.connect("--include", "!left-out")
    Repository.objects.update(created_at="2020-01-01T00:00Z")

    def is_slow(name):
        return seconds_until(Kind.POLL, org.row(name).pk) > 200

    def asks_for_discovery(host_id, name):
        Connection.objects.get().schedule_discovery(3600)
        assert org.announce(client, host_id, name, 1) == 202
        return seconds_until(Kind.DISCOVERY, None) <= 1

    assert asks_for_discovery(1, f"{org.name}/new") and asks_for_discovery(org.row("quiet").host_id, f"{quiet.name}2")
    assert not asks_for_discovery(1, f"{org.name}/left-out") and not asks_for_discovery(1, "elsewhere/app")
    poll(org.row("quiet"))
    assert is_slow("quiet")

    busy.open_pull({"run.py": BUGGY})
    poll(org.row("busy"))
    assert Review.objects.exists() and not is_slow("quiet") and not Connection.objects.get().webhook_works
