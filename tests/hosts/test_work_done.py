"""What one small review costs in processes and in requests, from the request for it to the check after its post."""

import math
import re
import subprocess
from collections import Counter

import pytest

from agent import isolation
from reviews.hosts.git import command, host
from reviews.hosts.gitea import commits
from reviews.hosts.mirror.reading import CommitReader
from reviews.hosts.protocol import HostRefused, PullRef
from reviews.hosts.remote import api
from reviews.hosts.visits import visit
from tests.hosts.samples import CHANGE, FILES
from tests.support.flaky_proxy import FlakyProxy
from tests.support.git_http import serve_git
from tests.support.git_repo import GitRepo
from tests.support.pipeline import ask, connect, drafted_after_waits, fresh, sign, work
from tests.support.stack import wait_for

BASE = {"billing/orders.py": "import os\n"}


def change(number):
    """Ruff has one thing to say about it."""
    return {"billing/orders.py": f"import os\n\n\ndef total_{number}(items=[]):\n    return len(items) + {number}\n"}


def review_and_post(repository, ref, lead, as_another_process=lambda: None):
    as_another_process()
    review = ask(repository, ref)
    as_another_process()
    review = drafted_after_waits(review)
    as_another_process()
    sign(lead, review.approval)
    work()
    assert fresh(review).status == "posted"


@pytest.fixture
def started(monkeypatch):
    """Counts each git by its command, and each program that an analyser runs by its name."""
    counts = Counter()
    popen, isolated = subprocess.Popen.__init__, isolation.isolated

    def start(process, arguments, **options):
        if arguments[:2] == ["git", "-C"] and "GIT_CEILING_DIRECTORIES" in options["env"]:
            counts[next(word for word in arguments[3:] if word != "-c" and "=" not in word)] += 1
        popen(process, arguments, **options)

    def isolate(function, *arguments, **options):
        if function is isolation._run_program:
            counts[arguments[0][0].rpartition("/")[2]] += 1
        return isolated(function, *arguments, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", start)
    monkeypatch.setattr(isolation, "isolated", isolate)
    return counts


def test_a_small_review_on_local_git_starts_eight_processes(team, lead, model, tmp_path, started):
    repo = GitRepo(tmp_path / "app", BASE, bare=True)
    first, second = (repo.open_pull(change(number)) for number in range(2))
    repository = connect(team, repo)
    review_and_post(repository, first, lead)  # The first on each base commit also lists its files.
    started.clear()

    review_and_post(repository, second, lead, repository.host().merge_base.cache_clear)

    once = ("diff-tree", "symbolic-ref", "ruff", "fast-import", "ls-tree")  # With tests, also grep.
    assert started == {"cat-file": 3, **dict.fromkeys(once, 1)}


@pytest.mark.parametrize(
    ("kind", "count"), [("github", 18), ("gitlab", 15), pytest.param("gitea", 18, marks=pytest.mark.slow)]
)
def test_a_small_review_takes_so_many_requests(kind, count, request, team, lead, model, monkeypatch):
    monkeypatch.setattr(api, "KEPT_SECONDS", math.inf)
    repo = request.getfixturevalue(kind).create_repo(BASE)
    first, second = (repo.open_pull(change(number)) for number in range(2))
    with FlakyProxy(repo.api_url) as proxy:
        if kind == "gitea":
            head = repo.head(second)
            wait_for(lambda: any(head in each["content"] for each in repo.call("GET", "/activities/feeds")), "the push")
        else:
            serve_git(proxy, repo)
        repository = connect(team, repo, api_url=proxy.route(repo.api_url), mode="on-request")
        review_and_post(repository, first, lead)
        before = len(proxy.requests)

        review_and_post(repository, second, lead, commits._merge_bases.cache_clear)

    made = [f"{each.method} {each.path}" for each in proxy.requests[before:] if not re.search(r"\.git/", each.path)]
    assert len(made) == count, "\n".join(made)


def test_one_git_serves_a_visit_and_sees_each_push_and_deletion(git, started):
    repo = git.create_repo(FILES)
    adapter, ref = repo.host(), repo.open_pull(CHANGE)
    with visit():
        seen = [adapter.branch_tip(ref.head_ref)]
        pushed = [repo.head(ref), repo.push(ref, {"later.py": "x\n"})]
        seen.append(adapter.branch_tip(ref.head_ref))
        pushed.append(repo.push(ref, {"last.py": "x\n"}))
        repo.git("gc", "--quiet", "--prune=now")
        seen.append(adapter.branch_tip(ref.head_ref))
        repo.git("update-ref", "-d", f"refs/heads/{ref.head_ref}")
        seen.append(adapter.branch_tip(ref.head_ref))

    assert seen == [*pushed, ""]
    assert started == {"cat-file": 1}


def test_two_gits_serve_all_of_a_visits_reads_of_files(git, started):
    repo = git.create_repo(BASE)
    reader, sha = CommitReader("app", repo.url), repo.git("rev-parse", "main")
    with visit():
        read = [reader.read_blobs(sha, ["billing", *BASE]) for _ in range(3)]

    assert read == [{"billing/orders.py": b"import os\n"}] * 3
    assert started == {"cat-file": 2}


def test_a_visit_reads_the_repository_that_is_in_the_folder_now(tmp_path):
    old = GitRepo(tmp_path / "app", FILES)
    adapter = old.host()
    with visit():
        assert adapter.default_branch().sha == old.git("rev-parse", "main")
        old.path.rename(tmp_path / "attic")
        with pytest.raises(HostRefused):
            adapter.fetch_pull(PullRef(1, "main", "main"))
        new = GitRepo(tmp_path / "app", CHANGE, bare=True)
        assert adapter.default_branch().sha == new.git("rev-parse", "main")
        assert adapter.check_access()


def test_an_answer_that_was_too_large_does_not_pass_for_the_next(git, monkeypatch):
    repo = git.create_repo({"large.txt": "x\n" * 5000, "small.txt": "y\n"})
    adapter, sha = repo.host(), repo.git("rev-parse", "main")
    monkeypatch.setattr(host, "MAX_FOLDER_BYTES", 0)
    monkeypatch.setattr(host.limits, "MAX_FILE_BYTES", 5000)
    with visit():
        assert [adapter.read_file(sha, path) for path in ("large.txt", "small.txt")] == [None, b"y\n"]


@pytest.mark.parametrize("read", [lambda git: git.run("version"), lambda git: git.objects("HEAD")])
def test_a_git_that_hangs_is_stopped(tmp_path, monkeypatch, read):
    (tmp_path / "git").write_text("#!/bin/sh\nexec /bin/sleep 600\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(command, "TIMEOUT", 0.05)

    with pytest.raises(command.HostUnavailable, match="took over"):
        read(command.Git(str(tmp_path)))
