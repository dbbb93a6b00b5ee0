"""The repository's files at a review's commits, for people. Ignore patterns and redaction do not apply to them.
What an admin erased is left out.

They come from the mirror if it holds the commit, and otherwise from the host's API: a page never waits for a fetch.
The caller has checked that the person may read the review.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from agent.contract import At
from agent.files.encodings import decode
from reviews.audit.erased import erased_secrets
from reviews.database import release_connection
from reviews.errors import Unavailable
from reviews.hosts.mirror.reading import CommitReader
from reviews.hosts.protocol import CodeHost, HostError
from reviews.pulls.models import Review
from reviews.repositories.mirrors import RepositoryWorkspace, mirror_of, reader_of
from reviews.repositories.models import Repository

T = TypeVar("T")


def read_file(review: Review, path: str, at: At = "head") -> str | None:
    """The file's text, or None if it is missing, binary, a link or over 2 MB. Raises Unavailable.

    "base" is the tip of the base branch when the review began, which can be newer than the old side of the diff.
    """
    content = _read(review.repository, commit_of(review, at), lambda host, commit: host.read_file(commit, path))
    text = None if content is None else decode(content)
    return text and erased_secrets().removed_from_code(text)


def list_files(review: Review, at: At = "head") -> Sequence[str]:
    """The path of every regular file. Raises Unavailable."""
    return list_commit(review.repository, commit_of(review, at))


def list_commit(repository: Repository, commit: str) -> Sequence[str]:
    """As `list_files`, for a commit that may have no review yet."""
    return _read(repository, commit, lambda host, commit: host.list_files(commit))


def local_reader(review: Review) -> CommitReader | None:
    """Reads the reviewed commit with git, if this machine has it. What it reads still holds what was erased."""
    mirror = mirror_of(review.repository)
    return reader_of(review.repository) if mirror is None or mirror.holds(review.head_sha) else None


def commit_of(review: Review, at: At) -> str:
    return review.head_sha if at == "head" else review.base_sha


def _read(repository: Repository, commit: str, read: Callable[[CodeHost, str], T]) -> T:
    release_connection()
    try:
        if (mirror := mirror_of(repository)) and mirror.holds(commit):
            with suppress(HostError):  # It can be deleted at any time.
                return read(reader_of(repository), commit)
        return read(repository.host(), commit)
    except HostError as error:
        raise Unavailable(str(error)) from error


class HostWorkspace(RepositoryWorkspace):
    """One review's commits, for the agent."""

    def __init__(self, review: Review) -> None:
        super().__init__(review.repository, head=review.head_sha, base=review.base_sha)
