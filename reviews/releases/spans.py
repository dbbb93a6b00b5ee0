"""First-parent commits that landed together, and whether they are the change that people read."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from agent.contract import NoMirror
from reviews.hosts.mirror.fetching import CommitGone
from reviews.hosts.mirror.history import LoggedCommit
from reviews.hosts.protocol import BranchPush, HostRefused
from reviews.pulls.models import Merge, Rehearsal, Revision
from reviews.repositories import histories
from reviews.repositories.mirrors import replay


@dataclass
class Span:
    commits: Sequence[LoggedCommit]  # Oldest first.
    merges: Sequence[Merge] = ()  # Those that name its last commit.
    push: BranchPush | None = None
    merge: Merge | None = None  # The one that explains it.
    merge_base: str = ""  # Where that one's change began.
    is_altered: bool = False
    rehearsal: Rehearsal | None = None  # Then it is one commit, which adds only that rehearsal's files.

    @property
    def is_explained(self) -> bool:
        return bool(self.merges or self.rehearsal)

    @property
    def base(self) -> str:
        return self.commits[0].parent

    @property
    def is_fast_forward(self) -> bool:
        return self.merge is not None and self.merge.head_sha == self.commits[-1].sha

    def compare_with_what_was_read(self) -> None:
        """Several pull requests can name one commit, as when one held another. The first that explains it counts."""
        for merge in self.merges:
            is_as_read, start = self._replay(merge)
            if is_as_read or self.merge is None:
                self.merge, self.merge_base, self.is_altered = merge, start, not is_as_read
            if is_as_read:
                return

    def _replay(self, merge: Merge) -> tuple[bool, str]:
        """Whether the merged change gives the landed tree, and where that change began."""
        repository, last, as_read = merge.pull.repository, self.commits[-1], merge_base_as_read(merge)
        if last.sha == merge.head_sha:
            return True, as_read or self.base
        with suppress(CommitGone):
            if self.base and as_read and self._replayed(merge, as_read) == last.tree:
                return True, as_read
            bases = histories.merge_bases(repository, merge.head_sha, self.base) if self.base else []
            if len(bases) > 1 and as_read in ("", *bases):  # After merges in both directions, no one of them will do.
                tree = histories.merged_tree(repository, self.base, merge.head_sha)
                return tree == last.tree, as_read or bases[0]
            # The base may since have taken the change's first commits, as in a stack. It may not have lost any.
            revision = reviewed_revision(merge)
            if bases and (not as_read or (revision and bases[0] in revision.commits)):
                return self._replayed(merge, bases[0]) == last.tree, as_read or bases[0]
        return False, as_read

    def _replayed(self, merge: Merge, merge_base: str) -> str:
        try:
            return replay(merge.pull.repository, merge_base=merge_base, head=merge.head_sha, onto=self.base).tree
        except NoMirror as error:
            raise error.__cause__ or HostRefused(str(error)) from None


def reviewed_revision(merge: Merge) -> Revision | None:
    return merge.pull.revisions.filter(head_sha=merge.head_sha, base_ref=merge.base).order_by("number").last()


def merge_base_as_read(merge: Merge) -> str:
    revision, pull = reviewed_revision(merge), merge.pull
    return (revision and revision.merge_base) or (pull.merge_base if pull.head_sha == merge.head_sha else "")


def own_commits(merge: Merge, base: str) -> list[LoggedCommit]:
    stops = [base] if base else []
    with suppress(CommitGone):
        return histories.commits_after(merge.pull.repository, merge.head_sha, stops, first_parent=False)
    return []
