"""The mirrors on disk: making, locking and evicting them.

Beside each mirror `NAME.git` are `NAME.lock`, whose time is that of the mirror's last fetch, and `NAME.failed` or
`NAME.history.failed` while a fetch that was too slow or too large is not tried again.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

from filelock import FileLock, Timeout

from reviews.hosts import limits
from reviews.hosts.git.command import Git
from reviews.hosts.mirror import fetching
from reviews.hosts.mirror.fetching import REFS, TooSlow, size_of
from reviews.hosts.protocol import GitRemote, HostError, HostRefused, HostUnavailable

MAX_MIRROR_BYTES = 2 * 2**30
MAX_COMMITS = 500  # Nothing is ever pruned: a mirror that has this many is made afresh.
MAX_AGE_DAYS = 7
RETRY_SECONDS = {TooSlow: 15 * 60, limits.TooLarge: 24 * 3600}
ATTEMPTS = 3
KEPT_DELETED = "The mirror was deleted again and again."
_CREATED = "created"
_UNFINISHED = "unfinished"

T = TypeVar("T")


class Busy(HostUnavailable):
    pass


class _Deleted(FileNotFoundError):
    pass


@dataclass(frozen=True)
class Cache:
    root: Path
    max_bytes: int

    def mirrors(self) -> list["Mirror"]:
        return [Mirror(self, folder.stem) for folder in self.root.glob("*.git")]

    def evict(self, made_before: float = 0) -> None:
        """Deletes the mirrors that are too old, and the least recently used ones until the rest fit."""
        for leftover in self.root.glob("*.deleting"):
            shutil.rmtree(leftover, ignore_errors=True)
        room = self.max_bytes
        for mirror in sorted(self.mirrors(), key=lambda mirror: mirror.used_at, reverse=True):
            size = size_of(mirror.folder)
            if size <= room and not mirror.is_old and mirror.made_at >= made_before:
                room -= size
                continue
            with suppress(Busy, FileNotFoundError), mirror.locked(wait=0):
                mirror.delete()


class Mirror:
    def __init__(self, cache: Cache, name: str) -> None:
        self.name = name
        self.folder = cache.root / f"{name}.git"
        self._cache = cache
        self._lock_file = cache.root / f"{name}.lock"

    @property
    def used_at(self) -> float:
        return _modified(self._lock_file)

    @property
    def made_at(self) -> float:
        return _modified(self.folder / _CREATED)

    @property
    def is_old(self) -> bool:
        return time.time() - self.made_at > MAX_AGE_DAYS * 86_400

    def commits(self) -> set[str]:
        """The commits that it holds. Git writes each one's ref only when all of its objects are stored."""
        try:
            return {ref.name for ref in (self.folder / REFS).iterdir() if limits.is_commit_id(ref.name)}
        except OSError:
            return set()

    def holds(self, *commits: str) -> bool:
        return all(limits.is_commit_id(commit) and _modified(self.folder / REFS / commit) for commit in commits)

    def fetch(self, remote: GitRemote, commits: Sequence[str]) -> None:
        """Fetches whichever of these commits it lacks, without their history. Raises HostError."""
        if self.holds(*commits):
            return
        if self._writing(lambda lock: not self.holds(*commits) and self._fetch(remote, commits, lock)):
            self._cache.evict()

    def read(self, remote: Callable[[], GitRemote | None], commits: Sequence[str], read: Callable[[], T]) -> T:
        """Calls `read` with these commits at hand, and again if the mirror is deleted or damaged meanwhile."""
        for _ in range(ATTEMPTS):
            if not self.holds(*commits) and (source := remote()):
                self.fetch(source, commits)
            try:
                result = read()
            except HostError:
                self.delete_if_damaged(commits)
                if self.holds(*commits):
                    raise
                continue
            # While its files are being deleted, git can answer as if a commit lacked some.
            if self.holds(*commits):
                return result
        raise HostUnavailable(KEPT_DELETED)

    def deepen(self, remote: GitRemote, commits: Sequence[str], depth: int, read: Callable[[], T]) -> T:
        """Fetches these commits with so much history, and calls `read` before another fetch can cut that short."""

        is_new, found = self._writing(lambda lock: (self._fetch(remote, commits, lock, depth), read()))
        if is_new:
            self._cache.evict()
        return found

    def _writing(self, write: Callable[[int], T]) -> T:
        """Calls `write` with the lock, and again if someone deleted the files from under it."""
        if not self._cache.max_bytes:
            raise HostRefused("Mirrors are switched off.")
        for _ in range(ATTEMPTS):
            try:
                with self.locked() as lock:
                    return write(lock)
            except FileNotFoundError as error:
                cause = str(error.__cause__ or KEPT_DELETED)
            except OSError as error:
                raise HostUnavailable(f"The mirror could not be written: {error.strerror}.") from error
        raise HostUnavailable(cause)

    def _fetch(self, remote: GitRemote, commits: Sequence[str], lock: int, depth: int = 1) -> bool:
        """Returns whether the mirror had to be created."""
        # A history that is too large must not cost later reviews their search.
        failure_file = self._cache.root / f"{self.name}{'.history' if depth > 1 else ''}.failed"
        if _modified(failure_file) > time.time():
            raise HostRefused(failure_file.read_text())
        # A git that was killed leaves locks and half a pack behind.
        is_new = self.is_old or (self.folder / _UNFINISHED).exists() or len(self.commits()) >= MAX_COMMITS
        try:
            if is_new:
                self._create(sha256=len(commits[0]) == 64)
            os.utime(lock)
            wanted = sorted(set(commits) - (set() if depth > 1 else self.commits()))
            (self.folder / _UNFINISHED).touch()
            fetching.fetch(self.folder, remote, wanted, depth, min(MAX_MIRROR_BYTES, self._cache.max_bytes), lock)
        except (TooSlow, limits.TooLarge) as error:
            self._require_own(lock)
            self.delete()
            if isinstance(error, limits.TooLarge) and not is_new:  # These commits may fit without the older ones.
                return self._fetch(remote, commits, lock, depth)
            retry_at = time.time() + RETRY_SECONDS[type(error)]
            failure_file.write_text(str(error))
            os.utime(failure_file, (retry_at, retry_at))
            raise
        except HostError as error:
            self._require_own(lock)
            is_whole = self._is_whole(["--all"])
            if is_new or not is_whole:
                self.delete()
            if not is_whole:
                raise _Deleted from error
            (self.folder / _UNFINISHED).unlink(missing_ok=True)
            raise
        self._require_own(lock)
        (self.folder / _UNFINISHED).unlink()
        return is_new

    def _require_own(self, lock: int) -> None:
        """A lock whose file was deleted keeps nobody out, so the folder may by now be another writer's."""
        if not os.path.samestat(os.fstat(lock), self._lock_file.stat()):
            raise _Deleted

    def _create(self, *, sha256: bool) -> None:
        self.delete()
        self.folder.mkdir()
        git = Git(str(self.folder), GIT_DEFAULT_REF_FORMAT="files", GIT_CONFIG_GLOBAL=os.devnull)
        git.run("init", "--quiet", "--bare", "--template=", f"--object-format={'sha256' if sha256 else 'sha1'}")
        (self.folder / _CREATED).touch()

    def _is_whole(self, commits: Sequence[str]) -> bool:
        try:
            Git(str(self.folder), GIT_DIR=".").run("rev-list", "--quiet", "--objects", *commits, "--")
        except HostError:
            return False
        return True

    def delete_if_damaged(self, commits: Sequence[str]) -> None:
        with suppress(OSError, Busy), self.locked():
            if self.holds(*commits) and not self._is_whole(commits):
                self.delete()

    def delete(self) -> None:
        """Call with the lock held. It is renamed first, so that no reader sees half of it."""
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder.rename(self._cache.root / f"{uuid4().hex}.deleting"), ignore_errors=True)

    @contextmanager
    def locked(self, wait: float = fetching.MAX_SECONDS) -> Iterator[int]:
        """Keeps out other writers, in any thread or process. Yields the lock's file descriptor, or raises Busy."""
        self._cache.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        held: list[int] = []
        lock = FileLock(self._lock_file, timeout=wait, preserve_lock_file=True, on_acquired=held.append)
        try:
            lock.acquire()
        except Timeout:
            raise Busy("Other reviews kept the repository's mirror busy for too long.") from None
        try:
            self._require_own(held[0])
            yield held[0]
        finally:
            lock.release()


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0
