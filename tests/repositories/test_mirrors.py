"""Whole reviews of hosted repositories, with a mirror and without."""

import io
import logging
import os
import shutil
from base64 import b64encode

import pytest
from django.core.management import call_command
from django.urls import reverse

from agent.llm import prompts
from portal.upkeep import clean_up_mirrors
from reviews.hosts.mirror.cache import MAX_AGE_DAYS
from reviews.pulls import source
from reviews.repositories import mirrors
from tests.support.git_http import GIT_PATH, serve_git
from tests.support.model_server import Call, calls, comment, finish, turns
from tests.support.pipeline import drafted

on_github = pytest.mark.parametrize("repo", ["github"], indirect=True)
SEARCH = calls(Call("search_files", {"query": "# app"}))
DRAFT = calls(comment("Why?", path="a.txt", line=1))
CHANGE = {"a.txt": "one\n"}
FOUND = "README.md:1\n  1: # App"


@pytest.fixture(autouse=True)
def cache(settings, tmp_path):
    settings.DATA_DIR = tmp_path / "data"
    return mirrors.cache()


@pytest.fixture
def pull(repo):
    return repo.open_pull(CHANGE)


def page_of(client, user, review):
    client.force_login(user)
    return client.get(review.get_absolute_url()).text


@pytest.mark.slow
@pytest.mark.parametrize("repo", ["gitea"], indirect=True)
def test_a_private_repository_is_mirrored_from_a_fork_with_its_token_in_no_file_argument_or_log(
    repo, hosted, proxy, model, cache, tmp_path, monkeypatch, caplog
):
    ref = repo.open_pull(CHANGE, fork=True)
    assert repo.call("GET", "")["private"]
    # Git's trace has the arguments of git and of every program that it starts.
    trace, wrapper = tmp_path / "trace", tmp_path / "git"
    wrapper.write_text(f'#!/bin/sh\necho "$@" >> {trace}\nGIT_TRACE={trace} exec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    caplog.set_level(logging.DEBUG)
    model.script = turns(SEARCH, DRAFT)

    review = drafted(hosted, ref)

    assert (review.status, review.search_gap) == ("waiting", "")
    assert mirrors.mirror_of(hosted).commits() == {review.head_sha, review.base_sha}
    assert model.requests[1].said_by("tool") == [FOUND]
    assert not any("/contents/" in request.path for request in proxy.requests)
    login = b64encode(f"countersign:{repo.token}".encode())
    sent = {request.headers["authorization"] for request in proxy.requests if ".git/" in request.path}
    assert sent == {f"Basic {login.decode()}"}
    assert "remote-http" in trace.read_text()
    files = [trace, repo.server.folder / "gitea.log", *(path for path in cache.root.rglob("*") if path.is_file())]
    for content in (caplog.text.encode(), *(path.read_bytes() for path in files)):
        assert repo.token.encode() not in content and login not in content


@on_github
@pytest.mark.parametrize("deleted", ["", "*.git/objects/*"])
def test_deleting_the_cache_in_mid_review_loses_nothing(repo, hosted, proxy, model, cache, pull, deleted):
    def script(talk):
        if talk.turn == 0:
            assert len(cache.mirrors()) == 1
            for folder in list(cache.root.glob(deleted)) if deleted else [cache.root]:
                shutil.rmtree(folder)
        return [SEARCH, DRAFT, calls(finish())][talk.turn]

    serve_git(proxy, repo)
    model.script = script
    review = drafted(hosted, pull)

    assert (review.status, review.search_gap) == ("waiting", "")
    assert model.requests[1].said_by("tool") == [FOUND]
    assert not any("/contents/" in request.path for request in proxy.requests)


@on_github
def test_pages_read_from_the_mirror_and_never_fetch_it(repo, hosted, proxy, cache, pull, client, lead):
    serve_git(proxy, repo)
    review = drafted(hosted, pull)
    proxy.requests.clear()
    assert source.read_file(review, "README.md") == "# App\n"
    assert proxy.requests == []
    assert "Search was partial" not in page_of(client, lead, review)

    shutil.rmtree(cache.root)
    assert source.read_file(review, "README.md") == "# App\n"
    assert [request.path.rpartition("/")[2] for request in proxy.requests] == ["README.md"]


@on_github
def test_without_git_the_review_goes_on_and_says_that_search_was_partial(repo, hosted, proxy, model, client, lead):
    repo.commit_to_main({"a.py": "def total():\n    return 1\n", "CLAUDE.md": "Be brief."})
    proxy.refuse(403, path=GIT_PATH, times=9)
    review = drafted(hosted, repo.open_pull({"a.py": "def total():\n    return 2\n", "b.py": "import a\na.total()\n"}))

    assert review.status == "waiting"
    assert sum(".git/" in request.path for request in proxy.requests) == 1
    assert f"{prompts.NOTES['partial']}\ntotal in a.py (changed):\n- b.py:2\n" in model.requests[0].text
    page = page_of(client, lead, review)
    assert "Search was partial" in page and "did not accept the repository&#x27;s token for git" in page
    assert "<code>CLAUDE.md</code>" in page


@on_github
def test_mirrors_can_be_switched_off_which_deletes_them(repo, hosted, proxy, pull, cache, settings):
    serve_git(proxy, repo)
    drafted(hosted, pull)
    assert mirrors.mirrored_repositories() == [hosted.name]

    settings.MIRRORS_MB = 0
    clean_up_mirrors()
    assert drafted(hosted, repo.open_pull({"b.txt": "two\n"})).search_gap == "Mirrors are switched off."
    assert cache.mirrors() == []


def test_a_thorough_review_is_a_repositorys_choice(repository, git_repo, model):
    call_command("repo", "set", repository.name, "--thorough")
    review = drafted(repository, git_repo.open_pull({"a.txt": "one\n"}))
    assert prompts.THOROUGH in model.requests[0].text
    assert review.prompt_version == prompts.THOROUGH_VERSION


@on_github
def test_erasure_deletes_the_mirrors_here_at_once_and_elsewhere_at_the_next_clean_up(
    repo, hosted, proxy, pull, cache, client, admin, monkeypatch, tmp_path
):
    serve_git(proxy, repo)
    drafted(hosted, pull)
    elsewhere = shutil.copytree(cache.root, tmp_path / "elsewhere")
    client.force_login(admin)
    preview = client.post(reverse("audit:erase"), {"secret": "only in an unchanged file"}).text
    assert f"Not searched: the mirrors of {hosted.name}." in preview and f"last {MAX_AGE_DAYS} days" in preview

    monkeypatch.setattr("sys.stdin", io.StringIO("only in an unchanged file"))
    call_command("audit", "erase")
    assert cache.mirrors() == []

    shutil.copytree(elsewhere, cache.root, dirs_exist_ok=True)
    clean_up_mirrors()
    assert cache.mirrors() == []
