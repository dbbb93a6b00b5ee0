"""What git says of a repository's branches, tags and history. It spends none of a host's quota for its API.

Each function may raise HostError.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TypeVar, cast

from reviews.database import release_connection
from reviews.hosts.mirror import fetching
from reviews.hosts.mirror.history import HistoryReader, LoggedCommit
from reviews.hosts.protocol import GitRemote, HostRefused
from reviews.repositories.mirrors import mirror_of
from reviews.repositories.models import Repository

T = TypeVar("T")
DEPTHS = (8, 64, 512, 4096, 32_768, 2**31 - 1)  # History is fetched to each in turn, until there is enough.
NEAR = 512
KINDS = ("refs/tags/", "refs/heads/")


def branch_tips(repository: Repository) -> dict[str, str]:
    """Of a repository on a code host."""
    refs = fetching.list_refs(_remote(repository), "--heads")
    return {name.removeprefix("refs/heads/"): sha for name, sha in refs.items()}


def commits_named(repository: Repository, names: Sequence[str]) -> dict[str, set[str]]:
    """The commits that each name can mean, as a tag or as a branch. Local git also takes any revision."""
    if not names:
        return {}
    spellings = {name: [name] if name.startswith(KINDS) else [kind + name for kind in KINDS] for name in names}
    if repository.is_local:
        tip = repository.host().branch_tip
        return {name: ({*map(tip, refs)} - {""}) or {tip(name)} - {""} for name, refs in spellings.items()}
    listed = fetching.list_refs(_remote(repository), "--heads", "--tags")
    return {name: {listed[ref] for ref in refs if ref in listed} for name, refs in spellings.items()}


def commits_after(
    repository: Repository,
    tip: str,
    stops: Sequence[str],
    *,
    first_parent: bool = True,
    known: Callable[[list[str]], Collection[str]] = lambda commits: (),
) -> list[LoggedCommit]:
    """Those that `tip` has and no stop does, oldest first. They begin after the newest that `known` picks out."""

    def read(git: HistoryReader) -> list[LoggedCommit] | None:
        listed = git.commits_after(tip, stops, first_parent=first_parent)
        picked = known([each.sha for each in listed])
        if found := [at for at, each in enumerate(listed) if each.sha in picked]:
            return listed[found[-1] + 1 :]
        is_straight = first_parent and len(stops) == 1 and listed and listed[0].parent == stops[0]
        return listed if is_straight or git.reaches(tip, stops) else None

    return _with_history(repository, [tip, *stops], read)


def nearest(repository: Repository, tip: str, known: Callable[[list[str]], Collection[str]]) -> str:
    """The newest first-parent commit that `known` picks out, if it is no more than a few hundred back."""

    def read(git: HistoryReader) -> str | None:
        listed = [each.sha for each in git.commits_after(tip, [], most=NEAR)]
        picked = known(listed)
        is_all = len(listed) == NEAR or git.reaches(tip, [])
        return next((sha for sha in reversed(listed) if sha in picked), "" if is_all else None)

    return _with_history(repository, [tip], read)


def merge_bases(repository: Repository, one: str, other: str) -> list[str]:
    return _where_they_meet(repository, one, other, HistoryReader.merge_bases)


def merged_tree(repository: Repository, one: str, other: str) -> str:
    """Empty if they conflict."""
    return _where_they_meet(repository, one, other, HistoryReader.merged_tree)


def _where_they_meet(repository: Repository, one: str, other: str, read: Callable[[HistoryReader, str, str], T]) -> T:
    return _with_history(
        repository, [one, other], lambda git: read(git, one, other) if git.reaches(one, [other]) else None
    )


def _with_history(repository: Repository, commits: Sequence[str], read: Callable[[HistoryReader], T | None]) -> T:
    """Fetches ever more history, for as long as `read` returns None."""
    mirror = mirror_of(repository)
    git = HistoryReader(str(mirror.folder) if mirror else repository.url)
    if mirror is None:
        if gone := git.lacks(commits):
            raise fetching.CommitGone(f"{repository} no longer has the commit {gone[0][:12]}.")
        if (found := read(git)) is None:
            raise HostRefused(f"{repository} is a shallow clone, and lacks some of the history that is needed.")
        return found
    remote = _remote(repository)
    for depth in DEPTHS:
        if (found := mirror.deepen(remote, commits, depth, partial(read, git))) is not None:
            return found
    raise HostRefused(f"The host has only part of the history of {repository}.")


def _remote(repository: Repository) -> GitRemote:
    host = repository.host()
    release_connection()
    return cast(GitRemote, host.git_remote())
