"""Removes what a rehearsal left on the host. It goes by the stored row alone, so it also serves one that was killed."""

from collections.abc import Iterator
from contextlib import contextmanager

from reviews.hosts.protocol import CodeHost, CommitStatus, HostError, HostRefused, Pull, PullRef, Verdict
from reviews.hosts.remote.author import Author
from reviews.pulls.models import Rehearsal
from reviews.pulls.rehearsals import NOBODY
from reviews.rehearsal.steps import set_statuses
from reviews.rehearsal.waiting import patiently, until

OVER = CommitStatus("pending", "The rehearsal that this was for is over.", "", is_abandoned=True)


class Tidying:
    def __init__(self, rehearsal: Rehearsal, host: CodeHost, author: Author) -> None:
        self._rehearsal, self._host, self._author = rehearsal, host, author
        self.stays: list[str] = []  # Sentences on what no host lets it remove, or is someone else's now.
        self.problems: list[str] = []  # Sentences on what the next rehearsal will try again.
        self.merged_as = ""

    def run(self) -> None:
        rehearsal, is_ours = self._rehearsal, False
        with self._trying("find or close its pull request", self.problems):
            pull = patiently(self._find_pull)
            is_ours = pull is None or self._end(pull)
        for branch in rehearsal.branches if is_ours else ():
            with self._trying(f"delete the branch {branch}", self.problems):
                self._delete(branch)
        rehearsal.store(is_tidy=not self.problems)

    @contextmanager
    def _trying(self, what: str, failures: list[str]) -> Iterator[None]:
        try:
            yield
        except HostError as error:
            failures.append(f"It could not {what}. {error}")

    def _find_pull(self) -> Pull | None:
        rehearsal, host = self._rehearsal, self._author.host
        if rehearsal.number is None:  # The host may have opened it, and the answer been lost.
            rehearsal.store(
                number=next((each.ref.number for each in host.open_pulls() if rehearsal.opened(each)), None)
            )
        return host.fetch_pull(PullRef(rehearsal.number)) if rehearsal.number else None

    def _is_own(self, sha: str) -> bool:
        """A rehearsal that stopped while the host made a commit for it knows that one only by its message."""
        if sha in self._rehearsal.commits:
            return True
        is_awaited = self._rehearsal.commit_awaited_until is not None
        return is_awaited and self._rehearsal.branch in next(self._author.history(sha)).message

    def _end(self, pull: Pull) -> bool:
        """Returns False if it has to stay open, since it now holds someone's work."""
        name = f"Pull request #{pull.ref.number}"
        if pull.state == "merged":
            self.merged_as = pull.merge_sha
            self.stays.append(
                f"{name} stays, merged, with its comments and statuses. So do its commits on {pull.ref.base_ref}, and "
                f"the text files that they added under {Rehearsal.PREFIX}."
            )
            return True
        if pull.state == "open":
            is_own = self._is_own(pull.head_sha)
            self._withdraw(pull, self.stays if is_own else self.problems)
            if not is_own:
                self.stays.append(f"{name} and its branches stay, since someone else has pushed to it.")
                return False
            patiently(lambda: self._author.close(pull))
        self.stays.append(f"{name} stays, closed, with its comments and statuses.")
        return True

    def _withdraw(self, pull: Pull, failures: list[str]) -> None:
        """Even once it is closed, someone could open it again and push to it."""
        rehearsal, host = self._rehearsal, self._host
        with self._trying("withdraw its verdict", failures):
            for each in host.own_reviews(pull):
                if each.verdict != Verdict.COMMENT and (each.marker or "").startswith(rehearsal.key):
                    host.lift_verdict(pull, each.id, NOBODY)
        with self._trying("withdraw its statuses", failures):
            for sha in rehearsal.commits[1:]:
                if host.own_statuses(sha, rehearsal.branch):
                    set_statuses(host, rehearsal, sha, OVER)

    def _delete(self, branch: str) -> None:
        tip_of = self._author.host.branch_tip
        if not (tip := patiently(lambda: tip_of(branch))):
            return
        if not self._is_own(tip):
            self.stays.append(f"The branch {branch} stays, since someone else has pushed to it.")
            return
        try:
            patiently(lambda: self._author.delete_branch(branch))
        except HostRefused:
            if tip_of(branch):  # Otherwise the host has deleted it by itself, after the merge.
                raise
        until(lambda: not tip_of(branch), "the branch as deleted")
