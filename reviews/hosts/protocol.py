"""What the portal needs from a code host, in the portal's own types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, Protocol

from agent.contract import Check
from agent.diff.model import Side

HostKind = Literal["github", "gitlab", "gitea", "git"]


class HostError(Exception):
    """The message is shown to people: it names the cause and holds no secret."""


class HostUnavailable(HostError):
    """Trying again can help. A write may have happened all the same."""

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class HostRefused(HostError):
    """Trying again will not help until a person changes something."""


class HeadMoved(HostError):
    """The pull request no longer has the head commit that was asked about."""


@dataclass(frozen=True)
class Location:
    kind: HostKind
    name: str  # "acme/app", or a local repository's folder name.
    url: str  # The repository's page, or a local repository's absolute path.
    api_url: str = ""


@dataclass(frozen=True)
class Credential:
    secret: str = field(default="", repr=False)  # A token, or a GitHub App's private key.
    app_id: str = ""


@dataclass(frozen=True)
class PullRef:
    """Local git has no numbers of its own and goes by the branches; the other hosts go by the number."""

    number: int
    base_ref: str = ""
    head_ref: str = ""


@dataclass(frozen=True)
class Pull:
    ref: PullRef
    state: Literal["open", "closed", "merged"]
    head_sha: str
    base_sha: str  # The tip of the base branch, where guidelines are read.
    title: str
    description: str = ""
    author: str = ""
    author_is_bot: bool = False
    draft: bool = False
    labels: Sequence[str] = ()
    url: str = ""
    created_at: datetime | None = None
    extra: Mapping[str, str] = field(default_factory=dict)  # The adapter's own; stored, and handed back to it.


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


@dataclass(frozen=True)
class PostedReview:
    id: str
    url: str
    complete: bool = True  # False: some of it is public and the rest is not. `post_review` finishes it.


@dataclass(frozen=True)
class SeenComment:
    body: str
    path: str
    side: Side
    line: int | None


@dataclass(frozen=True)
class SeenReview:
    """Something public on the host under our account, with our markers taken out of its texts."""

    id: str
    url: str
    marker: str | None
    summary: str
    comments: Sequence[SeenComment]


class CodeHost(Protocol):
    """Every method raises HostUnavailable or HostRefused, never sleeps, and never sends a write twice."""

    def check_access(self) -> str:
        """Our account's identity, once the credential is seen to work. HostRefused names what it lacks."""

    def fetch_pull(self, ref: PullRef) -> Pull: ...

    def open_pulls(self) -> Sequence[Pull]:
        """Nothing, for local git."""

    def fetch_diff(self, pull: Pull) -> HostDiff:
        """The diff of exactly `pull.head_sha`, or HeadMoved."""

    def fetch_checks(self, pull: Pull) -> Sequence[Check]: ...

    def read_file(self, sha: str, path: str) -> bytes | None:
        """None unless it is a regular file of a readable size."""

    def list_files(self, sha: str) -> Sequence[str]: ...

    def find_review(self, pull: Pull, marker: str) -> PostedReview | None:
        """Our own account's review with this marker. Clears what a broken post left unpublished."""

    def post_review(self, pull: Pull, review: OutgoingReview) -> PostedReview:
        """Call under the posting lock, straight after `find_review`."""

    def own_reviews(self, pull: Pull) -> Sequence[SeenReview]: ...
