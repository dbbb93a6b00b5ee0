"""The repository as the agent reads it: from the mirror, or through the host's API if the mirror cannot be fetched."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import cached_property, lru_cache, partial
from typing import TypeVar

from agent.contract import At, NoMirror
from agent.diff.commit import Commit
from agent.diff.parse import parse_diff
from agent.files.encodings import decode
from reviews.hosts.git.host import Listing
from reviews.hosts.limits import TooLarge
from reviews.hosts.mirror.cache import ATTEMPTS, KEPT_DELETED, Mirror
from reviews.hosts.mirror.reading import MAX_COMMIT_BYTES, CommitReader
from reviews.hosts.protocol import CodeHost, HostError, HostRefused

logger = logging.getLogger(__name__)

CACHED_FILES = 64
DEPTHS = (8, 64, 512)  # History is fetched to each in turn, until the head's meets the base's.
MAX_COMMITS = 500
MAX_HISTORY_CHARS = 32 * 2**20
MAX_HISTORY_SECONDS = 60

T = TypeVar("T")


class MirrorWorkspace:
    """Implements the agent's `Workspace` and `Mirror`. The commits are fetched on first use."""

    def __init__(
        self,
        host: Callable[[], CodeHost],
        reader: CommitReader,
        mirror: Mirror | None,
        *,
        head: str,
        base: str,
        hide: Callable[[str], str] = str,
    ) -> None:
        """`reader` reads the mirror's folder or, with no mirror, a local repository. Each text goes through `hide`."""
        self._host, self._reader, self._mirror, self._hide = host, reader, mirror, hide
        self.commits = {"head": head, "base": base}
        self.fault = ""
        self.read_file = lru_cache(CACHED_FILES)(self._read_file)
        self.list_files = lru_cache(2)(self._list_files)
        self._fetching = threading.Lock()
        self._context = copy_context()  # So that the agent's threads read as part of the same visit.

    def _read_file(self, at: At, path: str) -> str | None:
        content = self.read_bytes(at, path)
        return None if content is None else self._text(content)

    def _text(self, content: bytes) -> str | None:
        text = decode(content)
        return text and self._hide(text)

    def read_bytes(self, at: At, path: str) -> bytes | None:
        with suppress(NoMirror):
            return self._with_git(lambda git: git.read_file(self.commits[at], path))
        return self._host().read_file(self.commits[at], path)

    def read_as_compared(self, at: At, path: str) -> bytes | None:
        """As `read_bytes`, but the base is the commit that the diff starts from, and not the branch's tip."""
        if at == "base" and self._merge_base != self.commits["base"]:
            with suppress(NoMirror, TooLarge):
                return self.read_in_history(self._merge_base, path)
        return self.read_bytes(at, path)

    @cached_property
    def _merge_base(self) -> str:
        """The base's tip stands in for it where git cannot tell."""
        base, head = self.commits["base"], self.commits["head"]
        with suppress(NoMirror, HostError):
            if self._with_git(lambda git: git.parents_of(head)) != [base]:
                self._list_history()
                return self._reader.merge_base(base, head)
        return base

    def _list_files(self, at: At) -> Sequence[str] | None:
        with suppress(NoMirror):
            return self._listing(at).files
        try:
            return self._host().list_files(self.commits[at])
        except HostRefused:  # If the token is at fault, the next read says so.
            return None

    def _listing(self, at: At) -> Listing:
        return self._with_git(lambda git: git.listing(self.commits[at]))

    def list_links(self, at: At) -> Sequence[str]:
        return self._listing(at).links

    def read_files(self, at: At, paths: Sequence[str]) -> Mapping[str, str]:
        blobs = self._with_git(lambda git: git.read_blobs(self.commits[at], paths))
        return {path: text for path, blob in blobs.items() if (text := self._text(blob)) is not None}

    def files_containing(self, text: str) -> Sequence[str]:
        return self._with_git(lambda git: git.files_containing(self.commits["head"], text))

    def files_naming(self, words: Sequence[str], endings: Sequence[str] = ()) -> Mapping[str, Sequence[str]]:
        return self._with_git(lambda git: git.files_naming(self.commits["head"], words, endings))

    def history(self) -> Iterator[Commit]:
        head = self.commits["head"]
        if self._with_git(lambda git: git.parents_of(head)) == [self.commits["base"]]:
            yield Commit(head, {}, self._with_git(lambda git: git.message_of(head)))
            return
        commits, gap = self._list_history()
        is_single = len(commits) == 1 and not gap
        room, deadline = MAX_HISTORY_CHARS, time.monotonic() + MAX_HISTORY_SECONDS
        for done, (sha, parents) in enumerate(commits.items()):
            if room <= 0 or time.monotonic() > deadline:
                raise NoMirror(f"There was too much to read, so the check stopped after {done} of {len(commits)}.")
            try:
                message = self._in_history(partial(self._reader.message_of, sha))
                diffs = {} if is_single else self._in_history(partial(self._reader.diffs_of, sha, parents))
            except TooLarge as error:
                gap, room = gap or f"Commit {sha[:12]} was left out. {error}", room - MAX_COMMIT_BYTES
                continue
            room -= len(message) + sum(map(len, diffs.values()))
            yield Commit(sha, {parent: parse_diff(diff) for parent, diff in diffs.items()}, message)
        if gap:
            raise NoMirror(gap)

    def read_in_history(self, sha: str, path: str) -> bytes | None:
        return self._in_history(partial(self._reader.read_file, sha, path))

    def _in_history(self, read: Callable[[], T]) -> T:
        """As `_with_git`, but a failure here leaves the mirror in use. Raises NoMirror, or TooLarge."""
        for _ in range(ATTEMPTS):
            try:
                return read()
            except TooLarge:
                raise
            except HostError as error:
                cause = str(error)
            if self._mirror:
                self._mirror.delete_if_damaged(list(self.commits.values()))
                self._list_history()
        raise NoMirror(cause)

    def _list_history(self) -> tuple[dict[str, list[str]], str]:
        """Fetches the head's own commits. Returns each with its parents, and why some are missing, if they are."""
        for _ in range(ATTEMPTS):
            try:
                commits = self._fetch_history()
                cut_off = [sha for sha, parents in commits.items() if not parents and self._reader.parents_of(sha)]
                break
            except HostRefused as error:  # As git answers in a folder that was deleted just after the fetch.
                cause = str(error)
            except HostError as error:
                raise NoMirror(str(error)) from error
        else:
            raise NoMirror(cause)
        if len(commits) > MAX_COMMITS:
            cut_off.append(next(iter(commits)))
        gap = f"The check goes back at most {MAX_COMMITS} commits, on either branch." if cut_off else ""
        return {sha: parents for sha, parents in commits.items() if sha not in cut_off}, gap

    def _fetch_history(self) -> dict[str, list[str]]:
        git, base, head = self._reader, self.commits["base"], self.commits["head"]

        def listed() -> dict[str, list[str]]:
            # With no commit in common, the base's own commits would pass for the head's.
            return git.commits_between(base, head, MAX_COMMITS + 1) if git.share_history(base, head) else {head: []}

        if not (self._mirror and (remote := self._host().git_remote())):
            return listed()
        for depth in DEPTHS:
            commits = self._mirror.deepen(remote, [base, head], depth, listed)
            if all(commits.values()):
                break
        return commits

    def _with_git(self, read: Callable[[CommitReader], T]) -> T:
        """Runs `read`, and fetches again if the mirror is deleted or damaged meanwhile. Raises NoMirror."""
        mirror, commits = self._mirror, list(self.commits.values())
        cause = KEPT_DELETED
        for _ in range(ATTEMPTS):
            self._fetch()
            try:
                result = self._context.copy().run(read, self._reader)
            except HostError as error:
                cause = str(error)
                if mirror is None or isinstance(error, TooLarge):
                    break
                mirror.delete_if_damaged(commits)
                continue
            # While its files are being deleted, git can answer as if the commit lacked some.
            if mirror is None or mirror.holds(*commits):
                return result
        self._give_up(cause)
        raise NoMirror(cause)

    def _fetch(self) -> None:
        with self._fetching:
            if self._mirror and not self.fault and not self._mirror.holds(*self.commits.values()):
                try:
                    if remote := self._host().git_remote():
                        self._mirror.fetch(remote, list(self.commits.values()))
                except HostError as error:
                    self._give_up(str(error))
        if self.fault:
            raise NoMirror(self.fault)

    def _give_up(self, cause: str) -> None:
        logger.warning("Reading the repository through its API, without a mirror: %s", cause)
        self.fault = cause
