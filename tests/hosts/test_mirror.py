"""Mirrors, fetched by the real git from a loopback server."""

import os
import random
import shutil
import threading
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent.contract import NoMirror
from reviews.hosts.connect import connect
from reviews.hosts.limits import TooLarge
from reviews.hosts.locate import locate
from reviews.hosts.mirror import cache as caching
from reviews.hosts.mirror import fetching, workspace
from reviews.hosts.mirror.cache import Cache, Mirror
from reviews.hosts.mirror.reading import CommitReader
from reviews.hosts.mirror.workspace import MirrorWorkspace
from reviews.hosts.protocol import Credential, HostError
from tests.support.fake_github import FakeGitHub
from tests.support.fake_gitlab import FakeGitLab
from tests.support.flaky_proxy import ALWAYS, FlakyProxy
from tests.support.forges import Symlink
from tests.support.git_http import GIT_PATH, serve_git
from tests.support.git_repo import GitRepo
from tests.support.wire import Response

MB = 2**20


@pytest.fixture
def repo(request):
    with getattr(request, "param", FakeGitHub)() as forge:
        yield forge.create_repo()


@pytest.fixture
def proxy(repo):
    with FlakyProxy(repo.api_url) as server:
        yield server


@pytest.fixture
def remote(repo, proxy):
    serve_git(proxy, repo)
    return repo.host(proxy).git_remote()


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "mirrors", MB)


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


@pytest.mark.parametrize(
    ("url", "kind", "api_url", "address"),
    [
        ("https://github.com/acme/app", "github", "", "https://github.com/acme/app.git"),
        ("https://acme.ghe.com/acme/app", "github", "", "https://acme.ghe.com/acme/app.git"),
        ("https://api.example.invalid/a/b", "gitea", "", "https://api.example.invalid/a/b.git"),
        ("https://gitlab.com/acme/web/app", "gitlab", "", "https://gitlab.com/acme/web/app.git"),
        ("https://example.invalid/git/a/b", "gitea", "", "https://example.invalid/git/a/b.git"),
        ("https://other.invalid/a/b", "github", "https://own.invalid/api/v3", "https://own.invalid/a/b.git"),
    ],
)
def test_git_is_pointed_only_at_the_host_that_the_token_was_entered_for(url, kind, api_url, address):
    assert connect(locate(url, kind, api_url), Credential("token")).git_remote().url == address


@pytest.mark.parametrize(("repo", "user"), [(FakeGitHub, "x-access-token"), (FakeGitLab, "oauth2")], indirect=["repo"])
def test_only_the_commits_asked_for_are_fetched_and_only_once(repo, user, proxy, remote, cache):
    ref = repo.open_pull({"a.txt": "one\n"})
    head = repo.push(ref, {"a.txt": "two\n"})
    mirror = Mirror(cache, "app")
    mirror.fetch(remote, [head, repo.base])
    made = len(proxy.requests)
    mirror.fetch(remote, [head])

    assert len(proxy.requests) == made
    assert b64decode(proxy.requests[0].headers["authorization"][6:]).decode() == f"{user}:{repo.token}"
    reader = CommitReader("app", str(mirror.folder))
    assert reader.read_file(head, "a.txt") == b"two\n"
    with pytest.raises(HostError, match="no longer has"):
        reader.read_file(repo.git.heads(ref)[0], "a.txt")


def test_a_later_commit_costs_only_what_it_changed(repo, remote, cache):
    ref = repo.open_pull({"big.bin": noise(300_000)})
    mirror = Mirror(cache, "app")
    mirror.fetch(remote, [repo.head(ref)])
    before = fetching.size_of(mirror.folder)
    mirror.fetch(remote, [repo.push(ref, {"a.txt": "one\n"})])
    assert fetching.size_of(mirror.folder) - before < 100_000 < before


def test_reviews_of_one_repository_can_fetch_at_once(repo, remote, cache):
    heads = [repo.head(repo.open_pull({"a.txt": str(number)})) for number in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda head: Mirror(cache, "app").fetch(remote, [head, repo.base]), heads))
    assert Mirror(cache, "app").commits() == {*heads, repo.base}


def test_a_refused_token_is_named_and_leaves_no_mirror(repo, remote, cache):
    repo.revoke_token()
    with pytest.raises(HostError, match="did not accept the repository's token"):
        Mirror(cache, "app").fetch(remote, [repo.base])
    assert cache.mirrors() == []


def test_the_token_does_not_follow_a_redirect(repo, proxy, cache):
    proxy.refuse(301, headers={"Location": f"{repo.url}.git/info/refs?service=git-upload-pack"}, path=GIT_PATH)
    with pytest.raises(HostError, match="redirects"):
        Mirror(cache, "app").fetch(repo.host(proxy).git_remote(), [repo.base])
    assert repo.forge.requests == []


def test_a_repository_that_is_too_large_is_deleted_and_not_fetched_again_soon(repo, proxy, remote, cache):
    head = repo.head(repo.open_pull({"big.bin": noise(MB + 1)}))
    with pytest.raises(TooLarge):
        Mirror(cache, "app").fetch(remote, [head])
    made = len(proxy.requests)
    with pytest.raises(HostError, match="larger than 1 MB"):
        Mirror(cache, "app").fetch(remote, [head])
    assert (len(proxy.requests), cache.mirrors()) == (made, [])


def test_a_mirror_that_fills_up_starts_afresh(repo, remote, cache):
    first, second = (repo.head(repo.open_pull({"big.bin": noise(600_000, seed)})) for seed in (1, 2))
    mirror = Mirror(cache, "app")
    mirror.fetch(remote, [first])
    mirror.fetch(remote, [second])
    assert mirror.commits() == {second}


def test_a_host_that_never_answers_is_given_up(repo, proxy, cache, monkeypatch):
    monkeypatch.setattr(fetching, "MAX_SECONDS", 0)
    monkeypatch.setattr(fetching, "_CHECK_SECONDS", 0.05)
    over = threading.Event()
    proxy.intercept(lambda request: over.wait(60) and None)
    with pytest.raises(fetching.TooSlow):
        Mirror(cache, "app").fetch(repo.host(proxy).git_remote(), [repo.base])
    over.set()
    assert cache.mirrors() == []


def test_what_a_killed_fetch_left_behind_does_not_block_the_next(repo, remote, cache):
    mirror = Mirror(cache, "app")
    mirror.fetch(remote, [repo.base])
    for name in ("unfinished", "shallow.lock"):
        (mirror.folder / name).touch()
    head = repo.head(repo.open_pull({"a.txt": "one\n"}))
    mirror.fetch(remote, [head, repo.base])
    assert mirror.holds(head, repo.base)


def test_the_least_recently_used_and_the_old_are_evicted(repo, remote, cache, monkeypatch):
    head = repo.head(repo.open_pull({"big.bin": noise(400_000)}))
    for name in "ab":
        Mirror(cache, name).fetch(remote, [head])
    os.utime(cache.root / "b.lock", (0, 0))
    Mirror(cache, "c").fetch(remote, [head])
    assert sorted(mirror.name for mirror in cache.mirrors()) == ["a", "c"]

    monkeypatch.setattr(caching, "MAX_AGE_DAYS", -1)
    cache.evict()
    assert not any(path.is_dir() for path in cache.root.iterdir())


def test_a_search_covers_every_text_file_whatever_the_repository_configures(tmp_path):
    files = {"a b/é.py": "Total(1)\n", "sub.js": "subtotal\n", "x.bin": b"\0total", "g.txt": "GRÖSSE -e\n"}
    files |= {f"{order}.sql": "\ufeffSELECT Größe\r\n".encode(f"utf-16-{order}") for order in ("be", "le")}
    repo = GitRepo(tmp_path / "app", {**files, "link.py": Symlink("total")})
    (repo.path / ".gitattributes").write_text("* binary\n")
    for setting in ("grep.lineNumber", "grep.column", "color.ui"):
        repo.git("config", setting, "always" if setting == "color.ui" else "true")
    reader, head = CommitReader("app", repo.url), repo.git("rev-parse", "main")

    assert reader.files_containing(head, "total") == ["a b/é.py", "sub.js"]
    assert reader.files_containing(head, "grösse -e") == ["g.txt"]
    assert reader.files_containing(head, "select größe") == ["be.sql", "le.sql"]
    assert reader.files_naming(head, ["Total", "total", "subtotal"], [".py"]) == {"Total": ["a b/é.py"]}
    assert reader.files_naming(head, ["SELECT", "select", "SEL"], [".SQL"]) == {"SELECT": ["be.sql", "le.sql"]}
    assert reader.files_naming(head, ["SELECT"], [".py"]) == {}
    assert reader.files_with_word(head, "select", any_case=True, seconds=60) == ["be.sql", "le.sql"]
    assert reader.files_with_word(head, "select", any_case=False, seconds=60) == []
    assert reader.listing(head).links == ["link.py"]
    assert reader.read_blobs(head, ["link.py", "a b", "gone", "sub.js"]) == {
        "link.py": b"total",
        "sub.js": b"subtotal\n",
    }


def workspace_of(repo, proxy, cache, head, base):
    mirror = Mirror(cache, "app")
    reader = CommitReader("app", str(mirror.folder))
    return MirrorWorkspace(lambda: repo.host(proxy), reader, mirror, head=head, base=base)


def meanwhile(proxy, action, **when):
    """Calls `action()` when git asks for something. This must come before `serve_git`."""
    proxy.intercept(lambda request: action() or proxy.respond(request), path=GIT_PATH, **when)


@pytest.mark.parametrize("deleted", ["", "app.git", "app.git/objects", "app.lock"])
def test_a_mirror_that_is_deleted_in_mid_fetch_is_fetched_again(repo, proxy, cache, deleted):
    gone = cache.root / deleted
    meanwhile(proxy, lambda: shutil.rmtree(gone) if gone.is_dir() else gone.unlink(), skip=1)
    serve_git(proxy, repo)
    files = workspace_of(repo, proxy, cache, repo.base, repo.base)
    assert (files.files_containing("# app"), files.fault) == (["README.md"], "")


def test_a_fetch_that_lost_its_folder_leaves_alone_the_one_that_another_made(repo, proxy, cache):
    other = repo.head(repo.open_pull({"a.txt": "one\n"}))
    remote, mirror = repo.host(proxy).git_remote(), Mirror(cache, "app")
    meanwhile(proxy, lambda: shutil.rmtree(cache.root) or mirror.fetch(remote, [other]), skip=1)
    serve_git(proxy, repo)
    mirror.fetch(remote, [repo.base])
    assert mirror.commits() == {other, repo.base}


def test_a_mirror_that_is_deleted_again_and_again_is_given_up(repo, proxy, cache):
    proxy.intercept(lambda request: shutil.rmtree(cache.root) or Response(500), path=GIT_PATH, times=ALWAYS)
    with pytest.raises(NoMirror, match="deleted again and again"):
        workspace_of(repo, proxy, cache, repo.base, repo.base).files_containing("# app")


@pytest.mark.parametrize("step", ["_grep", "commits_between"])
def test_a_mirror_that_is_deleted_between_fetch_and_use_is_fetched_again(repo, proxy, remote, cache, monkeypatch, step):
    head = repo.push(repo.open_pull({"a.txt": "one\n"}), {"a.txt": "two\n"})
    use, pending = getattr(CommitReader, step), [cache.root]

    def delete_and_use(*arguments, **options):
        while pending:
            shutil.rmtree(pending.pop())
        return use(*arguments, **options)

    monkeypatch.setattr(CommitReader, step, delete_and_use)
    files = workspace_of(repo, proxy, cache, head, repo.base)
    assert (files.files_containing("# app"), len([*files.history()]), files.fault) == (["README.md"], 2, "")


@pytest.mark.parametrize(
    "read",
    [
        lambda files: files.read_file("head", "README.md"),
        lambda files: files.read_files("head", ["README.md"]).get("README.md"),
        lambda files: files.files_containing("# app") and "# App\n",
    ],
)
def test_a_half_deleted_mirror_does_not_pass_for_one_that_lacks_the_file(repo, proxy, remote, cache, read):
    Mirror(cache, "app").fetch(remote, [repo.base])
    blob = repo.git.git("rev-parse", "main:README.md")
    (cache.root / "app.git/objects" / blob[:2] / blob[2:]).unlink()
    assert read(workspace_of(repo, proxy, cache, repo.base, repo.base)) == "# App\n"


def test_history_has_only_the_heads_own_commits_and_outlasts_the_mirror(repo, proxy, remote, cache):
    repo.git.commit("main", {"main.txt": "before\n"})
    ref = repo.open_pull({"a.txt": "one\n"})
    head = repo.push(ref, {"a.txt": "two\n"})
    *_, base = (repo.git.commit("main", {"main.txt": f"{number}\n"}) for number in range(9))
    commits = workspace_of(repo, proxy, cache, head, base).history()
    first = next(commits)
    shutil.rmtree(cache.root)
    assert [commit.id for commit in (first, *commits)] == repo.git.heads(ref)

    later = workspace_of(repo, proxy, cache, repo.push(ref, {"a.txt": "three\n"}), base)
    assert [commit.id for commit in later.history()] == repo.git.heads(ref)


def test_a_base_that_is_too_far_ahead_is_said(repo, proxy, remote, cache, monkeypatch):
    monkeypatch.setattr(workspace, "DEPTHS", (2,))
    head = repo.push(repo.open_pull({"a.txt": "one\n"}), {"a.txt": "two\n"})
    *_, base = (repo.git.commit("main", {"main.txt": f"{number}\n"}) for number in range(3))
    with pytest.raises(NoMirror, match="goes back at most"):
        next(workspace_of(repo, proxy, cache, head, base).history())


def test_a_history_that_is_too_large_does_not_cost_the_search(repo, proxy, remote, cache):
    head = repo.push(repo.open_pull({"big.bin": noise(MB + 1)}), {"big.bin": None})
    files = workspace_of(repo, proxy, cache, head, repo.base)
    with pytest.raises(NoMirror, match="larger than 1 MB"):
        next(files.history())
    assert (files.files_containing("# app"), files.fault) == (["README.md"], "")
