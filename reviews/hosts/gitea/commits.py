"""A pull request's own commits, and its merge base.

Both are asked for by commit ids. What Gitea stores for the pull request lags a push to either branch by seconds, or by
days once the pull request is quiet.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from reviews.hosts import limits
from reviews.hosts.gitea.api import GiteaApi
from reviews.hosts.protocol import HostUnavailable
from reviews.hosts.remote.failures import Refusal
from reviews.hosts.remote.replies import Record

MAX_COMMITS = 1000
_BRIEF = {"stat": "false", "files": "false", "verification": "false"}


def still_preparing(api: GiteaApi) -> HostUnavailable:
    return HostUnavailable(f"{api.source} is still catching up with a change to the branches.", retry_after=1)


def commits_between(api: GiteaApi, base: str, head: str) -> Iterator[Record]:
    """The commits that only the head has, newest first."""
    try:
        yield from api.listing("~/commits", {"sha": limits.commit_id(head), "not": limits.commit_id(base), **_BRIEF})
    except Refusal as refusal:  # A fork's new commit reaches the repository a moment after the pull request names it.
        if refusal.status != 404:
            raise
        raise still_preparing(api) from refusal


def merge_base_of(api: GiteaApi, pull: Record) -> str:
    """The newest commit that an open pull request's head shares with its base branch."""
    base, head, stored = pull.commit("base.sha"), pull.commit("head.sha"), pull.text("merge_base", "")
    candidates = _merge_bases(api, base, head)
    if not candidates:
        return stored or base
    if candidates == (head,):  # A merge reaches the base a moment before Gitea says so, and makes no new revision.
        return stored or head
    return stored if stored in candidates else candidates[0]


@lru_cache(maxsize=1024)  # Commits never change.
def _merge_bases(api: GiteaApi, base: str, head: str) -> tuple[str, ...]:
    """Gives several if git could choose any, as after merges in both directions, and none if it cannot be told."""
    own = {
        commit.commit("sha"): [parent.commit("sha") for parent in commit.records("parents")]
        for commit in islice(commits_between(api, base, head), MAX_COMMITS + 1)
    }
    if not own:
        return (head,)
    if len(own) > MAX_COMMITS:
        return ()
    shared = tuple(dict.fromkeys(parent for parents in own.values() for parent in parents if parent not in own))
    if base in shared:
        return (base,)
    if len(shared) < 2:
        return shared
    for commit in shared:
        query = {"sha": head, "not": commit, "limit": "1", **_BRIEF}
        if api.get("~/commits", query).header_number("x-total-count") == len(own):  # It holds the others.
            return (commit,)
    return shared
