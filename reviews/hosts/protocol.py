"""What the portal needs from a code host, in the portal's own types."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal, Protocol

from agent.contract import Check, Issue
from agent.diff.model import Side

HostKind = Literal["github", "gitlab", "gitea", "git"]

STATUS_CONTEXT = "countersign"  # The name of our commit status.
MAX_CONTEXT_BYTES = 255


def status_context(base_ref: str) -> str:
    """Names the status that speaks only for pull requests into this branch. A digest keeps long names apart."""
    name = f"{STATUS_CONTEXT}/{base_ref}".encode()
    if len(name) <= MAX_CONTEXT_BYTES:
        return name.decode()
    digest = hashlib.sha256(name).hexdigest()[:32]
    return f"{name[: MAX_CONTEXT_BYTES - len(digest) - 1].decode(errors='ignore')}~{digest}"  # No branch has a `~`.


def is_our_context(name: str) -> bool:
    return name.casefold().partition("/")[0] == STATUS_CONTEXT


class Verdict(StrEnum):
    COMMENT = "comment"
    APPROVE = "approve"
    REQUEST_CHANGES = "request_changes"


class HostError(Exception):
    """A request to a host failed. The message is shown to people: it names the cause and holds no secret."""


class HostUnavailable(HostError):
    """The host failed for now, so trying again can help. A write may have happened all the same."""

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class HostRefused(HostError):
    """The host said no, and trying again will not help until a person changes something."""


class StatusForbidden(HostRefused):
    """Our account may not set the status, so the host does not show the gate. The message names the missing right."""


class HeadMoved(HostError):
    """The pull request no longer has the head commit, or the base branch, that was asked about."""


@dataclass(frozen=True)
class Location:
    kind: HostKind
    name: str  # "acme/app", or a local repository's folder name.
    url: str  # The repository's page, or a local repository's absolute path.
    api_url: str = ""
    host_id: int | None = None  # A repository's id on the host. With it, requests reach that one under any name.


@dataclass(frozen=True)
class Credential:
    secret: str = field(default="", repr=False)  # A token, or a GitHub App's private key.
    app_id: str = ""
    organisation: str = ""  # Set when it serves a whole one, whose repositories then share an App's token.


@dataclass(frozen=True)
class GitRemote:
    """Where git fetches a repository over HTTP, and how it signs in."""

    url: str
    user: str
    token: Callable[[], str] = field(repr=False)  # A function, since a GitHub App has to ask for its token.


@dataclass(frozen=True)
class Branch:
    name: str
    sha: str


@dataclass(frozen=True)
class PullRef:
    """Names a pull request. Local git goes by the branches, and the other hosts by the number."""

    number: int
    base_ref: str = ""
    head_ref: str = ""


@dataclass(frozen=True)
class Person:
    """Someone as a host or a commit names them. Any part may be unknown."""

    login: str = ""
    id: str = ""  # The host's own, which outlasts a rename.
    email: str = ""
    name: str = ""


@dataclass(frozen=True)
class Pull:
    ref: PullRef
    state: Literal["open", "closed", "merged"]
    head_sha: str
    base_sha: str  # The tip of the base branch, where guidelines are read.
    title: str
    _: KW_ONLY
    description: str = ""
    url: str = ""
    merge_base: str = ""  # Where its diff starts. `fetch_pull` sets it while it is open; a listing may not.
    fork: str = ""  # The host's id of the repository that holds the head branch, if that is another one.
    author: str = ""
    author_id: str = ""
    author_is_bot: bool = False
    assignees: Sequence[Person] = ()
    draft: bool = False
    labels: Sequence[str] = ()
    created_at: datetime | None = None
    updated_at: datetime | None = field(default=None, compare=False)  # A comment moves it too.
    merged_by: str = ""  # These three are set by `fetch_pull` once it is merged, as far as the host tells.
    merged_at: datetime | None = None
    merge_sha: str = ""
    extra: Mapping[str, str] = field(default_factory=dict)  # The adapter's own; stored, and handed back to it.
    may_have_broken_post: bool = field(default=True, compare=False)  # False if every post of ours ended cleanly.


@dataclass(frozen=True)
class PullCommit:
    sha: str
    authors: Sequence[Person]  # With the co-authors that its message names.
    committer: Person
    message: str = field(default="", compare=False)


@dataclass(frozen=True)
class Push:
    head_sha: str  # Where it left the branch.
    by: Person


@dataclass(frozen=True)
class BranchPush:
    """One move of a branch of the repository itself, whether by a push, a force-push or a merge."""

    before: str  # Empty if it made the branch, or if the host does not say.
    after: str
    by: Person


@dataclass(frozen=True)
class Enforcement:
    """Whether the host refuses a merge into one branch while our status is not a success."""

    is_enforced: bool | None  # None: the host does not tell our account.
    advice: str = ""  # Sentences that name exactly what to switch on, and where. It can be set though it is enforced.


@dataclass(frozen=True)
class Contributions:
    """A pull request's own commits, oldest first, and the pushes to its branch."""

    commits: Sequence[PullCommit]
    pushes: Sequence[Push] = ()
    gap: str = ""  # A sentence on what the host would not tell, if anything.


@dataclass(frozen=True)
class CommitStatus:
    state: Literal["pending", "success", "failure"]
    description: str
    url: str
    is_abandoned: bool = False  # Pending, on a commit that no open pull request has. Nothing should wait for it.


@dataclass(frozen=True)
class QueueEntry:
    """The commit that a merge queue made for a pull request. Merging it merges those ahead of it too."""

    number: int
    sha: str
    ahead: frozenset[int] = frozenset()


@dataclass(frozen=True)
class HostDiff:
    text: str  # In git's format, with a header for every changed file that the host names.
    gaps: Mapping[str, str] = field(default_factory=dict)  # Path -> why the host sent no lines for it.
    unlisted: int = 0  # Changed files that the host would not even name.


@dataclass(frozen=True)
class Position:
    """A line of the diff. An added line has no old number and a removed line no new one."""

    old: int | None
    new: int | None

    def on(self, side: Side) -> int | None:
        return self.new if side == "new" else self.old


@dataclass(frozen=True)
class OutgoingComment:
    body: str
    path: str
    old_path: str
    side: Side
    end: Position
    start: Position | None = None


@dataclass(frozen=True)
class OutgoingReview:
    marker: str  # Letters, digits and hyphens; the adapter hides it in what it posts.
    summary: str  # May be empty.
    comments: Sequence[OutgoingComment]
    verdict: Verdict = Verdict.COMMENT


@dataclass(frozen=True)
class PostedReview:
    id: str
    url: str
    complete: bool = True  # False: some of it is public and the rest is not. `post_review` finishes it.
    verdict_refused: str = ""  # Why it went out as a plain review, without its verdict.
    unplaced: tuple[str, ...] = ()  # The `path:line` of each comment that the host would not put on its line.


@dataclass(frozen=True)
class SeenComment:
    body: str
    path: str
    side: Side
    line: int | None
    start_line: int | None = None  # Of a range. Only a git note is read for it.


@dataclass(frozen=True)
class SeenReview:
    """Something public on the host under our account, with our markers taken out of its texts."""

    id: str
    url: str
    marker: str | None
    summary: str
    comments: Sequence[SeenComment]
    verdict: Verdict = Verdict.COMMENT  # COMMENT once it is lifted, or replaced by a later verdict.
    is_reply: bool = False  # Then `summary` is the text of one reply in a thread.


@dataclass(frozen=True)
class Message:
    """A reply in a thread, or a plain comment on the pull request. Its body is untrusted unless it is ours."""

    id: str
    author: str
    is_bot: bool
    body: str
    created_at: datetime | None
    url: str
    is_ours: bool = False
    marker: str | None = None  # Only ever read from our own account's posts.


@dataclass(frozen=True)
class Thread:
    """A comment of one of our reviews, with what followed it."""

    id: str  # The host's id of our comment.
    marker: str  # Its review's.
    comment: SeenComment
    url: str
    replies: Sequence[Message] = ()  # Oldest first, our own included.
    resolved: bool = False
    key: str = ""  # The host's id of the thread itself, where it has one.


@dataclass(frozen=True)
class Remark:
    """What someone other than our account wrote or decided on a pull request. Its text is untrusted."""

    author: str
    body: str  # Empty for a bare verdict.
    created_at: datetime | None
    url: str
    is_bot: bool = False
    verdict: Verdict = Verdict.COMMENT
    is_standing: bool = True  # False for a verdict that was dismissed, or that its author has since replaced.
    path: str = ""  # With `line`, for a comment on the diff.
    side: Side = "new"
    line: int | None = None
    # The head commit whose diff `line` counts in, or on which the verdict was given, if the host tells.
    commit: str = ""

    code: str | None = field(default=None, compare=False)  # The text of `line`, given where `commit` may be unknown.


@dataclass(frozen=True)
class Remarks:
    said: Sequence[Remark]  # Oldest first.
    gap: str = ""  # A sentence on what was left out, if anything.


@dataclass
class Bookmark:
    """How far a pull request's threads have been read, for a host where reading all of them is costly."""

    notes: dict[str, Any] = field(default_factory=dict)  # The adapter's own. They hold nobody's words.
    thread_ids: Collection[str] = ()  # These are read in any case, as are those of the reviews with these markers.
    markers: Collection[str] = ()
    wants_all: bool = False


@dataclass(frozen=True)
class ListedRepository:
    id: int  # The host's own, which outlasts a rename.
    name: str
    is_archived: bool = False
    takes_pulls: bool = True
    may_push: bool | None = None  # Whether our account has a role that may. None: the listing does not say.
    created_at: datetime | None = None
    default_branch: str = ""
    pushed_at: datetime | None = None  # When any branch last moved. Set only by a host that keeps this exactly.


class Organisation(Protocol):
    """An organisation, or a group with its subgroups. A method may raise HostUnavailable or HostRefused."""

    def check_access(self) -> str:
        """Tests the credential and returns our account's identity."""

    def host_id(self) -> int:
        """Asks for the id of the organisation that has the name now."""

    def repositories(self) -> Iterator[ListedRepository]:
        """Lists those that the credential sees, archived ones too, reading pages as they are needed."""

    def find(self, name: str) -> ListedRepository | None:
        """Looks one up by its full name, or by a name that it once had."""


class MergeQueues(Protocol):
    """What a CodeHost with the capability `merge_queues` adds."""

    def queue_entries(self) -> Sequence[QueueEntry]:
        """Lists the commits that the repository's merge queues are testing."""


class LosesStatuses(Protocol):
    """What a CodeHost with the capability `loses_statuses` adds."""

    def unheld_pipelines(self, numbers: Sequence[int]) -> Mapping[int, str]:
        """Gives the id of each of these pull requests' pipelines that our status does not hold back."""


class CodeHost(Protocol):
    """One repository on a host. A method may raise HostUnavailable or HostRefused. It never sleeps or retries."""

    def check_access(self) -> str:
        """Tests the credential and returns our account's identity. HostRefused names what the credential lacks."""

    def describe(self) -> ListedRepository:
        """Reads the repository's id, present name and state. Local git has no id, and refuses."""

    def default_branch(self) -> Branch | None:
        """Reads the default branch and its tip as they are now. None if the repository has no commits."""

    def branch_tip(self, name: str) -> str:
        """Reads the commit that a branch is at now, or returns "" if there is no such branch."""

    def protected_branches(self) -> Sequence[Branch]:
        """Lists the branches that the host protects in any way. Local git has none."""

    def enforcement(self, branch: str) -> Enforcement:
        """Asks whether the branch requires our status, with no more rights than writing that status takes."""

    def pushes_to(self, branch: str) -> Iterator[BranchPush]:
        """Yields the branch's recent moves, newest first, reading pages as needed. None if the host will not say."""

    def members(self) -> Sequence[Person]:
        """Lists the people of the repository and its organisation, as far as the credential sees them."""

    def person(self, login: str) -> Person | None:
        """Looks up the account that has this login now."""

    def fetch_pull(self, ref: PullRef) -> Pull:
        """Reads a pull request. A merged one has the head that was merged, whatever became of its branch."""

    def open_pulls(self) -> Sequence[Pull]:
        """Lists the open pull requests. Local git has none to list."""

    def merged_pulls(self, since: datetime) -> list[Pull]:
        """Lists the pull requests merged at or after `since`, to the second, newest first. Local git lists none."""

    def fetch_diff(self, pull: Pull) -> HostDiff:
        """Reads the diff of exactly `pull.head_sha` against `pull.ref.base_ref`, or raises HeadMoved."""

    def fetch_contributions(self, pull: Pull) -> Contributions:
        """Reads who made `pull.head_sha`. A part that names nobody, such as the host's own committer, is `Person()`."""

    def fetch_checks(self, pull: Pull) -> Sequence[Check]:
        """Reads the newest result of each CI check on `pull.head_sha`. Our own statuses are never among them."""

    def read_file(self, sha: str, path: str) -> bytes | None:
        """Reads a file, or returns None unless it is a regular file of a readable size."""

    def list_files(self, sha: str) -> Sequence[str]:
        """Lists the paths of a commit's regular files."""

    def git_remote(self) -> GitRemote | None:
        """Says where to mirror it from, under its present name. None if the repository is on this machine."""

    def find_review(self, pull: Pull, marker: str) -> PostedReview | None:
        """Looks for our own account's review with this marker, and clears what a broken post left unpublished."""

    def post_review(self, pull: Pull, review: OutgoingReview) -> PostedReview:
        """Posts a review with its verdict, or finishes one. Call it under the posting lock, after `find_review`."""

    def own_reviews(self, pull: Pull) -> Sequence[SeenReview]:
        """Lists everything public that our account has on the pull request."""

    def lift_verdict(self, pull: Pull, review_id: str, message: str) -> None:
        """Withdraws the verdict of our review with this `PostedReview.id`, if it stands on an open pull request."""

    def can_write_statuses(self) -> bool:
        """Tells whether the credential may call `set_status`, without changing anything."""

    def set_status(
        self, sha: str, status: CommitStatus, ref: str = "", context: str = STATUS_CONTEXT, *, is_new: bool = False
    ) -> None:
        """Sets one of our statuses on a commit, and is safe to repeat. `ref` is the head branch, if it is known.

        With `is_new`, the caller knows that the host shows something else, which can save a read.
        """

    def own_statuses(self, sha: str, ref: str = "") -> Mapping[str, CommitStatus]:
        """Reads what the host shows for a commit under each of our contexts, whoever wrote it."""

    def threads(self, pull: Pull, bookmark: Bookmark | None = None) -> Sequence[Thread]:
        """Lists the threads that our reviews' comments began, oldest first and each whole. Local git has none.

        Given a bookmark, it may leave out those with no sign of a change, and it brings the notes up to date.
        """

    def find_reply(self, pull: Pull, marker: str) -> Message | None:
        """Looks for our own account's reply with this marker, even if its thread's first comment is gone."""

    def reply(self, pull: Pull, thread: Thread, body: str, marker: str) -> Message:
        """Posts a reply in the thread. Call it under the posting lock, after `find_reply`.

        Without `native_replies` it goes on the line of `thread.comment`, or on none if that has none.
        """

    def resolve(self, pull: Pull, thread: Thread, *, undo: bool = False) -> bool:
        """Resolves the thread, or opens it again, and is safe to repeat. False if this host or credential cannot."""

    def comments(self, pull: Pull, since: datetime) -> Sequence[Message]:
        """Lists the plain comments that were written at or after `since`, to the second, oldest first."""

    def remarks(self, pull: Pull) -> Remarks:
        """Reads what everyone else has published on the pull request, in few requests. Local git has none."""

    def fetch_issue(self, number: int) -> Issue:
        """Reads one of this repository's issues. Raises HostRefused for a pull request, or a confidential issue."""

    def may_push(self, login: str) -> bool:
        """Tells whether the account with this login may push to the repository."""
