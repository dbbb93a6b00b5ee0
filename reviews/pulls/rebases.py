"""A host can rebase a pull request and merge it before we have looked at the new head, as GitLab does."""

from dataclasses import dataclass, replace

from django.utils import timezone

from agent.contract import NoMirror
from agent.diff.parse import parse_encoded_diff
from reviews.hosts.protocol import HostRefused, HostUnavailable, Pull
from reviews.pulls.models import Revision
from reviews.repositories import histories, mirrors
from reviews.repositories.models import Repository

WAIT_FOR_GIT_SECONDS = 120  # After the merge. A poll stops at this error, and git may be blocked for good.


@dataclass(frozen=True, kw_only=True)
class RebasedPull(Pull):
    """A merged pull request whose head is a replay of the last revision that was examined."""

    replays: Revision
    tree: str
    commits: list[str]


def with_its_rebase(repository: Repository, pull: Pull) -> Pull:
    """A RebasedPull, if it is one. Raises HostUnavailable."""
    if pull.state != "merged" or repository.is_local:
        return pull
    its_own = Revision.objects.filter(pull__repository=repository, pull__number=pull.ref.number, pull__state="open")
    last = its_own.exclude(change=None).order_by("number").last()
    if not (last and last.merge_base) or last.head_sha == pull.head_sha or last.base_ref != pull.ref.base_ref:
        return pull
    try:
        return _compared(repository, pull, last)
    except HostUnavailable:
        if pull.merged_at and abs(timezone.now() - pull.merged_at).total_seconds() < WAIT_FOR_GIT_SECONDS:
            raise
        return pull
    except (HostRefused, NoMirror):
        return pull


def _compared(repository: Repository, pull: Pull, last: Revision) -> Pull:
    head, start = pull.head_sha, _merge_base(repository, pull)
    if start in ("", head):
        return pull
    commits = histories.commits_after(repository, head, [start], first_parent=False)
    tree = mirrors.replay(repository, merge_base=last.merge_base, head=last.head_sha, onto=start).tree
    if not any((each.sha, each.tree) == (head, tree) for each in commits):
        return pull
    # A replay follows a file that the base has moved, and other rules and owners may apply there.
    files = parse_encoded_diff(mirrors.diff_between(repository, start, head).encode())
    if {path for file in files for path in (file.path, file.old_path) if path} != set(last.paths):
        return pull
    known = vars(replace(pull, merge_base=start))
    return RebasedPull(**known, replays=last, tree=tree, commits=[each.sha for each in commits])


def _merge_base(repository: Repository, pull: Pull) -> str:
    """Where its diff began. After a fast-forward, only the host's memory of the base's tip can tell."""
    if pull.merge_sha not in ("", pull.head_sha):
        landed = histories.commits_after(repository, pull.merge_sha, [pull.head_sha])
        return landed[0].parent if landed else ""
    bases = histories.merge_bases(repository, pull.head_sha, pull.base_sha) if pull.base_sha else []
    return bases[0] if len(bases) == 1 else ""
