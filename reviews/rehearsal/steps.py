"""The steps of a rehearsal. Countersign's side is the real adapter, and each step reads back what it wrote."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from django.conf import settings
from django.utils import timezone

from agent.contract import NoMirror
from reviews.hosts.connect import dialect
from reviews.hosts.protocol import (
    STATUS_CONTEXT,
    CodeHost,
    CommitStatus,
    HostError,
    HostRefused,
    OutgoingComment,
    OutgoingReview,
    Position,
    PostedReview,
    Pull,
    PullRef,
    SeenReview,
    Thread,
    Verdict,
    status_context,
)
from reviews.hosts.remote.author import Author, Busy, MergeHeld, Need, NewFile
from reviews.hosts.remote.failures import Refusal
from reviews.pulls.models import Rehearsal
from reviews.pulls.rehearsals import ANSWER, COMMENT, NOBODY, SUGGESTIONS
from reviews.rehearsal.waiting import NotShown, patiently, until
from reviews.repositories import mirrors

REPLY = "The author's reply, written by a rehearsal of Countersign."
COMMIT_AWAITED_FOR = timedelta(minutes=3)


class Failed(HostError):
    """A step failed, and the message says all that there is to say."""


class Limited(HostError):
    """Something optional is missing, and the message says what."""


class TakenOver(Failed):
    def __init__(self) -> None:
        super().__init__("Someone else has changed the rehearsal's pull request, so it is now reviewed like any other.")


def set_statuses(host: CodeHost, rehearsal: Rehearsal, sha: str, status: CommitStatus) -> None:
    for context in (STATUS_CONTEXT, status_context(rehearsal.base)):
        host.set_status(sha, status, rehearsal.branch, context)


class Play:
    pull: Pull  # As the author last read it.
    first_read: Pull

    def __init__(self, rehearsal: Rehearsal, host: CodeHost, author: Author) -> None:
        self.rehearsal, self.repository, self.host, self.author = rehearsal, rehearsal.repository, host, author
        self.title = f"Rehearse Countersign ({rehearsal.branch})"

    def sign_in(self) -> None:
        self.host.describe()

    def check_access(self) -> None:
        try:
            self.host.check_access()
        except HostRefused as refusal:  # It names what is lacking.
            raise Failed(str(refusal)) from refusal

    def open_pull(self) -> None:
        """It begins one commit behind the side branch, so that there is something to rebase onto."""
        rehearsal = self.rehearsal
        for branch in (rehearsal.side_branch, rehearsal.branch):
            self._await_commit()
            self._own(self.author.start_branch(branch, rehearsal.base, self._file(branch)))
        rehearsal.store(number=self.author.open_pull(rehearsal.branch, rehearsal.side_branch, self.title, NOBODY))
        self.first_read = self._current()

    def read_pull(self) -> None:
        pull, path = self._current(), self._file(self.rehearsal.branch).path
        until(lambda: any(each.head_sha == pull.head_sha for each in self.host.open_pulls()), "it among the open ones")
        self._read_change(self.host, [self.rehearsal.branch])
        text = self._file(self.rehearsal.branch).text.encode()
        until(lambda: self.host.read_file(pull.head_sha, path) == text, "the file as it was written")

    def read_checks(self) -> None:
        if any(check.state == "unknown" for check in patiently(lambda: self.host.fetch_checks(self.pull))):
            raise Limited(self.author.NEEDS[Need.CI])

    def read_people(self) -> None:
        found = patiently(lambda: self.host.fetch_contributions(self.pull))
        if [each.sha for each in found.commits] != [self.pull.head_sha]:
            raise Failed("The host does not list the pull request's one commit.")
        try:
            patiently(lambda: self.host.comments(self.pull, timezone.now() - timedelta(days=1)))
        except Refusal as refusal:
            if refusal.status != 403:
                raise
            raise Limited(self.author.NEEDS[Need.COMMENTS]) from refusal
        try:
            until(lambda: not (found.gap and self.host.fetch_contributions(self.pull).gap), "who pushed")
        except NotShown as error:
            raise Limited(found.gap) from error

    def comment(self) -> None:
        self._post("comment", [self._on_lines(COMMENT, 1, 1)])

    def suggest(self) -> None:
        ways = dialect(self.repository.kind)
        self._post("suggestion", [self._on_lines(SUGGESTIONS[ways.suggestions], 2 if ways.ranges else 3, 3)])

    def hear_reply(self) -> None:
        self.author.reply(self._current(), self._thread("comment"), REPLY)
        until(lambda: self._has_reply(REPLY, is_ours=False), "the author's reply in our thread")

    def answer(self) -> None:
        pull, thread, marker = self._current(), self._thread("comment"), self._marker("answer")
        patiently(lambda: self.host.find_reply(pull, marker) or self.host.reply(pull, thread, ANSWER, marker))
        until(lambda: self._has_reply(ANSWER, is_ours=True), "our answer in the thread")
        until(lambda: self.host.find_reply(pull, marker), "our answer's marker")

    def resolve(self) -> None:
        """All of them, since a branch can require that before a merge."""
        if not patiently(lambda: all(self.host.resolve(self.pull, each) for each in self.host.threads(self.pull))):
            raise Limited(self.author.NEEDS[Need.RESOLVING])
        until(lambda: all(each.resolved for each in self.host.threads(self.pull)), "the threads as resolved")

    def rebase(self) -> None:
        rehearsal, before = self.rehearsal, self._current()
        patiently(lambda: self.author.require_settled(before))
        self._await_commit()
        try:
            patiently(lambda: self.author.rebase(before, self._file(rehearsal.branch)))
            after = patiently(lambda: self._rebased(before))
        except HostRefused:
            rehearsal.store(commit_awaited_until=None)
            raise
        # The host rebased whatever the branch held, so the new head is ours only if it is seen to be.
        parents = patiently(lambda: next(self.author.history(after.head_sha)).parents)
        diff = patiently(lambda: self.author.host.fetch_diff(after))
        if parents != rehearsal.commits[:1] or diff.gaps or diff.unlisted or not rehearsal.files_added_by(diff.text):
            rehearsal.store(commit_awaited_until=None)
            raise TakenOver
        self._own(after.head_sha)
        self._current()

    def follow_rebase(self) -> None:
        """As an approval is carried: git fetches the head that was pushed away, and replays its change."""
        old, new = self.first_read, self._read_change(self.host, [self.rehearsal.branch])
        ends = {"merge_base": old.merge_base, "head": old.head_sha, "onto": new.merge_base, "new_head": new.head_sha}
        try:
            changes = patiently(lambda: mirrors.changes_since(self.repository, **ends))
        except NoMirror as error:
            raise Failed(f"{error} Without git, no approval is carried over a rebase.") from error
        if changes.diff or changes.conflicts:
            raise Failed("Git does not find the rebased commit to be the same change, so no approval would be carried.")

    def retarget(self) -> None:
        rehearsal, pull = self.rehearsal, self._current()
        self.author.retarget(pull, rehearsal.base)
        is_rebased = pull.head_sha != self.first_read.head_sha
        self._read_change(self.author.host, [rehearsal.branch, *[rehearsal.side_branch] * is_rebased], rehearsal.base)
        patiently(lambda: self.author.require_settled(self._current()))

    def request_changes(self) -> None:
        posted = self._post("changes", verdict=Verdict.REQUEST_CHANGES)
        patiently(lambda: self.host.lift_verdict(self.pull, posted.id, NOBODY))
        until(lambda: self._seen("changes", Verdict.COMMENT), "the request for changes as lifted")

    def approve(self) -> None:
        self._post("approval", verdict=Verdict.APPROVE)

    def shut_gate(self) -> None:
        self._show("pending")
        self._show("failure")
        self._show("pending")

    def read_protection(self) -> None:
        found = patiently(lambda: self.host.enforcement(self.rehearsal.base))
        if not found.is_enforced:
            verb = "does not say whether it requires" if found.is_enforced is None else "does not require"
            raise Failed(f"The host {verb} the gate's status. {found.advice}")
        if found.advice:
            raise Limited(found.advice)

    def merge_too_soon(self) -> None:
        try:
            self._merge()
        except MergeHeld:
            return
        except HostRefused as refusal:
            raise HostRefused(f"The merge was refused, but not because of the status. {refusal}") from refusal
        advice = self.author.NEEDS[Need.NO_BYPASS]
        with suppress(HostError):
            found = self.host.enforcement(self.rehearsal.base)
            advice = advice if found.is_enforced else found.advice
        raise Failed(f"The host merged it, though `{status_context(self.rehearsal.base)}` had not passed. {advice}")

    def open_gate(self) -> None:
        self._show("success")

    def merge(self) -> None:
        self._merge(MergeHeld)

    def read_merge(self) -> None:
        def is_listed() -> bool:
            merged = self.host.merged_pulls(timezone.now() - timedelta(days=1))
            tip = self.host.branch_tip(self.rehearsal.base)
            return any((each.head_sha, each.merge_sha) == (self.pull.head_sha, tip) for each in merged)

        until(is_listed, "the merge, with the head that was merged and the commit that it made")

    def _file(self, branch: str) -> NewFile:
        return NewFile(Rehearsal.file_of(branch), "".join(f"{line}\n" for line in Rehearsal.LINES), self.title)

    def _marker(self, name: str) -> str:
        return f"{self.rehearsal.key}-{name}"

    def _await_commit(self) -> None:
        self.rehearsal.store(commit_awaited_until=timezone.now() + COMMIT_AWAITED_FOR)

    def _own(self, sha: str) -> None:
        self.rehearsal.store(commits=[*self.rehearsal.commits, sha], commit_awaited_until=None)

    def _fetch(self, host: CodeHost) -> Pull:
        return host.fetch_pull(PullRef(self.rehearsal.number or 0))

    def _current(self) -> Pull:
        """Comes before each write, so that no verdict or status of ours goes on what someone else has pushed."""
        pull, rehearsal = patiently(lambda: self._fetch(self.author.host)), self.rehearsal
        is_ours = pull.head_sha in rehearsal.commits and rehearsal.owns(pull) and pull.state != "closed"
        if not is_ours or self.repository.pulls.filter(number=pull.ref.number).exists():
            raise TakenOver
        self.pull = pull
        return pull

    def _rebased(self, before: Pull) -> Pull:
        if error := self.author.rebase_error(before):
            raise HostRefused(f"The host could not rebase: {error}")
        if (pull := self._fetch(self.author.host)).head_sha == before.head_sha:
            raise Busy("The pull request still has its old head.")
        return pull

    def _read_change(self, host: CodeHost, branches: Sequence[str], base: str = "") -> Pull:
        """Waits until this adapter reads the present head as adding exactly these branches' files."""

        def read() -> Pull | None:
            pull = self._fetch(host)
            if (pull.head_sha, pull.ref.base_ref) != (self.pull.head_sha, base or self.pull.ref.base_ref):
                return None
            added = self.rehearsal.files_added_by(host.fetch_diff(pull).text)
            return pull if added == sorted(map(Rehearsal.file_of, branches)) else None

        return until(read, "the pull request's change as it was written")

    def _on_lines(self, body: str, first: int, last: int) -> OutgoingComment:
        path = Rehearsal.file_of(self.rehearsal.branch)
        return OutgoingComment(body, path, path, "new", Position(None, last), Position(None, first))

    def _post(
        self, name: str, comments: Sequence[OutgoingComment] = (), verdict: Verdict = Verdict.COMMENT
    ) -> PostedReview:
        pull, review = self._current(), OutgoingReview(self._marker(name), NOBODY, comments, verdict)

        def post_once() -> PostedReview:
            found = self.host.find_review(pull, review.marker)
            return found if found and found.complete else self.host.post_review(pull, review)

        posted = patiently(post_once)
        if re.search("doesn't exist on type|isn't a defined input type", posted.verdict_refused):
            raise Limited("This release of the host has no such verdict. The words are posted, and the status blocks.")
        if posted.verdict_refused:
            raise HostRefused(posted.verdict_refused)
        if verdict != Verdict.COMMENT and not patiently(lambda: self.author.counts(pull, posted.id)):
            raise Failed(f"The host shows the verdict, but does not count it. {self.author.NEEDS[Need.VERDICTS]}")
        if posted.unplaced:
            raise Failed("The host would not put the comment on its line.")
        seen = until(lambda: self._seen(name, verdict), "the review and its verdict under our account")
        sent = [(each.path, each.end.new, each.body) for each in comments]
        if (seen.summary, [(each.path, each.line, each.body.strip()) for each in seen.comments]) != (NOBODY, sent):
            raise Failed("The host shows the review with other words or lines than were sent.")
        until(lambda: self.host.find_review(pull, review.marker), "the review's marker")
        return posted

    def _seen(self, name: str, verdict: Verdict) -> SeenReview | None:
        wanted = self._marker(name), verdict
        return next((each for each in self.host.own_reviews(self.pull) if (each.marker, each.verdict) == wanted), None)

    def _thread(self, name: str) -> Thread:
        marker = self._marker(name)
        return until(lambda: [each for each in self.host.threads(self.pull) if each.marker == marker], "our thread")[0]

    def _has_reply(self, body: str, *, is_ours: bool) -> bool:
        return any((each.body.strip(), each.is_ours) == (body, is_ours) for each in self._thread("comment").replies)

    def _show(self, state: Literal["pending", "success", "failure"]) -> None:
        rehearsal, sha = self.rehearsal, self._current().head_sha
        patiently(lambda: set_statuses(self.host, rehearsal, sha, CommitStatus(state, NOBODY, settings.PORTAL_URL)))

        def is_shown() -> bool:
            shown = self.host.own_statuses(sha, rehearsal.branch)
            contexts = STATUS_CONTEXT, status_context(rehearsal.base)
            return all(name in shown and shown[name].state == state for name in contexts)

        until(is_shown, f"both statuses as {state}")

    def _merge(self, *passing: type[HostError]) -> None:
        def attempt() -> None:
            if self._current().state == "open":  # An earlier attempt may have worked, and lost its answer.
                self.author.merge(self.pull, self.title)

        patiently(attempt, also=passing)
        until(lambda: self._current().state == "merged", "the pull request as merged")


@dataclass(frozen=True)
class Step:
    name: str
    act: Callable[[Play], None]
    need: Need  # What to name if the host refuses Countersign. For the author that is AUTHORING, unless it merges.
    after: Sequence[Callable[[Play], None]] = (Play.open_pull,)  # These must have worked.


STEPS = (
    Step("Sign in", Play.sign_in, Need.CODE, ()),
    Step("Check the credential", Play.check_access, Need.CODE, [Play.sign_in]),
    Step("Open a pull request (author)", Play.open_pull, Need.AUTHORING, [Play.sign_in]),
    Step("Read its change", Play.read_pull, Need.CODE),
    Step("Read its CI", Play.read_checks, Need.CI),
    Step("Read who pushed and commented", Play.read_people, Need.CODE),
    Step("Post a comment", Play.comment, Need.REVIEWS),
    Step("Post a suggestion", Play.suggest, Need.REVIEWS),
    Step("Read the author's reply", Play.hear_reply, Need.REVIEWS, [Play.comment]),
    Step("Answer in the thread", Play.answer, Need.REVIEWS, [Play.comment]),
    Step("Resolve the threads", Play.resolve, Need.RESOLVING, [Play.comment]),
    Step("Rebase (author)", Play.rebase, Need.AUTHORING),
    Step("Know the rebase as the same change", Play.follow_rebase, Need.CODE, [Play.rebase]),
    Step("Change its base (author)", Play.retarget, Need.AUTHORING),
    Step("Request changes, and lift that", Play.request_changes, Need.VERDICTS),
    Step("Approve", Play.approve, Need.VERDICTS),
    Step("Set pending and failing statuses", Play.shut_gate, Need.STATUSES),
    Step("Read the branch's protection", Play.read_protection, Need.CODE, [Play.sign_in]),
    Step("Have a merge refused", Play.merge_too_soon, Need.MERGING, [Play.retarget]),
    Step("Set passing statuses", Play.open_gate, Need.STATUSES, [Play.shut_gate, Play.retarget]),
    Step("Have a merge allowed", Play.merge, Need.MERGING, [Play.open_gate, Play.merge_too_soon]),
    Step("Read the merge", Play.read_merge, Need.CODE, [Play.merge]),
)
