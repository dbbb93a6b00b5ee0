"""Finds the commits that a rehearsal's merge brought. A message only says where to look, and git decides."""

from collections.abc import Sequence

from agent.contract import NoMirror
from reviews.hosts.limits import TooLarge
from reviews.hosts.mirror.history import LoggedCommit
from reviews.hosts.protocol import HostRefused
from reviews.pulls.models import Rehearsal
from reviews.releases.models import RecordedBranch
from reviews.repositories.mirrors import diff_between


def rehearsed_among(branch: RecordedBranch, line: Sequence[LoggedCommit]) -> dict[str, Rehearsal]:
    """By commit. Each adds a stored rehearsal's own files, word for word, and brings nobody else's commits."""
    named = [each for each in line if Rehearsal.PREFIX in each.message and each.parent]
    rehearsals = branch.repository.rehearsals.filter(base=branch.name, number__isnull=False) if named else ()
    return {commit.sha: each for each in rehearsals for commit in named if _is_by(each, commit)}


def _is_by(rehearsal: Rehearsal, commit: LoggedCommit) -> bool:
    if rehearsal.branch not in commit.message or not set(commit.parents[1:]) <= set(rehearsal.commits):
        return False
    try:
        return bool(rehearsal.files_added_by(diff_between(rehearsal.repository, commit.parent, commit.sha)))
    except NoMirror as error:
        if isinstance(error.__cause__, TooLarge):
            return False
        raise error.__cause__ or HostRefused(str(error)) from None
