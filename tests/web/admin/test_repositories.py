from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.db import connection

from reviews.audit.models import Entry
from reviews.hosts.github.host import GitHub
from reviews.repositories.models import Lesson, Repository
from reviews.sealing import unseal
from reviews.web.admin.base import page_of
from tests.support.factories import TeamFactory
from tests.support.fake_github import FakeGitHub
from tests.support.git_repo import GitRepo
from tests.support.pipeline import fresh
from tests.web.accounts.helpers import logged

ADD = "/admin/pulls/repository/add/"


@pytest.fixture(scope="module")
def forge():
    with FakeGitHub() as forge:
        yield forge


@pytest.fixture
def hosted(forge):
    return forge.create_repo({"app.py": "x = 1\n"})


@pytest.fixture
def add(save, hosted, team):
    typed = {"url": f" {hosted.url}/pull/1/files ", "team": team.pk, "token": f" {hosted.token}\n"}
    return lambda **more: save(ADD, **typed | more)


def test_a_pasted_link_connects_and_its_secrets_are_never_shown(client, add, hosted):
    assert add(webhook_secret="s3cret-of-hook", expires_after="36 hours").status_code == 302
    repository = Repository.objects.get()
    assert (repository.kind, repository.url, repository.expires_after) == ("github", hosted.url, timedelta(hours=36))
    assert (unseal(repository.sealed_token), unseal(repository.sealed_webhook_secret)) == (
        hosted.token,
        "s3cret-of-hook",
    )
    page = client.get(page_of(repository)).text
    assert repository.webhook_url in page and 'value="36h"' in page
    seen = page + str(list(Entry.objects.values("line")))
    assert not any(secret in seen for secret in (hosted.token, "s3cret-of-hook", repository.sealed_token))


def test_a_github_app_connects_with_its_key(add, hosted):
    credential = hosted.install_app()
    add(token=credential.secret, app_id=credential.app_id)
    assert Repository.objects.get().account.startswith("review-app[bot]")


@pytest.mark.parametrize("wanted", [False, True])
def test_the_backlog_is_reviewed_only_when_asked_for(add, hosted, wanted):
    hosted.open_pull({"app.py": "x = 2\n"})
    add(review_backlog=wanted)
    assert Repository.objects.get().pulls.filter(is_backlog=True).exists() != wanted


def test_the_host_is_asked_outside_any_transaction(add, save, hosted, transactional_db, monkeypatch):
    inside, check_access = [], GitHub.check_access
    monkeypatch.setattr(
        GitHub, "check_access", lambda host: inside.append(connection.in_atomic_block) or check_access(host)
    )
    add()
    save(page_of(Repository.objects.get()), token=hosted.token)
    assert inside == [False, False]


@pytest.mark.parametrize(
    ("typed", "error"),
    [
        ({"token": "not-this-token"}, "token"),
        ({"token": ""}, "needs a token"),
        ({"url": "/no/such/folder"}, "There is no folder"),
        ({"url": ""}, "required"),
        ({"expires_after": "72"}, "not a length of time"),
        ({"ignore": "docs/\n[oops"}, "Line 2"),
    ],
)
def test_a_mistake_appears_on_the_form_and_nothing_is_saved(add, hosted, typed, error):
    answer = add(**typed)
    assert error in str(answer.context["errors"])
    assert hosted.token not in answer.text and not Repository.objects.exists()


def test_a_repository_or_a_name_is_connected_once(add, forge):
    add(name="app")
    assert "connected already" in add().text
    other = forge.create_repo({"a": "a\n"})
    assert "has that name already" in add(url=other.url, kind="github", token=other.token, name="APP").text


def test_settings_change_without_the_host_and_keep_the_secrets(client, add, save, hosted):
    add(ignore="docs/\n*.snap")
    repository = Repository.objects.get()
    assert "connection works" in client.post(page_of(repository, "do", "test_connection"), follow=True).text
    hosted.revoke_token()
    save(page_of(repository), max_findings=5)
    changes = logged("repository.changed")[0]["facts"]["changes"]
    inherited = changes.pop("inherited")
    assert set(inherited["before"]) - set(inherited["after"]) == {"max_findings"}
    assert changes == {"max_findings": {"before": 15, "after": 5}}
    assert "max findings: the team&#x27;s default → its own" in client.get("/audit/").text
    assert 'class="error"' in client.post(page_of(repository, "do", "test_connection"), follow=True).text


def test_the_stored_token_does_not_follow_an_address_to_another_host(add, save):
    add()
    with FakeGitHub() as elsewhere:
        other = elsewhere.create_repo({"a": "a\n"})
        for typed in ({"url": f"{other.url}/pull/1"}, {"api_url": other.api_url}):
            assert save(page_of(Repository.objects.get()), **typed).context["errors"]
        assert elsewhere.requests == []


def test_an_unreviewed_repository_can_be_deleted(client, add, hosted):
    hosted.open_pull({"app.py": "x = 2\n"})
    add()
    client.post(page_of(Repository.objects.get(), "delete"), {"post": "yes"})
    assert not Repository.objects.exists() and logged("repository.removed")


def test_a_reviewed_repository_moves_with_its_approvals_and_is_never_deleted(client, save, repository, waiting_review):
    other = TeamFactory()
    assert save(page_of(repository), team=other.pk).status_code == 302
    assert fresh(waiting_review).approval.team == other
    assert client.post(page_of(repository, "delete"), {"post": "yes"}).status_code == 403


def test_a_lessons_text_is_kept_only_where_it_can_be_erased(client, save, add):
    add()
    save("/admin/pulls/lesson/add/", repository=Repository.objects.get().pk, text="No docstrings in tests")
    assert Lesson.objects.get().created_by.username == "admin"
    client.post(page_of(Lesson.objects.get(), "delete"), {"post": "yes"})
    assert logged("lesson.removed") and not LogEntry.objects.exists()


def test_a_reviewed_repository_can_move_but_not_become_another(save, repository, waiting_review, git_repo, tmp_path):
    unrelated = GitRepo(tmp_path / "unrelated")
    assert "seems to be another repository" in save(page_of(repository), url=unrelated.url).text
    moved = git_repo.path.rename(tmp_path / "moved")
    assert save(page_of(repository), url=str(moved)).status_code == 302
    assert Repository.objects.get().url == str(moved)
