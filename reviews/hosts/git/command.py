"""Runs git so that nothing in the repository's configuration can run a program or reach the network."""

import io
import os
import re
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import NamedTuple

from reviews.hosts import limits
from reviews.hosts.protocol import HostRefused, HostUnavailable
from reviews.text import clean

TIMEOUT = 120

_SETTINGS = (f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "core.quotePath=true", "gc.auto=0")
_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "none",  # A partial clone would otherwise fetch what it lacks.
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_AUTHOR_NAME": "Countersign",
    "GIT_AUTHOR_EMAIL": "countersign@localhost",
    "GIT_COMMITTER_NAME": "Countersign",
    "GIT_COMMITTER_EMAIL": "countersign@localhost",
    "LC_ALL": "C",
}
_INHERITED = ("PATH", "HOME", "XDG_CONFIG_HOME", "SUDO_UID", "GIT_SSL_CAINFO")


class Locked(HostUnavailable):
    pass


class Stored(NamedTuple):
    id: str
    content: bytes


class Git:
    def __init__(self, folder: str, **variables: str) -> None:
        self._folder = folder
        self._command = ["git", "-C", folder, *(word for setting in _SETTINGS for word in ("-c", setting))]
        self._environment = {
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            **_ENVIRONMENT,
            **variables,
            # If the repository is removed, one around its folder must not stand in for it.
            "GIT_CEILING_DIRECTORIES": str(Path(folder).parent),
        }

    def objects(self, *names: str, limit: int = limits.MAX_LISTING_BYTES) -> list[Stored | None]:
        """Reads the object that each one-line name means, if any. On stdin, a name cannot be taken for an option."""
        asked = "".join(f"{name}\n" for name in names).encode()
        answers = io.BytesIO(self.run("cat-file", "--batch", stdin=asked, limit=limit))

        def next_object() -> Stored | None:
            found = re.fullmatch(rb"([0-9a-f]+) (?:commit|tree|blob|tag) (\d+)\n", answers.readline())
            return Stored(found[1].decode(), answers.read(int(found[2]) + 1)[:-1]) if found else None

        return [next_object() for _ in names]

    def run(
        self,
        *arguments: str,
        stdin: bytes = b"",
        limit: int = limits.MAX_LISTING_BYTES,
        what: str = "Git's answer",
        may_find_nothing: bool = False,
    ) -> bytes:
        """Runs one git command and returns its output. With `may_find_nothing`, exit status 1 is an empty answer."""
        # Files, not pipes: with only one pipe to read, git can never block on another.
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as errors:
            given.write(stdin)
            given.seek(0)
            try:
                process = subprocess.Popen(
                    [*self._command, *arguments],
                    stdin=given,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    env=self._environment,
                )
            except FileNotFoundError:
                raise HostRefused("git is not installed on the portal's machine.") from None
            except OSError as error:
                raise HostUnavailable(f"git could not be started: {error.strerror}.") from error
            output = _read(process, limit + 1)
            if len(output) > limit:
                raise limits.TooLarge(what, limit)
            errors.seek(0)
            cause = " ".join(clean(errors.read(600).decode(errors="replace")).split()).removeprefix("fatal: ")
        # A search passes over a file that it cannot read, and says so only among its errors.
        is_done = process.returncode == 0 or (may_find_nothing and process.returncode == 1)
        if is_done and not (arguments[0] == "grep" and "unable to read" in cause):
            return output
        if process.returncode < 0:
            raise HostUnavailable(f"git {arguments[0]} was stopped, or took over {TIMEOUT} s, in {self._folder}.")
        if "File exists" in cause or "but expected" in cause:
            raise Locked(f"Another git process holds a lock in {self._folder}: {cause}")
        raise HostRefused(f"git {arguments[0]} failed in {self._folder}: {cause}")


def _read(process: "subprocess.Popen[bytes]", most: int) -> bytes:
    assert process.stdout is not None
    deadline = threading.Timer(TIMEOUT, process.kill)
    deadline.daemon = True
    deadline.start()
    try:
        with process:
            output = bytearray()
            while len(output) < most and (chunk := process.stdout.read(2**16)):
                output += chunk
            if len(output) >= most:
                process.kill()
            return bytes(output)
    finally:
        deadline.cancel()
