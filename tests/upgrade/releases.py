"""The released commits, and their files as git holds them."""

import io
import subprocess
import tarfile
from functools import cache
from pathlib import Path

RELEASES = [  # One for each version of the stored formats.
    "6381b37",
    "8876285",
]
CHECKOUT = Path(__file__).resolve().parents[2]


@cache
def _archive(commit):
    git = subprocess.run(["git", "-C", CHECKOUT, "archive", commit], capture_output=True, check=False)
    assert git.returncode == 0, (
        f"These tests read the release {commit} from git. In a shallow clone, run `git fetch --unshallow`.\n"
        + git.stderr.decode()
    )
    return git.stdout


def python_files(commit):
    """The text of each Python file, by its path."""
    with tarfile.open(fileobj=io.BytesIO(_archive(commit))) as tar:
        return {file.name: tar.extractfile(file).read().decode() for file in tar if file.name.endswith(".py")}


def unpack(commit, directory):
    directory.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", directory], input=_archive(commit), check=True)
    return directory
