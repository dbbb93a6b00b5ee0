"""Reads a host's own account of how a branch moved, and picks a pull request's pushes out of it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice

from reviews.hosts.contributions import MAX_COMMITS, TOO_MANY_COMMITS
from reviews.hosts.protocol import BranchPush, Contributions, HostUnavailable, Person, Pull, PullCommit, Push
from reviews.hosts.remote.api import Api
from reviews.hosts.remote.failures import Refusal

MAX_PAGES = 30
MAX_RECENT_PAGES = 5
LIST_LAG = timedelta(seconds=30)  # For how long after a push the host may still be adding it to its list.


@dataclass(frozen=True)
class BranchMove:
    """Making the branch is its first move. Deleting it is none."""

    sha: str
    by: Person
    is_first: bool
    before: str


def recent_pushes(moves: Iterable[Sequence[BranchMove]]) -> Iterator[BranchPush]:
    """`moves` has pages of them, newest first. A host that will not show them gives none."""
    try:
        for page in islice(moves, MAX_RECENT_PAGES):
            yield from (BranchPush("" if move.is_first else move.before, move.sha, move.by) for move in page)
    except Refusal as refusal:
        if refusal.status not in (403, 404):
            raise


def read_contributions(
    api: Api,
    pull: Pull,
    pull_path: str,
    history: Iterable[tuple[PullCommit, Sequence[str]]],
    moves: Iterable[Sequence[BranchMove]],
) -> Contributions:
    """`history` has each commit with its parents, oldest first. `moves` has pages of them, newest first.

    The pushes go back to where the branch was made, or last stood on a commit of its base, so that a long-lived branch
    does not name everyone who ever pushed to it. An older move counts only if it brought one of the commits.
    """
    listed = list(history)
    commits = [commit for commit, _ in listed]
    own = {commit.sha for commit in commits}
    below = {parent for _, parents in listed for parent in parents} - own
    pushes: list[Push] = []
    has_moves = has_head = False
    has_start = not commits
    gap = ""
    try:
        for page in islice(moves, MAX_PAGES if commits else 0):
            for move in page:
                has_moves, has_head = True, has_head or move.sha == pull.head_sha
                has_start |= has_head and move.sha in below
                if move.sha in own or (has_head and not has_start):
                    pushes.append(Push(move.sha, move.by))
                has_start |= has_head and move.is_first
            if has_start:
                break
    except Refusal as refusal:
        if refusal.status not in (403, 404):
            raise
        gap = f"{api.source} does not show our account who pushed to the {'fork' if pull.fork else 'branch'}."
    if has_moves and not has_head and _has_just_changed(api, pull_path):
        raise HostUnavailable(f"{api.source} has yet to say who pushed {pull.head_sha[:12]}.", retry_after=5)
    if len(commits) > MAX_COMMITS:
        gap = TOO_MANY_COMMITS
    elif not (gap or has_start):
        gap = f"{api.source} does not list all the pushes to the branch."
    return Contributions(commits, pushes[::-1], gap)


def _has_just_changed(api: Api, pull_path: str) -> bool:
    reply = api.get(pull_path)
    updated_at = reply.record().time("updated_at")
    return updated_at is not None and reply.sent_at - updated_at < LIST_LAG
