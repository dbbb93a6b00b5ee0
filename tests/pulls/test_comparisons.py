"""What changed between two revisions: all that the author did, and nothing that only the base did."""

import itertools
import random
from collections import Counter
from datetime import timedelta

import pytest
from django.utils import timezone

from reviews.oversight import erasing
from reviews.oversight.secret import Secret
from reviews.pulls.comparisons import CONFLICT, NOT_UTF8, compare
from reviews.pulls.models import Comparison
from reviews.pulls.read_marks import Reader
from reviews.reviewing import retention
from tests.support.git_http import serve_git
from tests.support.git_repo import Executable
from tests.support.model_server import turns
from tests.support.pipeline import drafted, fresh

pytestmark = pytest.mark.slow

PATHS, SLOTS = ("a.txt", "b.txt", "lib/c.txt"), 8
LINES = "".join(f"line {number}\n" for number in range(20))


class Story:
    """A branch and its base, as slots of unique lines. It knows what each side wrote without asking git."""

    def __init__(self, repo, chance):
        self.repo, self.chance, self.serials = repo, chance, itertools.count()
        self.base = {(path, slot): [f"start {path} {slot}"] for path in PATHS for slot in range(SLOTS)}
        self.forked_from, self.own = dict(self.base), {}
        repo.commit_to_main(self.files(self.base))
        self.edit()
        self.ref = repo.open_pull(self.files(self.base | self.own))

    def files(self, slots):
        return {path: "".join(f"{line}\n" for line in self.lines(slots, path)) for path in PATHS}

    def lines(self, slots, path):
        return [line for slot in range(SLOTS) for line in (*slots[path, slot], f"after {path} {slot}", f"and {slot}")]

    def new_lines(self, who):
        return [f"{who} {next(self.serials)}" for _ in range(self.chance.choice((0, 1, 1, 3)))]

    def edit(self):
        slot = self.chance.choice(sorted(self.base))
        now = (self.forked_from | self.own)[slot]
        how = self.chance.choice(("write", "write", "indent", "undo"))
        if how == "undo" and len(self.own) > 1:
            del self.own[self.chance.choice(sorted(self.own))]
        else:
            self.own[slot] = [f"  {line}" for line in now] if how == "indent" and now else self.new_lines("author")
            self.own[slot] = (
                self.own[slot] if self.own[slot] != self.forked_from[slot] else ["x", str(next(self.serials))]
            )

    def push(self):
        self.edit()
        self.repo.push(self.ref, self.files(self.forked_from | self.own))

    def move_base(self):
        for slot in self.chance.sample(sorted(self.base), 3):
            self.base[slot] = self.new_lines("base") or [f"base {next(self.serials)}"]
        self.repo.commit_to_main(self.files(self.base) | {f"base-{next(self.serials)}.txt": "new\n"})

    def catch_up(self):
        """By a rebase or a merge. Where both wrote in one slot, the author's lines win."""
        self.move_base()
        head, files = self.repo.head(self.ref), self.files(self.base | self.own)
        merge = head if self.chance.random() < 0.5 else None
        self.repo.force_push(self.ref, self.repo.commit("catching-up", files, parent="main", merge=merge))
        self.forked_from = dict(self.base)

    def squash(self):
        self.repo.squash(self.ref)


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(n, marks=pytest.mark.slow) for n in range(6, 30))])
def test_a_comparison_has_every_line_that_the_author_changed_and_none_of_the_bases(repository, git_repo, seed):
    story, revisions = Story(git_repo, random.Random(seed)), []
    for _ in range(4):
        revisions.append((drafted(repository, story.ref), dict(story.forked_from), dict(story.own)))
        moves = [story.push, story.push, story.catch_up, story.catch_up, story.squash]
        for move in story.chance.sample(moves, story.chance.randint(1, 3)):
            move()
    compared = 0
    for (old, old_base, old_own), (new, base, own) in itertools.combinations(revisions, 2):
        found = compare(fresh(new), old.revision)
        clashing = {slot[0] for slot in old_own if old_base[slot] != base[slot]}
        assert set(found.uncompared) == clashing
        shown = {file.path: list(file.parsed().lines()) for file in found.files}
        assert set(shown) <= set(PATHS) - clashing
        for path in set(PATHS) - clashing:
            before, after = (Counter(story.lines(base | each, path)) for each in (old_own, own))
            changed = {
                kind: Counter(x.text for x in shown.get(path, ()) if x.kind == kind) for kind in ("removed", "added")
            }
            assert (changed["removed"], changed["added"]) == (before - after, after - before)
            compared += 1
    assert compared


@pytest.fixture
def opened(repository, git_repo):
    git_repo.commit_to_main({"a.txt": LINES, "b.txt": LINES})
    return git_repo.open_pull({"a.txt": LINES.replace("line 2\n", "two\n"), "b.txt": LINES + "more\n"})


def test_a_file_in_conflict_is_named_and_the_others_are_compared(repository, git_repo, opened, lead):
    Reader(lead, drafted(repository, opened)).mark(["a.txt", "b.txt"])
    git_repo.commit_to_main({"a.txt": LINES.replace("line 2\n", "deux\n")})
    resolved = {"a.txt": LINES.replace("line 2\n", "two\n"), "b.txt": LINES + "more\n", "c.txt": "c\n"}
    git_repo.force_push(opened, git_repo.commit("resolved", resolved, parent="main"))
    review = drafted(repository, opened)
    found = Comparison.objects.get()  # The worker has stored it.
    assert ([each.path for each in found.files], found.uncompared, found.gap) == (["c.txt"], ["a.txt"], CONFLICT)
    assert Reader(lead, review).marked == {"b.txt"}


def test_a_file_that_the_base_made_a_folder_is_named_once(repository, git_repo):
    ref = git_repo.open_pull({"docs": "a file\n"})
    drafted(repository, ref)
    git_repo.commit_to_main({"docs/index.md": "a page\n"})
    git_repo.force_push(ref, git_repo.commit("resolved", {"notes": "other words\n"}, parent="main"))
    found = compare(drafted(repository, ref), 1)
    assert ([each.path for each in found.files], found.uncompared) == (["notes"], ["docs"])


def test_a_mark_goes_with_a_rename_a_new_mode_or_new_bytes(repository, git_repo, lead):

    files = {
        "old.txt": LINES,
        "run.sh": "true\n",
        "logo.png": b"\0\1",
        "wide.txt": "a\n".encode("utf-16"),
        "same": "a\n",
    }
    ref = git_repo.open_pull(files)
    Reader(lead, drafted(repository, ref)).mark(files)
    changes = {"old.txt": None, "new.txt": LINES, "run.sh": Executable("true\n"), "logo.png": b"\0\2"}
    git_repo.push(ref, changes | {"wide.txt": "b\n".encode("utf-16")})
    review = drafted(repository, ref)
    found = compare(review, 1)
    assert sorted(each.path for each in found.files) == ["logo.png", "new.txt", "run.sh"]
    assert (found.uncompared, found.gap, Reader(lead, review).marked) == (["wide.txt"], NOT_UTF8, {"same"})


@pytest.mark.parametrize("repo", ["github"], indirect=True)
def test_without_git_only_the_same_patch_keeps_its_mark_and_git_is_tried_again(hosted, repo, proxy, model, lead):
    model.script, repo.serves_git = turns(), False
    ref = repo.open_pull({"a.txt": "a\n", "b.txt": "b\n", "logo.png": b"\0\1"})
    Reader(lead, drafted(hosted, ref)).mark(["a.txt", "b.txt", "logo.png"])
    repo.push(ref, {"b.txt": "B\n", "logo.png": b"\0\2"})
    review = drafted(hosted, ref)
    found = compare(review, 1)
    assert (found.files, found.uncompared, Reader(lead, review).marked) == ([], ["b.txt", "logo.png"], {"a.txt"})
    assert found.gap

    serve_git(proxy, repo)
    Comparison.objects.update(retry_at=timezone.now() - timedelta(seconds=1))
    found = compare(review, 1)
    assert ([each.path for each in found.files], found.uncompared) == (["b.txt", "logo.png"], [])


def test_an_erased_secret_leaves_comparisons_and_commit_messages_for_good(repository, git_repo, opened):
    secret = "hunter2-is-the-password"
    git_repo.force_push(opened, git_repo.commit(opened.head_ref, {"key.txt": f"{secret}\n"}, message=f"Add {secret}"))
    drafted(repository, opened)
    git_repo.push(opened, {"key.txt": "gone\n"})
    review = drafted(repository, opened)
    assert secret in compare(review, 1).files[0].patch

    assert erasing.erase(Secret(secret)).beyond_reach == {}
    assert "-[erased secret]\n+gone" in compare(fresh(review), 1).files[0].patch
    git_repo.push(opened, {"c.txt": "c\n"})
    drafted(repository, opened)
    subjects = {each["subject"] for log in review.pull.revisions.values_list("commit_log", flat=True) for each in log}
    assert subjects == {"Change things", "Add [erased]"}


def test_comparisons_go_with_the_diffs(repository, git_repo, opened):
    drafted(repository, opened)
    git_repo.push(opened, {"c.txt": "c\n"})
    review = drafted(repository, opened)
    compare(review, 1)
    retention.purge(review)
    assert not Comparison.objects.exists()
