"""Replays a change: merges it, three ways, onto another commit, to learn which tree that gives."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from reviews.hosts import limits
from reviews.hosts.git.command import Git, text_of
from reviews.hosts.protocol import HostRefused, HostUnavailable
from reviews.text import clean

OLDEST_GIT = (2, 38)  # The first that merges with no work tree.
MAX_CHANGES_BYTES = 8 * 2**20

_NO_SETTINGS = {
    "HOME": os.devnull,
    "XDG_CONFIG_HOME": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
}
_SHA256 = "[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n"


@dataclass(frozen=True)
class Replay:
    tree: str  # Empty if there is a conflict.
    conflicts: Sequence[str] = ()


@dataclass(frozen=True)
class Changes:
    diff: str  # It says nothing true of a file that is in conflict.
    conflicts: Sequence[str]


def why_git_cannot_replay() -> str:
    version = _git_version()
    if version >= OLDEST_GIT:
        return ""
    found, needed = (".".join(map(str, each)) for each in (version, OLDEST_GIT))
    return f"Comparing revisions needs git {needed} or later, and the portal's machine has git {found}."


@cache
def _git_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(rb"\d+", Git(os.sep).run("version"))[:2]))


def replay_in(store: Path, *, merge_base: str, head: str, onto: str) -> Replay:
    """Replays the change from `merge_base` to `head`, whose objects are in the git folder `store`. Raises HostError."""
    with _scratch(store, head) as git:
        tree, conflicts = _merge(git, merge_base, head, onto)
    return Replay(tree) if conflicts is None else Replay("", conflicts)


def merged_in(store: Path, one: str, other: str) -> str:
    """The tree of git's own merge, by the real history. Empty if there is a conflict."""
    with _scratch(store, one) as git:
        sides = limits.commit_id(one), limits.commit_id(other)
        tree, *conflicts = (
            git.run("merge-tree", "--write-tree", *sides, may_find_nothing=True).decode(errors="replace").split()
        )
    return "" if conflicts else tree


def changes_in(store: Path, *, merge_base: str, head: str, onto: str, new_head: str) -> Changes:
    """The diff from that replay to a later head, whose own merge base is `onto`. Raises HostError."""
    with _scratch(store, head) as git:
        tree, conflicts = (limits.commit_id(head), None) if onto == merge_base else _merge(git, merge_base, head, onto)
        if conflicts == []:
            raise HostRefused("The earlier change conflicts with the base, and git does not say where.")
        command = ("diff-tree", "-r", "-p", "--find-renames", tree, limits.commit_id(new_head), "--")
        diff = git.run(*command, limit=MAX_CHANGES_BYTES, what="The difference between the revisions")
    return Changes(text_of(diff), conflicts or ())


@contextmanager
def _scratch(store: Path, commit: str) -> Iterator[Git]:
    """An empty repository that borrows the store's objects.

    So nothing is written to the store, and no setting, attribute or merge driver from there has a say.
    """
    try:
        with tempfile.TemporaryDirectory(prefix="countersign-replay-") as folder:
            yield _borrowing(store, Path(folder), sha256=len(commit) == 64)
    except OSError as error:
        raise HostUnavailable(f"The revisions could not be compared: {error.strerror}.") from error


def _merge(git: Git, merge_base: str, head: str, onto: str) -> tuple[str, list[str] | None]:
    """The merged tree and, unless it is clean, the files in conflict."""
    if cause := why_git_cannot_replay():
        raise HostRefused(cause)
    # A mirror has no history, and the real one may have another merge base, so the ancestry is made up.
    root = _commit_like(git, merge_base)
    sides = [_commit_like(git, side, "-p", root) for side in (onto, head)]
    answer = git.run("merge-tree", "--write-tree", "-z", "--name-only", *sides, may_find_nothing=True)
    return _read([clean(field.decode(errors="replace")) for field in answer.split(b"\0")], sides)


def _borrowing(store: Path, folder: Path, *, sha256: bool) -> Git:
    (folder / "refs").mkdir()
    (folder / "objects/info").mkdir(parents=True)
    (folder / "objects/info/alternates").write_bytes(os.fsencode(store.absolute() / "objects"))
    with suppress(FileNotFoundError):
        shutil.copy(store / "shallow", folder)
    (folder / "HEAD").write_text("ref: refs/heads/none\n")
    (folder / "config").write_text("[core]\nbare = true\n" + (_SHA256 if sha256 else ""))
    return Git(str(folder), GIT_DIR=".", **_NO_SETTINGS)


def _commit_like(git: Git, commit: str, *parent: str) -> str:
    return git.run("commit-tree", *parent, "-m", "Replay", f"{limits.commit_id(commit)}^{{tree}}").decode().strip()


def _read(fields: list[str], sides: Sequence[str]) -> tuple[str, list[str] | None]:
    """Git names the tree. After a conflict, the files follow, then an empty field, and then its messages."""
    tree, *rest = fields
    if not limits.is_commit_id(tree):
        raise HostRefused("git merge-tree gave no answer.")
    if rest == [""]:
        return tree, None
    end = rest.index("")
    # A conflict over a renamed folder can be in no file. Each message is: a count, so many paths, its kind, its words.
    paths, messages = rest[:end], iter(rest[end + 1 :])
    while not rest[0] and (count := next(messages, "")).isdecimal():
        *named, kind, _ = (next(messages, "") for _ in range(int(count) + 2))
        paths += named if kind.startswith("CONFLICT") else []
    moved_aside = f"~({'|'.join(sides)})$"  # As a file is that has the name of a folder, or of a link.
    return tree, sorted({re.sub(moved_aside, "", path) for path in paths})
