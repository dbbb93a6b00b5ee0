"""What a pull request's author does on a host. Only a rehearsal does any of it, with a token that is never stored."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar

from reviews.hosts.protocol import CodeHost, Credential, HostRefused, HostUnavailable, Location, Pull, Thread
from reviews.hosts.remote.api import Api


class Need(Enum):
    """What a step of a rehearsal rests on. The last three are the author's, and the others Countersign's."""

    CODE = auto()
    CI = auto()
    COMMENTS = auto()
    REVIEWS = auto()
    RESOLVING = auto()
    VERDICTS = auto()
    STATUSES = auto()
    AUTHORING = auto()
    MERGING = auto()
    NO_BYPASS = auto()


class Busy(HostUnavailable):
    """The host is still at work on an earlier request."""


class MergeHeld(HostRefused):
    """The host refuses a merge because of a status, and not for any other reason."""


@dataclass(frozen=True)
class NewFile:
    """A commit that adds one file."""

    path: str
    text: str
    message: str


@dataclass(frozen=True)
class ListedCommit:
    parents: list[str]
    message: str


class Author(ABC):
    """The defaults are for GitHub's API and for Gitea's, which copies it. Nothing here sleeps or retries."""

    NEEDS: ClassVar[Mapping[Need, str]]  # Each as a sentence, in the host's own words.
    api_class: ClassVar[Callable[..., Api]]

    def __init__(self, location: Location, credential: Credential, host: CodeHost) -> None:
        self.host = host  # The adapter with the author's token, for reading.
        self._api = type(self).api_class(location, credential)

    def account(self) -> tuple[str, int]:
        user = self._api.get("/user").record()
        return user.text("login", "") or user.text("username"), user.number("id")

    def version(self) -> str:
        reply = self._api.get_unless((403, 404), "/version")
        return reply.record().text("version", "") if reply else ""

    def branches(self) -> Iterator[str]:
        return (each.text("name") for each in self._api.listing("~/branches", {}))

    def pulls(self) -> Iterator[tuple[int, str, bool]]:
        """Every pull request's number and head branch, and whether it is open."""
        for each in self._api.listing("~/pulls", {"state": "all"}):
            branch = each.text("head.ref", "")
            branch = each.text("head.label", "") if branch.startswith("refs/pull/") else branch
            yield each.number("number"), branch, each.text("state") == "open"

    def history(self, sha: str) -> Iterator[ListedCommit]:
        """This commit and its ancestors, newest first."""
        for each in self._api.listing("~/commits", {"sha": sha}):
            yield ListedCommit([one.commit("sha") for one in each.records("parents")], each.text("commit.message", ""))

    @abstractmethod
    def start_branch(self, name: str, base: str, file: NewFile) -> str:
        """Makes the branch with one commit on top of the branch `base`, and returns that commit."""

    def open_pull(self, branch: str, base: str, title: str, description: str) -> int:
        fields = {"head": branch, "base": base, "title": title, "body": description}
        return self._api.write("POST", "~/pulls", fields).record().number("number")

    @abstractmethod
    def reply(self, pull: Pull, thread: Thread, body: str) -> None: ...

    @abstractmethod
    def rebase(self, pull: Pull, file: NewFile) -> None:
        """Begins to rebase its one commit, which adds `file`, onto the tip of its base branch."""

    def rebase_error(self, pull: Pull) -> str:
        """Why a rebase failed after the host had accepted it, if it did."""
        return ""

    def require_settled(self, pull: Pull) -> None:  # noqa: B027
        """Raises Busy while the host is still at work on a change to the pull request."""

    def counts(self, pull: Pull, review_id: str) -> bool:
        """False if the host says that this review's verdict does not count towards a merge."""
        return True

    def retarget(self, pull: Pull, base: str) -> None:
        self._api.write("PATCH", f"~/pulls/{pull.ref.number}", {"base": base})

    @abstractmethod
    def merge(self, pull: Pull, message: str) -> None:
        """Merges exactly `pull.head_sha`. Raises MergeHeld, or Busy while the host is still checking."""

    def close(self, pull: Pull) -> None:
        self._api.write("PATCH", f"~/pulls/{pull.ref.number}", {"state": "closed"})

    @abstractmethod
    def delete_branch(self, name: str) -> None: ...

    def _allowed_method(self, methods: Mapping[str, str]) -> str:
        """The first way to merge whose flag the repository has not cleared."""
        repository = self._api.get("~").record()
        return next((name for flag, name in methods.items() if repository.flag(flag, True)), "merge")


def says(error: HostRefused, pattern: str) -> bool:
    """Searches the host's own words. What precedes them holds the repository's name."""
    return bool(re.search(pattern, str(error).partition(": ")[2], re.I))
