"""Fixtures for a connected repository on a code host. A package of tests takes them in its conftest.py."""

import pytest

from tests.support.fake_github import FakeGitHub
from tests.support.fake_gitlab import FakeGitLab
from tests.support.flaky_proxy import FlakyProxy
from tests.support.gitea import shared_gitea
from tests.support.pipeline import connect


@pytest.fixture(params=["github", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("gitlab", "gitea"))])
def repo(request):
    """A repository on a code host. Tests of the portal's own logic narrow this to one host."""
    if request.param == "gitea":
        yield shared_gitea().create_repo()
        return
    with {"github": FakeGitHub, "gitlab": FakeGitLab}[request.param]() as forge:
        yield forge.create_repo()


@pytest.fixture
def proxy(repo):
    with FlakyProxy(repo.api_url) as server:
        yield server


@pytest.fixture
def connect_repo(transactional_db, team, repo, proxy, model):
    return lambda **settings: connect(team, repo, api_url=proxy.route(repo.api_url), **settings)


@pytest.fixture
def hosted(connect_repo):
    return connect_repo()


@pytest.fixture
def mode():
    return "findings"


@pytest.fixture
def gated(connect_repo, repo, mode, lead, senior):
    for person in (lead, senior):
        person.host_login = person.username
        person.save()
    repo.allow_statuses()
    return connect_repo(gate=mode)
