"""Runs git so that nothing in the repository's configuration can run a program or reach the network."""

import os
import re
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

from reviews.hosts import limits
from reviews.hosts.protocol import HostError, HostRefused, HostUnavailable
from reviews.hosts.visits import visit
from reviews.text import clean

TIMEOUT = 120
NAME, EMAIL = "Countersign", "countersign@localhost"  # Of the commits that we make.
T = TypeVar("T")

_SETTINGS = (f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "core.quotePath=true", "gc.auto=0")
_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "none",  # A partial clone would otherwise fetch what it lacks.
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_AUTHOR_NAME": NAME,
    "GIT_AUTHOR_EMAIL": EMAIL,
    "GIT_COMMITTER_NAME": NAME,
    "GIT_COMMITTER_EMAIL": EMAIL,
    "LC_ALL": "C",
}
_INHERITED = ("PATH", "HOME", "XDG_CONFIG_HOME", "SUDO_UID", "GIT_SSL_CAINFO")


class Locked(HostUnavailable):
    pass


class Stored(NamedTuple):
    id: str
    content: bytes


class Layout(NamedTuple):
    store: Path  # The git folder that holds the objects and refs.
    is_bare: bool


def text_of(output: bytes) -> str:
    return clean(output.decode(errors="replace"))


class Git:
    def __init__(self, folder: str, **variables: str) -> None:
        self._folder = folder
        self._environment = {
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            **_ENVIRONMENT,
            **variables,
            # If the repository is removed, one around its folder must not stand in for it.
            "GIT_CEILING_DIRECTORIES": str(Path(folder).parent),
        }

    def layout(self) -> Layout:
        return _layout(self._folder, _stamp(self._folder))

    def objects(self, *names: str, limit: int = limits.MAX_LISTING_BYTES) -> list[Stored | None]:
        """Reads the object that each one-line name means now, if any. One git serves a whole visit."""
        return self._ask("--batch", lambda git: _read_objects(git, names, limit))

    def headings(self, *names: str) -> list[bytes]:
        """As `objects`, but gives only git's line about each: its type and size, or that it is missing."""
        return self._ask("--batch-check=%(objecttype) %(objectsize)", lambda git: [*map(git.heading, names)])

    def _ask(self, option: str, read: Callable[["_Process"], T]) -> T:
        start = partial(_Process, self._folder, self._environment, ("cat-file", option))
        with visit() as this:
            reader = this.opened((_ObjectReader, self._folder, option), lambda: closing(_ObjectReader(start)))
            return reader.read(read, _stamp(self._folder))

    def run(
        self,
        *arguments: str,
        stdin: bytes = b"",
        limit: int = limits.MAX_LISTING_BYTES,
        what: str = "Git's answer",
        may_find_nothing: bool = False,
        seconds: float | None = None,
    ) -> bytes:
        """Runs one git command and returns its output. With `may_find_nothing`, exit status 1 is an empty answer."""
        with tempfile.TemporaryFile() as given:  # With a pipe, git and we could each wait for the other to read.
            given.write(stdin)
            given.seek(0)
            with closing(_Process(self._folder, self._environment, arguments, given, seconds)) as git:
                output = git.read(limit + 1)
                if len(output) > limit:
                    raise limits.TooLarge(what, limit)
                status, cause = git.outcome()
        # A search passes over a file that it cannot read, and says so only among its errors.
        is_done = status == 0 or (may_find_nothing and status == 1)
        if is_done and not (arguments[0] == "grep" and "unable to read" in cause):
            return output
        raise git.failure(status, cause)


def _stamp(folder: str) -> tuple[int, int] | None:
    """Changes when the repository is removed, replaced or configured anew."""
    for name in (".git/config", ".git", "config"):
        with suppress(OSError):
            found = Path(folder, name).stat()
            return found.st_ino, found.st_ctime_ns
    return None


@lru_cache(maxsize=1024)
def _layout(folder: str, stamp: object) -> Layout:
    is_bare, _, store = Git(folder).run("rev-parse", "--is-bare-repository", "--git-common-dir").partition(b"\n")
    return Layout(Path(folder, os.fsdecode(store.rstrip(b"\n"))), is_bare == b"true")


class _Process:
    """A running git. It answers over a socket, since that can time out and a pipe cannot."""

    def __init__(
        self,
        folder: str,
        environment: Mapping[str, str],
        arguments: Sequence[str],
        stdin: IO[bytes] | None = None,
        seconds: float | None = None,
    ) -> None:
        self._folder, self._name = folder, arguments[0]
        self._seconds = TIMEOUT if seconds is None else seconds
        self._ends_at = time.monotonic() + self._seconds
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._socket, theirs = socket.socketpair()
        self._output = self._socket.makefile("rb")
        command = ["git", "-C", folder, *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
        try:
            with theirs:
                self._child = subprocess.Popen(
                    command,
                    stdin=stdin or theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=self._errors,
                    env=environment,
                )
        except OSError as error:
            self._close_files()
            if isinstance(error, FileNotFoundError):
                raise HostRefused("git is not installed on the portal's machine.") from None
            raise HostUnavailable(f"git could not be started: {error.strerror}.") from error

    def heading(self, line: str) -> bytes:
        """Sends one line, and returns the first of the answer."""
        self._ends_at = time.monotonic() + self._seconds

        def exchange() -> bytes:
            self._socket.sendall(f"{line}\n".encode())
            return self._output.readline()

        if not (answer := self._in_time(exchange)):
            raise self.failure(*self.outcome())
        return answer

    def read(self, most: int) -> bytes:
        """Returns fewer bytes only if git has ended."""
        output = bytearray()
        while chunk := self._in_time(partial(self._output.read1, min(most - len(output), 2**18))):
            output += chunk
        return bytes(output)

    def _in_time(self, receive: Callable[[], bytes]) -> bytes:
        with suppress(TimeoutError):
            if (left := self._ends_at - time.monotonic()) > 0:
                self._socket.settimeout(left)
                with suppress(ConnectionError):
                    return receive()
                return b""
        raise self.failure(-1, "")

    def outcome(self) -> tuple[int, str]:
        """Git's exit status and its errors, once its output has ended."""
        status = self._child.wait()
        self._errors.seek(0)
        return status, " ".join(text_of(self._errors.read(600)).split()).removeprefix("fatal: ")

    def failure(self, status: int, cause: str) -> HostError:
        if status < 0:
            return HostUnavailable(
                f"git {self._name} was stopped, or took over {self._seconds:g} s, in {self._folder}."
            )
        if "File exists" in cause or "but expected" in cause or "Not updating refs/" in cause:
            return Locked(f"Another git process holds a lock in {self._folder}: {cause}")
        return HostRefused(f"git {self._name} failed in {self._folder}: {cause}")

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        self._close_files()

    def _close_files(self) -> None:
        for file in (self._output, self._socket, self._errors):
            file.close()


class _ObjectReader:
    """Keeps one `git cat-file` running, which looks each name up when it is asked. There no name is an option."""

    def __init__(self, start: Callable[[], _Process]) -> None:
        self._start = start
        self._git: _Process | None = None
        self._stamp: object = None
        self._lock = threading.Lock()

    def read(self, read: Callable[[_Process], T], stamp: object) -> T:
        with self._lock:
            if stamp != self._stamp:  # The running git would go on reading a folder that was moved or deleted.
                self.close()
            self._git, self._stamp = self._git or self._start(), stamp
            try:
                return read(self._git)
            except BaseException:  # What is left of this answer would pass for the next.
                self.close()
                raise

    def close(self) -> None:
        if self._git:
            self._git.close()
        self._git = None


def _read_objects(git: _Process, names: Sequence[str], limit: int) -> list[Stored | None]:
    found: list[Stored | None] = []
    room = limit
    for name in names:
        if not (heading := re.fullmatch(rb"([0-9a-f]+) (?:commit|tree|blob|tag) (\d+)\n", git.heading(name))):
            found.append(None)
            continue
        size = int(heading[2])
        if (room := room - size) < 0:
            raise limits.TooLarge("Git's answer", limit)
        if len(content := git.read(size + 1)) <= size:
            raise git.failure(*git.outcome())
        found.append(Stored(heading[1].decode(), content[:-1]))
    return found
