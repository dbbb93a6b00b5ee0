"""A repository is its id on the host, whatever becomes of its name."""

import hmac
import json
from datetime import timedelta

import pytest
from django.db.models import F

from reviews.connections.discovery import discover
from reviews.connections.repositories import save_repository
from reviews.errors import Conflict, Invalid
from reviews.hosts.protocol import HostRefused, HostUnavailable, OutgoingReview, Verdict
from reviews.hosts.visits import visit
from reviews.intake import webhooks
from reviews.intake.models import Delivery
from reviews.pulls.models import Review
from reviews.pulls.source import HostWorkspace
from reviews.repositories.mirrors import mirror_of
from reviews.repositories.models import Connection, Repository
from reviews.teams.models import Team
from tests.connections.conftest import on
from tests.support.factories import RuleFactory
from tests.support.flaky_proxy import FlakyProxy
from tests.support.pipeline import (
    BUGGY,
    WEBHOOK_SECRET,
    connect,
    drafted,
    fresh,
    give_login,
    poll,
    sign,
    work,
    work_later,
)

pytestmark = pytest.mark.slow

GITEA = pytest.param("gitea", marks=pytest.mark.slow)


def polled(repository):
    poll(Repository.objects.get(pk=repository.pk))
    return Repository.objects.get(pk=repository.pk)


def titles(repository):
    return [pull.title for pull in Repository.objects.get(pk=repository.pk).host().open_pulls()]


def test_a_reused_name_shows_each_team_only_its_own_code(org, team, model):
    old = org.repo("vault")
    org.connect(team=team.name)
    first = org.row("vault")
    old.open_pull({"old_secret.py": BUGGY}, title="Of the old one")
    old.rename("attic")
    assert titles(first) == ["Of the old one"]  # This process has now met the redirect.
    org.look()

    org.run("set", org.name, "--assign", "vault=other")
    new = org.repo("vault")
    ref = new.open_pull({"new_secret.py": BUGGY}, title="Of the new one")
    org.look()
    second = org.row("vault")
    review = drafted(second, ref)

    assert org.teams() == {"attic": team.name, "vault": "other"}
    assert (review.pull.title, review.head_sha) == ("Of the new one", new.head(ref))
    assert [file.path for file in review.files.all()] == ["new_secret.py"]
    assert titles(first) == ["Of the old one"]


def test_before_a_rename_is_noticed_nothing_is_read_from_or_written_to_the_names_new_holder(org, team, lead, model):
    old = org.repo("vault")
    old.allow_statuses()
    repository = connect(team, old, gate="findings")
    ref = old.open_pull({"run.py": BUGGY}, title="Of the old one")
    review = drafted(repository, ref)
    old.rename("attic")
    new = org.repo("vault")
    new.allow_statuses()
    other = new.open_pull({"other.py": BUGGY}, title="Of the new one")
    assert other.number == ref.number

    give_login(lead)
    sign(lead, review.approval, verdict=Verdict.APPROVE)
    work_later()
    mirror_of(repository).delete()

    assert fresh(review).status == "posted" and old.public(ref) and old.gate(ref) == "success"
    assert new.public(other) == [] and new.gate(other) is None
    assert titles(repository) == ["Of the old one"]
    assert len(repository.host().threads(review.as_reviewed)) == review.pull.findings.count() > 0
    assert repository.host().git_remote().url == f"{org.url}/attic.git"
    if org.kind == "gitea":  # The fakes do not serve git.
        assert HostWorkspace(fresh(review)).files_containing("subprocess") == ["run.py"]


@on("github", GITEA)
def test_swapped_names_follow_their_repositories(org, team):
    a, b = org.repo("a"), org.repo("b")
    rows = [connect(team, each) for each in (a, b)]
    a.open_pull({"a.py": "a = 1\n"}, title="A"), b.open_pull({"b.py": "b = 1\n"}, title="B")
    a.rename("between"), b.rename("a"), a.rename("b")

    assert [titles(row) for row in rows] == [["A"], ["B"]]
    assert [polled(row).name for row in rows] == [f"{org.name}/b", f"{org.name}/a"]
    assert [[pull.title for pull in row.pulls.all()] for row in rows] == [["A"], ["B"]]


@on("github")
def test_no_renaming_takes_a_repository_out_from_under_a_rule(org, team, admin):
    vault, sandbox, other = map(org.repo, ("vault", "sandbox", "other"))
    rows = [connect(team, each) for each in (sandbox, vault, other)]
    rule = RuleFactory(team=team, action="two_people", condition=f'repository == "{vault.name}" && "a.py" in paths')
    vault.rename("between"), sandbox.rename("vault"), vault.rename("sandbox"), other.rename("another")

    sandbox, vault, other = map(polled, rows)

    assert (vault.name, vault.path) == (f"{org.name}/vault", f"{org.name}/sandbox")
    assert sandbox.name != vault.name and other.name == f"{org.name}/another"
    with pytest.raises(Conflict, match="have it name both"):
        save_repository(actor=admin, repository=vault, name="safe")
    rule.condition = f'repository in ["{vault}", "safe"] && "a.py" in paths'
    rule.save()
    assert save_repository(actor=admin, repository=vault, name="safe").name == "safe"


@on("github", GITEA)
def test_a_repository_that_is_made_again_is_a_new_one(org, team, admin):
    old = org.repo("vault")
    first = connect(team, old)
    old.delete()
    new = org.repo("vault")
    new.open_pull({"run.py": BUGGY})

    assert "does not exist" in polled(first).poll_error and not Review.objects.exists()
    with pytest.raises(Invalid, match="does not exist"):
        save_repository(actor=admin, repository=first, token=new.token)

    second = connect(Team.objects.create(name="other"), new)
    assert (second.name, polled(first).name) == (new.name, f"{new.name}~{first.host_id}")
    assert len(titles(second)) == 1
    with pytest.raises(Invalid, match="connected already"):
        connect(team, new)


@on("github")
def test_a_connection_takes_the_name_that_a_deleted_repository_of_its_own_token_had(org, team):
    old, _ = org.repo("vault"), org.repo("other")
    first = connect(team, old)
    org.connect(team="platform")
    old.delete()
    org.repo("vault")
    org.look()
    assert org.teams() == {f"vault~{first.host_id}": team.name, "vault": "platform", "other": "platform"}


@on("github")
def test_a_transfer_keeps_the_team_and_the_old_name_cannot_add_it_twice(org, team):
    moved = org.repo("vault")
    repository = connect(team, moved)
    moved.current_name = "elsewhere/vault"
    org.forge.repos[moved.current_name] = moved

    after = polled(repository)
    assert (after.name, after.url, after.team) == ("elsewhere/vault", f"{org.forge.url}/elsewhere/vault", team)
    with pytest.raises(Invalid, match="connected already, as elsewhere/vault"):
        connect(team, moved)


@on("github", pytest.param("gitlab", marks=pytest.mark.slow), GITEA)
def test_a_row_without_an_id_learns_it_unless_the_name_is_anothers_by_now(org, team, model):
    kept, lost, idle = org.forge.create_repo({"kept.py": "x = 1\n"}), org.repo("lost"), org.repo("idle")
    rows = [connect(team, each) for each in (kept, lost, idle)]
    for row, repo in zip(rows[:2], (kept, lost), strict=True):
        drafted(row, repo.open_pull({"run.py": BUGGY}))
    Repository.objects.update(host_id=None, created_at=F("created_at") - timedelta(days=1))
    kept.rename(f"kept-{org.name}"), lost.rename("attic"), idle.delete()
    for name in ("lost", "idle"):
        org.forge.create_repo({"other.py": "y = 2\n"}, name=f"{org.name}/{name}").open_pull({"secret.py": BUGGY})

    after = [polled(row) for row in rows]

    assert [row.host_id for row in after] == [rows[0].host_id, None, None]
    assert "none of the commits" in after[1].poll_error and "made later" in after[2].poll_error
    assert Review.objects.count() == 2
    with pytest.raises(HostRefused, match="another repository"):
        after[1].host()


def test_nothing_is_connected_from_another_organisation_that_takes_the_name(org):
    org.repo("ours")
    org.connect()
    if org.kind == "gitea":
        org.forge.call("POST", f"/orgs/{org.name}/rename", {"new_name": f"{org.name}-old"})
        org.forge.call("POST", "/orgs", {"username": org.name})
    else:
        del org.forge.organisation_ids[org.name]
    org.repo("theirs")

    discover(Connection.objects.get().pk)

    assert "another organisation" in Connection.objects.get().discovery_error and org.teams() == {"ours": "web"}


@on("github")
def test_a_webhook_about_another_id_is_refused(org, team):
    repository = connect(team, org.repo("vault"))

    def deliver(host_id):
        payload = {"repository": {"id": host_id, "full_name": repository.path}, "pull_request": {"number": 1}}
        body = json.dumps(payload).encode()
        signature = hmac.digest(WEBHOOK_SECRET.encode(), body, "sha256").hex()
        webhooks.receive(repository.pk, {"X-GitHub-Event": "pull_request", "X-Hub-Signature-256": signature}, body)

    with pytest.raises(Invalid, match="another repository"):
        deliver(repository.host_id + 1)
    assert not Delivery.objects.exists()
    deliver(repository.host_id)
    assert Delivery.objects.count() == 1


@on(GITEA)
def test_a_name_that_changes_hands_in_mid_request_gives_no_pull_request(org, team):
    old, new = org.repo("vault"), org.repo("new")
    ref = new.open_pull({"secret.py": BUGGY})
    with FlakyProxy(old.api_url) as proxy:
        repository = connect(team, old, api_url=proxy.route(old.api_url))
        proxy.before(lambda: (old.rename("attic"), new.rename("vault")), path="/pulls/")
        with pytest.raises(HostUnavailable, match="another repository"):
            repository.host().fetch_pull(ref)


@on("github", GITEA)
@pytest.mark.parametrize("is_alone", [True, False])
def test_a_waiting_review_shows_the_present_name_and_waits_out_an_archiving(org, team, lead, client, model, is_alone):
    repo = org.repo("vault")
    connect(team, repo) if is_alone else org.connect(team=team.name)
    repository, ref = org.row("vault"), repo.open_pull({"run.py": BUGGY})
    review = drafted(repository, ref)
    look = (lambda: polled(repository)) if is_alone else org.look
    client.force_login(lead)

    repo.rename("attic"), repo.archive()
    look()
    inbox = client.get("/").text
    assert f"{org.name}/attic" in inbox and "/vault" not in inbox and "Its repository is archived" in inbox
    assert "It is archived on the host" in client.get(review.get_absolute_url()).text
    assert fresh(review).pull.url.startswith(f"{org.url}/attic/")

    sign(lead, review.approval)
    work_later()
    assert fresh(review).status == "posting" and "archived" in fresh(review).note and repo.public(ref) == []
    repo.archive(False)
    look()
    work()
    assert fresh(review).status == "posted" and repo.public(ref) and org.row("attic").is_active


@on(GITEA)
def test_a_write_never_goes_by_a_name_that_the_visit_learnt_earlier(org, team):
    old, new = org.repo("vault"), org.repo("new")
    ref, other = old.open_pull({"a.py": "a = 1\n"}), new.open_pull({"b.py": "b = 1\n"})
    host = connect(team, old).host()
    with visit():
        pull = host.fetch_pull(ref)
        assert host.find_review(pull, "cs-1") is None
        old.rename("attic"), new.rename("vault")
        host.post_review(pull, OutgoingReview("cs-1", "For the old one.", []))
    assert old.public(ref) and new.public(other) == []


@on(GITEA)
def test_a_pull_request_is_found_although_its_repositorys_last_name_is_anothers(org, team):
    old = org.repo("vault")
    ref = old.open_pull({"a.py": "a = 1\n"}, title="Of the old one")
    host = connect(team, old).host()
    old.rename("attic")
    org.repo("vault")
    assert host.fetch_pull(ref).title == "Of the old one"
