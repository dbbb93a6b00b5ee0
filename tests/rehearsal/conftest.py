import pytest

from reviews.rehearsal import running, waiting
from tests.rehearsal.stage import Stage
from tests.support.fake_authoring import AuthoredGitHub, AuthoredGitLab
from tests.support.flaky_proxy import FlakyProxy
from tests.support.gitea import shared_gitea


@pytest.fixture
def kind():
    return "github"


@pytest.fixture
def repo(kind, monkeypatch):
    if kind == "gitea":
        yield shared_gitea().create_repo()
        return
    monkeypatch.setattr(waiting, "READ_BACK_SECONDS", 0)  # A fake shows each write at once.
    monkeypatch.setattr(running, "IN_FLIGHT_SECONDS", 0)
    forges = {"github": AuthoredGitHub, "strict github": lambda: AuthoredGitHub(strict=True), "gitlab": AuthoredGitLab}
    with forges[kind]() as forge:
        yield forge.create_repo()


@pytest.fixture
def stage(transactional_db, team, repo, monkeypatch):
    return Stage(team, repo, monkeypatch)


@pytest.fixture
def proxy(repo):
    with FlakyProxy(repo.api_url) as server:
        yield server


@pytest.fixture
def proxied(transactional_db, team, repo, proxy, monkeypatch):
    return Stage(team, repo, monkeypatch, api_url=proxy.route(repo.api_url))
