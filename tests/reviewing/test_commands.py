import io
from datetime import timedelta

import pytest
from django.core.management import call_command

from reviews.durations import format_duration, parse_duration
from reviews.errors import Invalid, NotFound
from reviews.pulls.models import Review
from reviews.repositories.models import Repository
from reviews.teams.models import ApiToken, User
from tests.support.factories import holder_of

pytestmark = pytest.mark.django_db


def run(*words):
    output = io.StringIO()
    call_command(*words, stdout=output, stderr=io.StringIO())
    return output.getvalue()


def test_user_add_creates_the_team_and_reads_the_password(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("a long password \r\n"))
    run("user", "add", "lead", "--team", "web", "--role", "Senior", "--password-stdin")
    user = User.objects.get()
    assert user.check_password("a long password ")
    assert list(user.memberships.values_list("team__name", "role")) == [("web", "senior")]


def test_a_name_that_differs_only_in_case_is_taken(monkeypatch, lead):
    monkeypatch.setattr("sys.stdin", io.StringIO())
    with pytest.raises(Invalid, match="taken"):
        run("user", "add", "LEAD")


def test_a_token_is_printed_alone_and_only_its_hash_is_stored(lead):
    token = run("token", "add", "Lead").removesuffix("\n")
    assert holder_of(token) == lead
    assert token not in str(ApiToken.objects.values().get())
    with pytest.raises(NotFound):
        run("token", "add", "nobody")


def test_agent_add_prints_its_token(team):
    assert holder_of(run("agent", "add", "shop", "--team", "CORE").strip()).team == team


def test_a_local_repository_is_added_changed_and_reviewed(git_repo):
    run("repo", "add", f"{git_repo.url}/", "--team", "web", "--expires-after", "90 min")
    run("repo", "set", "App", "--authors-may-decide")
    repository = Repository.objects.get()
    assert (repository.name, repository.expires_after) == ("app", timedelta(minutes=90))
    assert repository.authors_may_decide
    with pytest.raises(Invalid, match="already"):
        run("repo", "add", git_repo.url, "--team", "web")

    ref = git_repo.open_pull({"a.txt": "one\n"})
    assert (
        run("review", "app", "--base", "main", "--head", ref.head_ref, "--no-wait").strip() == Review.objects.get().url
    )
    with pytest.raises(Invalid, match="base and a head"):
        run("review", "app", "#7")


@pytest.mark.parametrize("repo", ["github"], indirect=True)
def test_a_credential_that_does_not_work_adds_nothing(repo, monkeypatch):
    add = ("repo", "add", repo.url, "--team", "web", "--host", "github", "--api-url", repo.api_url)
    with pytest.raises(Invalid, match="HOST_TOKEN"):
        run(*add)
    monkeypatch.setenv("HOST_TOKEN", "wrong")
    with pytest.raises(Invalid, match="token"):
        run(*add)
    assert not Repository.objects.exists()
    monkeypatch.setenv("HOST_TOKEN", f"{repo.token}\n")
    assert "/webhooks/" in run(*add)


@pytest.mark.parametrize("typed", ["72h", "72H", " 3 days ", "3d", "2d 24h", "4320m", "1.5d, 36 hours"])
def test_a_duration_may_be_typed_in_many_ways(typed):
    assert format_duration(parse_duration(typed)) == "3d"


@pytest.mark.parametrize("typed", ["", "72", "0s", "-1h", "1 month", "999999d", "1,5h"])
def test_an_unclear_duration_is_refused(typed):
    with pytest.raises(Invalid):
        parse_duration(typed)


@pytest.mark.parametrize("repo", ["github"], indirect=True)
def test_a_review_is_asked_for_by_its_link(hosted, repo):
    ref = repo.open_pull({"a.txt": "one\n"})
    link = f"{hosted.url}/pull/{ref.number}"
    assert run("review", hosted.name, link, "--no-wait").strip() == Review.objects.get().url
