"""The repository as the agent reads it: from the mirror, or through the host's API if the mirror cannot be fetched."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TypeVar

from agent.contract import At, NoMirror
from agent.files.encodings import decode
from reviews.hosts.limits import TooLarge
from reviews.hosts.mirror.cache import Mirror
from reviews.hosts.mirror.reading import CommitReader, Listing
from reviews.hosts.protocol import CodeHost, HostError, HostRefused

logger = logging.getLogger(__name__)

CACHED_FILES = 64
ATTEMPTS = 3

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
        self._listing = lru_cache(2)(self._read_listing)
        self._fetching = threading.Lock()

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

    def _list_files(self, at: At) -> Sequence[str] | None:
        with suppress(NoMirror):
            return self._listing(at).files
        try:
            return self._host().list_files(self.commits[at])
        except HostRefused:  # If the token is at fault, the next read says so.
            return None

    def _read_listing(self, at: At) -> Listing:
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

    def _with_git(self, read: Callable[[CommitReader], T]) -> T:
        """Runs `read`, and fetches again if the mirror is deleted or damaged meanwhile. Raises NoMirror."""
        mirror, commits = self._mirror, list(self.commits.values())
        cause = "The mirror was deleted again and again."
        for _ in range(ATTEMPTS):
            self._fetch()
            try:
                result = read(self._reader)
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
