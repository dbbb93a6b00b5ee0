"""Runs other programs, and keeps what they make in the cache folder."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from portal.embedded.programs import cache_dir

NODE_PACKAGES = ("typescript@5.9.3", "@types/node@20.19.0", "pyright@1.1.405")


def require(*programs: str) -> None:
    if missing := [name for name in programs if not shutil.which(name)]:
        raise SystemExit(f"The measure `context` needs these on PATH, and did not find them: {', '.join(missing)}.")


def run(*command: str | Path, cwd: Path, stdin: str = "", **environment: str) -> str:
    done = subprocess.run(command, cwd=cwd, input=stdin, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"`{' '.join(map(str, command))}` failed:\n{done.stderr[-3000:]}")
    return done.stdout


def cached(name: str, fill: Callable[[Path], object]) -> Path:
    """A folder that `fill` writes once. One that was left unfinished is never used."""
    folder = cache_dir() / "context" / name.replace("/", "-")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                (unfinished := Path(scratch, "folder")).mkdir()
                fill(unfinished)
                unfinished.rename(folder)
    return folder


def npm(*arguments: str, cwd: Path) -> str:
    return run("npm", *arguments, "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", cwd=cwd)


def node_modules() -> Path:
    folder = cached("+".join(NODE_PACKAGES), lambda at: npm("install", "--prefix", ".", *NODE_PACKAGES, cwd=at))
    return folder / "node_modules"
