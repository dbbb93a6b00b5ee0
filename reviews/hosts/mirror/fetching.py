"""Runs `git fetch` and `git ls-remote`, the only git commands that reach the network."""

import os
import re
import signal
import subprocess
import tempfile
import time
from base64 import b64encode
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO
from urllib.request import getproxies

from reviews.hosts import limits
from reviews.hosts.protocol import GitRemote, HostError, HostRefused, HostUnavailable
from reviews.text import clean, shorten

MAX_SECONDS = 180
REFS = "refs/commits"
_CHECK_SECONDS = 0.5
_INHERITED = ("PATH", "GIT_SSL_CAINFO")
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "gc.auto": "0",
    "maintenance.auto": "false",
    "protocol.version": "2",  # The first version that serves any commit by its id.
    "http.followRedirects": "false",  # Git would send the credential on to the new address.
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "30",
}


class TooSlow(HostUnavailable):
    pass


class CommitGone(HostRefused):
    pass


def fetch(folder: Path, remote: GitRemote, commits: Sequence[str], depth: int, max_bytes: int, lock: int) -> None:
    """Fetches these commits to this depth of history. Raises TooSlow or TooLarge if it had to kill git.

    Git inherits the file descriptor `lock`, so the lock stays held if git outlives this process.
    """
    options = ("--quiet", f"--depth={depth}", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
    refspecs = (f"+{limits.commit_id(commit)}:{REFS}/{commit}" for commit in commits)
    command = ["fetch", *options, "--", remote.url, *refspecs]
    _run(command, folder, remote, lambda: size_of(folder), max_bytes, pass_fds=[lock])


def list_refs(remote: GitRemote, *kinds: str) -> dict[str, str]:
    """The commit of each ref, by its full name. `kinds` are `--heads` and `--tags`."""
    with tempfile.TemporaryDirectory(prefix="countersign-refs-") as folder, tempfile.TemporaryFile() as output:
        command = ["ls-remote", *kinds, "--", remote.url]
        _run(command, Path(folder), remote, output.tell, limits.MAX_LISTING_BYTES, output=output)
        output.seek(0)
        lines = (line.decode(errors="replace").rstrip("\n").partition("\t") for line in output)
        # An annotated tag is followed by its commit, under its name and `^{}`.
        return {clean(name).removesuffix("^{}"): limits.commit_id(sha) for sha, _, name in lines}


def _run(
    command: Sequence[str],
    folder: Path,
    remote: GitRemote,
    size: Callable[[], int],
    max_bytes: int,
    *,
    output: IO[bytes] | int = subprocess.DEVNULL,
    pass_fds: Sequence[int] = (),
) -> None:
    token = remote.token()
    login = b64encode(f"{remote.user}:{token}".encode()).decode()
    with subprocess.Popen(
        ["git", *command],
        cwd=folder,
        env=_environment(remote.url, login),
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.PIPE,
        pass_fds=pass_fds,
        start_new_session=True,  # So that git's helpers can be killed with it.
    ) as process:
        try:
            errors = _wait(process, size, max_bytes)
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise _failure(errors.replace(token, "[redacted]").replace(login, "[redacted]"))


def size_of(folder: Path) -> int:
    """The bytes of disk that its files take. Files may come and go meanwhile."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += Path(parent, name).lstat().st_blocks * 512
    return total


def _environment(url: str, login: str) -> dict[str, str]:
    """The credential is a header for this one address. Without HOME, git finds no settings or logins of the user's."""
    settings = {**_SETTINGS, f"http.{url}.extraHeader": f"Authorization: Basic {login}"}
    environment = {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        **{f"{scheme}_proxy": address for scheme, address in getproxies().items()},
        "HOME": os.devnull,
        "GIT_DIR": ".",
        "GIT_ALLOW_PROTOCOL": "http:https",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_COUNT": str(len(settings)),
        "GIT_TERMINAL_PROMPT": "0",
        "LC_ALL": "C",
    }
    for index, (key, value) in enumerate(settings.items()):
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return environment


def _wait(process: "subprocess.Popen[bytes]", size: Callable[[], int], max_bytes: int) -> str:
    """Waits for git within the limits on size and time, and returns its error output."""
    deadline = time.monotonic() + MAX_SECONDS
    while True:
        errors = None
        with suppress(subprocess.TimeoutExpired):
            errors = process.communicate(timeout=_CHECK_SECONDS)[1]
        if size() > max_bytes:
            raise limits.TooLarge("The repository", max_bytes)
        if errors is not None:
            return clean(errors.decode(errors="replace"))
        if time.monotonic() > deadline:
            raise TooSlow(f"git fetch took over {MAX_SECONDS} seconds.")


def _failure(errors: str) -> HostError:
    if re.search("could not read Username|Authentication failed|returned error: 40[13]", errors):
        return HostRefused("The host did not accept the repository's token for git over HTTP.")
    if re.search(r"returned error: 30\d", errors):
        return HostRefused("The host redirects git to another address. If the repository has moved, give its new URL.")
    if gone := re.search(r"not our ref ([0-9a-f]{12})", errors):
        return CommitGone(f"The host no longer has the commit {gone[1]}.")
    causes = re.findall("(?m)^(?:fatal|error): (.*)", errors) or [" ".join(errors.split()) or "it was stopped"]
    kind = TooSlow if re.search("too slow|timed out", errors, re.I) else HostUnavailable
    return kind(f"git fetch failed: {shorten(causes[0], 300).rstrip('.')}.")
