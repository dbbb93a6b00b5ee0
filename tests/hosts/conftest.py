import pytest

from tests.support.fake_github import FakeGitHub
from tests.support.fake_gitlab import FakeGitLab
from tests.support.flaky_proxy import FlakyProxy
from tests.support.git_repo import LocalForge
from tests.support.gitea import shared_gitea


@pytest.fixture(scope="session")
def git(tmp_path_factory):
    return LocalForge(tmp_path_factory.mktemp("repositories"))


@pytest.fixture(scope="session")
def github():
    with FakeGitHub(strict=True) as server:
        yield server


@pytest.fixture(scope="session")
def gitlab():
    with FakeGitLab() as server:
        yield server


@pytest.fixture(scope="session")
def gitea():
    return shared_gitea()


@pytest.fixture
def proxy(repo):
    with FlakyProxy(repo.api_url) as server:
        yield server
