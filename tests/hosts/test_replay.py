"""Replaying a change, held against what the real `git rebase` makes of it."""

import random
import shutil
from collections import Counter

import pytest

from agent.contract import NoMirror
from reviews.hosts.mirror import replaying
from reviews.hosts.mirror.replaying import Replay
from reviews.hosts.protocol import HostUnavailable
from reviews.repositories.mirrors import mirror_of, replay
from reviews.repositories.models import Repository
from tests.support.fake_github import FakeGitHub
from tests.support.flaky_proxy import FlakyProxy
from tests.support.forges import Symlink
from tests.support.git_http import GIT_PATH, serve_git
from tests.support.git_repo import Executable, GitRepo, Submodule

LINES = [f"    step({number})\n" for number in range(12)]
CODE = "".join(LINES)


def edited(line, to="    edited()\n"):
    return "".join([*LINES[:line], to, *LINES[line + 1 :]])


def local(repo):
    return Repository(kind="git", name=repo.name, url=repo.url)


def diverge(repo, change, base_change):
    start = repo.git("rev-parse", "main")
    head, onto = repo.commit("change", change, parent=start), repo.commit("base", base_change, parent=start)
    return {"merge_base": start, "head": head, "onto": onto}


def rebased(repo, merge_base, head, onto):
    repo.git("checkout", "--quiet", "--force", "--detach", head)
    repo.run("rebase", "--quiet", "--onto", onto, merge_base, check=False)
    if (repo.path / ".git/rebase-merge").exists():
        repo.git("rebase", "--abort")
        return ""
    return repo.git("rev-parse", "HEAD^{tree}")


def random_change(chance, width):
    line, mark = chance.randrange(len(LINES)), chance.randrange(2)
    edits = [
        {"src/a.py": edited(line)},
        {"src/a.py": edited(line, f" {LINES[line]}")},
        {"src/a.py": Executable(CODE)},
        {"src/a.py": None, f"src/é {mark}.py": CODE},
        {"src/a.py": None, "lib/a.py": edited(line)},
        {"src/a.py": None},
        {"src/new.py": f"new({mark})\n"},
        {"logo.bin": b"\0" + edited(line).encode()},
        {"link": Symlink(f"target{mark}")},
        {"link": "no longer a link\n"},
        {"module": Submodule(str(2 + mark) * width)},
        {"notes": "a file\n"} if mark else {"notes/today": "a folder\n"},
    ]
    return chance.choice(edits) | chance.choice(edits)


@pytest.mark.parametrize(
    ("hashes", "cases"), [("sha256", 8), pytest.param("sha1", 80, marks=pytest.mark.slow)], ids=["sha256", "sha1"]
)
def test_a_replay_gives_the_tree_of_a_real_rebase_and_conflicts_when_that_does(tmp_path, hashes, cases):
    width, chance, outcomes = 64 if hashes == "sha256" else 40, random.Random(hashes), Counter()
    files = {"src/a.py": CODE, "logo.bin": b"\0" + CODE.encode(), "link": Symlink("src")}
    repo = GitRepo(tmp_path / "app", {**files, "module": Submodule("1" * width)}, hashes=hashes)
    for _ in range(cases):
        changes = random_change(chance, width), random_change(chance, width)
        commits = diverge(repo, *changes)
        result = replay(local(repo), **commits)
        assert result.tree == rebased(repo, **commits), changes
        assert bool(result.conflicts) != bool(result.tree), changes
        outcomes[bool(result.tree)] += 1
    assert min(outcomes[True], outcomes[False]) >= cases // 4


def test_a_head_that_differs_by_one_space_is_not_the_replay(tmp_path):
    repo = GitRepo(tmp_path / "app", {"a.py": CODE})
    commits = diverge(repo, {"a.py": f"{CODE}    pay()\n"}, {"a.py": edited(0)})
    onto = commits["onto"]
    heads = [repo.commit("new", {"a.py": f"{edited(0)}{space}    pay()\n"}, parent=onto) for space in ("", " ")]
    same, spaced = (replay(local(repo), merge_base=onto, head=head, onto=onto) for head in heads)
    assert replay(local(repo), **commits) == same != spaced


@pytest.mark.parametrize(
    ("change", "base_change", "paths"),
    [
        ({"d/a": edited(1), "d/b": "b\n"}, {"d/a": edited(1, "other\n")}, ["d/a"]),
        ({"é x": "a file\n"}, {"é x/y": "a folder\n"}, ["é x"]),
        ({"d/new": "new\n"}, {"d/a": None, "d/b": None, "e/a": CODE, "f/b": "Another file.\n"}, ["d"]),
    ],
)
def test_a_conflict_names_its_files(tmp_path, change, base_change, paths):
    repo = GitRepo(tmp_path / "app", {"d/a": CODE, "d/b": "Another file.\n"})
    assert replay(local(repo), **diverge(repo, change, base_change)) == Replay("", paths)


def test_no_attribute_or_setting_has_a_say_and_a_local_repository_is_left_alone(tmp_path, monkeypatch):
    union = "* merge=union\n"
    repo = GitRepo(tmp_path / "app", {"a.py": CODE, ".gitattributes": union})
    commits = diverge(repo, {"a.py": edited(1)}, {"a.py": edited(1, "other\n")})
    repo.git("checkout", "--quiet", "--force", "main")
    repo.git("config", "merge.default", "union")
    (tmp_path / "git").mkdir()
    (tmp_path / "git/attributes").write_text(union)
    (tmp_path / ".gitconfig").write_text("[merge]\ndefault = union\n")
    for name in ("HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    before = sorted(repo.path.rglob("*"))

    assert replay(local(repo), **commits) == Replay("", ["a.py"])
    assert sorted(repo.path.rglob("*")) == before
    assert rebased(repo, **commits), "Git itself does let them decide."


def test_an_old_git_is_named(tmp_path, monkeypatch):
    repo = GitRepo(tmp_path / "app")
    monkeypatch.setattr(replaying, "_git_version", lambda: (2, 34))
    with pytest.raises(NoMirror, match=r"needs git 2\.38 or later, and the portal's machine has git 2\.34"):
        replay(local(repo), **diverge(repo, {"a": "a\n"}, {"b": "b\n"}))


def test_a_mirror_fetches_what_it_lacks_and_says_whether_trying_again_can_help(tmp_path, settings, monkeypatch):
    settings.DATA_DIR = tmp_path
    with FakeGitHub() as forge:
        repo = forge.create_repo({"a.py": CODE})
        commits = diverge(repo.git, {"a.py": edited(1)}, {"a.py": edited(9)})
        expected = replay(local(repo.git), **commits)
        hosted = Repository(pk=1, kind="github", name=repo.name, url=repo.url)
        with FlakyProxy(repo.api_url) as proxy:
            monkeypatch.setattr(hosted, "host", lambda: repo.host(proxy))
            proxy.refuse(503, path=GIT_PATH)
            serve_git(proxy, repo)
            with pytest.raises(HostUnavailable):
                replay(hosted, **commits)
            assert replay(hosted, **commits) == expected != Replay("", ["a.py"])

            blob = repo.git.git("rev-parse", "change:a.py")
            (mirror_of(hosted).folder / "objects" / blob[:2] / blob[2:]).unlink()
            assert replay(hosted, **commits) == expected
            with pytest.raises(NoMirror, match="no longer has the commit 111111111111"):
                replay(hosted, **commits | {"head": "1" * 40})

            shutil.rmtree(tmp_path / "mirrors")
            settings.MIRRORS_MB = 0
            with pytest.raises(NoMirror, match="switched off"):
                replay(hosted, **commits)
