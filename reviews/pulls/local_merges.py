"""Local git has no host to say that a branch was merged. One that was squashed or rebased is known by its change."""

from dataclasses import replace
from functools import lru_cache

from reviews.hosts.mirror.history import HistoryReader, LoggedCommit
from reviews.hosts.mirror.reading import CommitReader
from reviews.hosts.protocol import HostRefused, Pull
from reviews.pulls.models import PullRequest
from reviews.pulls.pull_requests import ask_host

MAX_PATHS = 200  # They go on a command line, and a copy changes the first of them as surely as the rest.
MAX_SQUASHES_TRIED = 20


def as_merged(row: PullRequest, now: Pull) -> Pull | None:
    """The stored head as a merged pull request, if it has reached the base, whatever has become of its branch."""
    if not row.head_sha or now.base_sha == row.merge_base:
        return None
    if now.head_sha != row.head_sha:
        try:
            now = replace(ask_host(row.repository, replace(row.ref, head_ref=row.head_sha))[0], ref=row.ref)
        except HostRefused:
            return None
    if now.state != "open" or now.base_sha == now.merge_base:
        return now if now.state == "merged" else None
    if copy := _copy_in_base(row.repository.url, now.merge_base, now.head_sha, now.base_sha):
        return replace(
            now, state="merged", merge_sha=copy.sha, merged_by=copy.committer.name, merged_at=copy.committed_at
        )
    return None


@lru_cache(maxsize=1024)  # Commits never change, and each poll asks again.
def _copy_in_base(folder: str, merge_base: str, head: str, base: str) -> LoggedCommit | None:
    """The commit at which the base came to hold exactly this change."""
    history, reader = HistoryReader(folder), CommitReader(folder, folder)
    own = {each.origin for each in history.commits_after(head, [merge_base])}
    copies = [each for each in history.commits_after(base, [merge_base]) if each.origin in own]
    paths = history.changed_paths(merge_base, head)[:MAX_PATHS]
    squashes = history.commits_after(base, [merge_base], paths=paths)[:MAX_SQUASHES_TRIED] if paths else []
    rebases = [(copies[0], copies[-1])] if copies else []
    for first, last in [*rebases, *zip(squashes, squashes, strict=True)]:
        if first.parent and reader.replay(merge_base=merge_base, head=head, onto=first.parent).tree == last.tree:
            return last
    return None
