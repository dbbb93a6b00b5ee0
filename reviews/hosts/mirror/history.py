"""Lists the commits of a branch, from a mirror that may hold only part of its history."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from agent.redaction import redact
from reviews.hosts import limits
from reviews.hosts.contributions import coauthors
from reviews.hosts.git.command import Git, text_of
from reviews.hosts.mirror.replaying import merged_in
from reviews.hosts.protocol import HostRefused, Person, PullCommit

MAX_COMMITS = 100_000
MAX_LOG_BYTES = 256 * 2**20
_FIELDS = ("%T", "%P", "%an", "%ae", "%at", "%cn", "%ce", "%ct", "%B")
_LAST_SECOND = 253_402_214_400  # A commit can claim any date, and Python's end in the year 9999.


@dataclass(frozen=True)
class LoggedCommit:
    sha: str
    tree: str
    parents: Sequence[str]
    author: Person
    authored_at: datetime
    committer: Person
    committed_at: datetime
    message: str  # Redacted, since it goes on pages and into the log.

    @property
    def parent(self) -> str:
        return self.parents[0] if self.parents else ""

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0].strip()

    @property
    def origin(self) -> tuple[object, ...]:
        """What a rebase leaves as it was."""
        return self.author, self.authored_at, self.subject

    @property
    def contribution(self) -> PullCommit:
        return PullCommit(self.sha, (self.author, *coauthors(self.message)), self.committer, self.message)


class HistoryReader:
    def __init__(self, folder: str) -> None:
        self._git = Git(folder)

    def commits_after(
        self, tip: str, stops: Sequence[str], *, first_parent: bool = True, paths: Sequence[str] = (), most: int = 0
    ) -> list[LoggedCommit]:
        """Those that `tip` has and no stop does, oldest first. With `paths`, only those that change one of them."""
        options = ["--topo-order", f"--max-count={most or MAX_COMMITS + 1}", "--encoding=UTF-8"]
        options += ["--first-parent"] * first_parent
        layout = f"--format=%x00{'%x00'.join(_FIELDS)}%x00"  # After git's own line, which names the commit.
        ends = limits.commit_id(tip), *(f"^{limits.commit_id(each)}" for each in stops)
        command = ("rev-list", *options, layout, *ends, "--", *paths)
        fields = self._git.run(*command, limit=MAX_LOG_BYTES, what="The list of commits").split(b"\0")[:-1]
        size = len(_FIELDS) + 1
        if len(fields) > size * MAX_COMMITS:
            raise HostRefused(f"It has more than {MAX_COMMITS:,} commits to go through.")
        return [_commit(*map(text_of, fields[at - size : at])) for at in range(len(fields), 0, -size)]

    def reaches(self, tip: str, stops: Sequence[str]) -> bool:
        """Whether enough history is here for git to tell exactly which commits only one side has."""
        shallow = self._git.layout().store / "shallow"
        if not (cut_off := set(shallow.read_text().split()) if shallow.exists() else set()):
            return True
        sides = [f"{limits.commit_id(tip)}...{limits.commit_id(each)}" for each in stops] or [limits.commit_id(tip)]
        listed = (line.split() for side in sides for line in self._git.run("rev-list", side, "--").splitlines())
        at_the_edge = [sha.decode() for sha, *_ in listed if sha.decode() in cut_off]
        # A first commit is marked too, when the depth ends just there.
        return not any(b"\nparent " in each.content for each in self._git.objects(*at_the_edge) if each)

    def merge_bases(self, one: str, other: str) -> list[str]:
        ends = limits.commit_id(one), limits.commit_id(other)
        return self._git.run("merge-base", "--all", *ends, may_find_nothing=True).decode().split()

    def merged_tree(self, one: str, other: str) -> str:
        return merged_in(self._git.layout().store, one, other)

    def lacks(self, commits: Sequence[str]) -> list[str]:
        return [sha for sha, found in zip(commits, self._git.objects(*commits), strict=True) if found is None]

    def changed_paths(self, old: str, new: str) -> list[str]:
        names = self._git.run("diff-tree", "-r", "-z", "--name-only", limits.commit_id(old), limits.commit_id(new))
        return [os.fsdecode(name) for name in names.split(b"\0") if name]


def _commit(heading: str, tree: str, parents: str, *rest: str) -> LoggedCommit:
    author, author_email, authored_at, committer, committer_email, committed_at, message = rest
    return LoggedCommit(
        heading.split()[1],
        tree,
        parents.split(),
        Person(email=author_email, name=author),
        _time(authored_at),
        Person(email=committer_email, name=committer),
        _time(committed_at),
        redact(message).strip(),
    )


def _time(seconds: str) -> datetime:
    return datetime.fromtimestamp(min(int(seconds), _LAST_SECOND) if seconds.isdecimal() else 0, UTC)
