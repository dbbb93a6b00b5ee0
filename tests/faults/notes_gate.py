"""Stops the product's git in the middle of writing a note, as the proxy can stop a post on its way to Gitea.

The product switches git's hooks off, so a `git` that comes first on its PATH switches one back on, for notes alone.
"""

import os
import shlex
import shutil
from contextlib import suppress

# The moments that git's reference-transaction hook knows.
REF_LOCKED, NOTE_STORED = "prepared", "committed"

_GIT = """#!/bin/sh
for word do
    shift
    [ "$word" = fast-import ] && set -- "$@" -c core.hooksPath={hooks}
    set -- "$@" "$word"
done
exec {git} "$@"
"""
_HOOK = """#!/bin/sh
for armed in "$(git rev-parse --git-dir)/gates/$1"-*.armed; do
    if mv "$armed" "${armed%.armed}.reached" 2>/dev/null; then
        echo $$ >>"${armed%.armed}.reached"
        while [ -e "${armed%.armed}.reached" ]; do sleep 0.05; done
        break
    fi
done
"""


def path_with_gates(folder):
    """A value for the product's PATH."""
    git = _GIT.format(hooks=shlex.quote(str(folder)), git=shlex.quote(shutil.which("git")))
    folder.mkdir()
    for name, script in (("git", git), ("reference-transaction", _HOOK)):
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


class Gate:
    """Holds the next writer of a note in this repository at that moment, until it is opened."""

    def __init__(self, repo, moment, name):
        self._armed = repo.path / ".git" / "gates" / f"{moment}-{name}.armed"
        self._reached = self._armed.with_suffix(".reached")
        self._armed.parent.mkdir(exist_ok=True)
        self._armed.touch()

    def is_reached(self):
        return self._reached.exists() and self._reached.read_text().endswith("\n")

    def process_group(self):
        """Of the writer that is held, or None if it has died since."""
        with suppress(ProcessLookupError):
            return os.getpgid(int(self._reached.read_text()))

    def open(self):
        self._armed.unlink(missing_ok=True)
        self._reached.unlink(missing_ok=True)
