"""The repository's files, each fetched once and sparingly: without a mirror, each read is a request to the host."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import TypeVar

from agent.contract import At, Mirror, NoMirror, Workspace
from agent.diff.model import FileDiff
from agent.files import guidelines
from agent.files.ignore import is_excluded
from reviews.text import clean

MAX_CHANGED_READS = 300
MAX_CHARS = 2 * 2**20  # A larger file is not read whole, whether it is new or the host has it.
_MAX_LINKS = 5
_READS_AT_ONCE = 6

Item = TypeVar("Item")
Result = TypeVar("Result")


def each(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map`, with a few requests in flight at once. The first error ends it."""
    if len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
        return list(pool.map(function, items))


class ListedOnce:
    """A workspace that asks for each commit's list of files only once."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._listing = cache(workspace.list_files)

    def read_file(self, at: At, path: str) -> str | None:
        return self._workspace.read_file(at, path)

    def list_files(self, at: At) -> Sequence[str] | None:
        return self._listing(at)


class Sources:
    def __init__(self, workspace: Workspace, files: Sequence[FileDiff], mirror: Mirror | None = None) -> None:
        """`files` are the changed files that will be read."""
        self._workspace = workspace
        self._mirror = mirror
        self._added = {file.path: file for file in files if file.status == "added" and len(file.patch) <= MAX_CHARS}
        # Python first: ruff can do nothing with a fragment, while the model still has the hunks.
        edited = sorted(
            (file for file in files if file.status not in ("added", "deleted")), key=lambda f: not is_python(f)
        )
        self._affordable = {file.path for file in edited[:MAX_CHANGED_READS]}
        self._texts: dict[tuple[str, str], str | None] = {}

    @property
    def mirror(self) -> Mirror:
        if self._mirror is None:
            raise NoMirror("This run was given no mirror.")
        return self._mirror

    def read(self, path: str, at: At = "head") -> str | None:
        if at == "head" and (file := self._added.get(path)):
            return "".join(f"{line.text}\n" for hunk in file.hunks for line in hunk.lines)
        if (at, path) not in self._texts:
            text = self._workspace.read_file(at, path)
            self._texts[at, path] = None if text is None else clean(text)
        return self._texts[at, path]

    def at_hand(self, path: str) -> bool:
        """Whether reading this file at the head needs no request."""
        return path in self._added or ("head", path) in self._texts

    @property
    def requests(self) -> int:
        return len(self._texts)

    def whole(self, file: FileDiff) -> str | None:
        """A changed file at the head, unless it is past the limit on reads."""
        return self.read(file.path) if file.path in self._added or file.path in self._affordable else None

    def paths(self, at: At = "head") -> Sequence[str] | None:
        return self._workspace.list_files(at)

    def link_target(self, path: str, at: At = "head") -> str | None:
        """Where a symbolic link points. None for anything else, and for every path when there is no mirror."""
        with suppress(NoMirror):
            if path in self.mirror.list_links(at):
                return self.mirror.read_files(at, [path]).get(path)
        return None

    def guidelines(self, changed: Iterable[str], ignore: str = "") -> dict[str, str]:
        """The text of each instruction file over the changed paths. From the base, which the change cannot edit."""
        folders = guidelines.folders_of(changed)
        present = self.paths("base")
        if present is None:  # Each likely name is asked for instead.
            present = list({*guidelines.ROOT_NAMES, *(folder + guidelines.GUIDELINE_NAME for folder in folders)})
        with suppress(NoMirror):
            present = [*present, *self.mirror.list_links("base")]
        names = guidelines.names_for(folders, present)
        texts = each(lambda name: self._read_guideline(name, ignore), names)
        return {name: text for name, text in zip(names, texts, strict=True) if text and text.strip()}

    def _read_guideline(self, path: str, ignore: str) -> str | None:
        """Follows links inside the repository, and a file that holds nothing but `@other.md`."""
        for _ in range(_MAX_LINKS):
            if is_excluded(path, ignore):
                return None
            text = self.read(path, "base")
            if text is not None and not re.fullmatch(r"\s*@\S+\.md\s*", text):
                return text
            target = self.link_target(path, "base") if text is None else text.strip()[1:]
            if not target:
                return None
            path = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
            if path.startswith(("/", "../")):
                return None
        return None


def is_python(file: FileDiff) -> bool:
    return file.path.endswith((".py", ".pyi"))
