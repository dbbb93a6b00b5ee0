"""A repository's activity, which says who moved its branches. It lacks the people who keep theirs private."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, groupby, islice, pairwise

from reviews.hosts import limits
from reviews.hosts.gitea.api import GiteaApi
from reviews.hosts.protocol import BranchPush, Person
from reviews.hosts.remote.failures import Refusal
from reviews.hosts.remote.replies import Record
from reviews.hosts.remote.shapes import read_person

OWN_FEED = "~/activities/feeds"
MAX_NEWEST = 200  # Entries.
MAX_OF_A_DAY = 500


@dataclass(frozen=True)
class Move:
    """Making a branch gives two: one that says only that, and then one with its commits."""

    by: Person
    is_making: bool
    before: str  # For a new branch, where it left the default one.
    after: str  # Empty if the entry does not say.
    commits: frozenset[str]  # The newest few that it brought.


def entries(api: GiteaApi, path: str, days: Iterable[datetime] = ()) -> Iterator[Record]:
    """The newest entries. If those are not all, the entries of `days` follow."""
    seen = set()
    try:
        for entry in islice(api.listing(path, {}), MAX_NEWEST):
            seen.add(entry.number("id"))
            yield entry
        if len(seen) < MAX_NEWEST:
            return
        for moment in days:
            day = moment.date().isoformat()  # In the server's time zone, as it gave the time.
            yield from (e for e in islice(api.listing(path, {"date": day}), MAX_OF_A_DAY) if e.number("id") not in seen)
    except Refusal as refusal:
        if refusal.status not in (403, 404):
            raise


def move_of(api: GiteaApi, entry: Record, branch: str) -> Move | None:
    if entry.text("op_type", "") != "commit_repo" or entry.text("ref_name", "") != f"refs/heads/{branch}":
        return None
    content = inner(api, entry, "content")
    after = content.text("HeadCommit.Sha1", "")
    return Move(
        read_person(entry, "act_user"),
        is_making=not entry.text("content", ""),
        before=content.text("CompareURL", "").rpartition("/")[2].partition("...")[0],
        after=after if limits.is_commit_id(after) else "",
        commits=frozenset(commit.text("Sha1", "") for commit in content.records("Commits")),
    )


def pushes_to(api: GiteaApi, branch: str) -> Iterator[BranchPush]:
    moves = filter(None, (move_of(api, entry, branch) for entry in _newest_first(entries(api, OWN_FEED))))
    for move, older in pairwise(chain(moves, [None])):
        if move and move.after:
            is_first = (older and older.is_making) or not move.before.strip("0")
            yield BranchPush("" if is_first else move.before, move.after, move.by)


def _newest_first(listed: Iterable[Record]) -> Iterator[Record]:
    """Gitea orders them only to the second."""
    for _, together in groupby(listed, lambda entry: entry.time("created")):
        yield from sorted(together, key=lambda entry: entry.number("id"), reverse=True)


def inner(api: GiteaApi, record: Record, name: str) -> Record:
    """A field that holds JSON as text. Gitea can cut a long one short."""
    try:
        fields = json.loads(record.text(name, ""))
    except (ValueError, RecursionError):
        fields = None
    return Record(fields if isinstance(fields, dict) else {}, api.source)
