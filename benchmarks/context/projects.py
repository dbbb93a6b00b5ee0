"""The projects, each as two pinned releases."""

import shutil
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.context.tools import cached, npm, run
from portal.embedded.programs import install


@dataclass(frozen=True)
class Project:
    language: str
    name: str
    old: str
    new: str
    kept: tuple[str, ...]  # What of a release makes up the repository.
    is_held_out: bool = False  # Then it carries the targets, and no command prints its misses.

    def tree(self, version: str) -> Path:
        def fill(folder: Path) -> None:
            with tempfile.TemporaryDirectory() as scratch:
                release = self._release(version, Path(scratch))
                for name in self.kept:
                    if (release / name).is_dir():
                        shutil.copytree(release / name, folder / name, ignore=shutil.ignore_patterns("testdata"))
                    else:
                        shutil.copy(release / name, folder / name)

        return cached("+".join([self.name, version, *self.kept]), fill)

    def _release(self, version: str, scratch: Path) -> Path:
        if self.language == "Go":
            return go_root(version) / "src" / "cmd"
        if self.language == "TypeScript":
            npm("pack", f"{self.name}@{version}", cwd=scratch)
        else:  # The source distribution, because a wheel has no tests.
            options = ("--no-deps", "--no-binary", self.name)
            run(sys.executable, "-m", "pip", "download", *options, f"{self.name}=={version}", cwd=scratch)
        (archive,) = scratch.iterdir()
        with tarfile.open(archive) as packed:
            packed.extractall(scratch / "unpacked", filter="data")
        (release,) = (scratch / "unpacked").iterdir()
        return release


def go_root(version: str) -> Path:
    return install(f"go-{version}", [f"go=={version}"]) / "go"


PROJECTS = (
    Project("Python", "scrapy", "2.12.0", "2.13.0", ("scrapy", "tests")),
    Project("Python", "poetry", "1.8.5", "2.1.3", ("src", "tests", "pyproject.toml"), is_held_out=True),
    Project("TypeScript", "rxjs", "7.0.0", "7.8.2", ("src", "package.json")),
    Project("TypeScript", "mongodb", "6.8.0", "6.16.0", ("src", "package.json"), is_held_out=True),
    Project("Go", "cmd/go", "1.24.13", "1.25.8", ("go", "go.mod")),
    Project("Go", "cmd/link", "1.24.13", "1.25.8", ("link", "asm", "internal", "go.mod"), is_held_out=True),
)
