"""Cuts the difference between two releases into changes the size of a pull request."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from benchmarks.context.facts import Definition, Facts
from tests.support.git_repo import GitRepo

MAX_FILES = 3
MAX_CHANGED_LINES = 400
_TEST = re.compile(r"^tests/|_test\.go$")
_GENERATED = re.compile(r"(?m)^// Code generated .* DO NOT EDIT")


@dataclass(frozen=True)
class Edit:
    """What became of one file, by git's own line numbers."""

    path: str
    added: frozenset[int]
    removed: frozenset[int]
    in_hunks: frozenset[int]  # The new lines that a plain `git diff` shows.


@dataclass(frozen=True)
class Change:
    edits: Sequence[Edit]
    base: str
    head: str


class Releases:
    """Two releases as commits. Each change's head has the files of the newer, so one judgement serves them all."""

    def __init__(self, folder: Path, trees: tuple[Path, Path], facts: tuple[Facts, Facts]) -> None:
        self._old, self._new = map(_files_in, trees)
        self.old_facts, self.facts = facts
        self.lines = {path: self._new[path].decode(errors="replace").split("\n") for path in self.facts.paths}
        self.repo = GitRepo(folder, self._new, bare=True)
        self.repo.commit("old", self._old, parent="")

    def changed_functions(self, edit: Edit) -> list[Definition]:
        """Those that both releases have, and in which a line is added or removed."""
        before = [each for each in self.old_facts.defined_in[edit.path] if each.is_function]
        existed = {(each.owner, each.name) for each in before}
        shrunk = {(each.owner, each.name) for each in before if _holds(each, edit.removed)}
        after = (each for each in self.facts.defined_in[edit.path] if each.is_function)
        return [
            each
            for each in after
            if (name := (each.owner, each.name)) in shrunk or (name in existed and _holds(each, edit.added))
        ]

    def changes(self, most: int) -> list[Change]:
        """Each has a file that is no test, and up to two more from its folder or named after it. None is in two."""
        chance = random.Random(0)
        left = list(filter(self._is_wanted, self._edits()))
        chance.shuffle(left)
        changes: list[Change] = []
        while len(changes) < most and (first := next((each for each in left if not _TEST.search(each.path)), None)):
            edits, count = [first], chance.randint(1, MAX_FILES)
            for other in left:
                is_free = len(edits) < count and other != first and _size(*edits, other) <= MAX_CHANGED_LINES
                if is_free and _are_related(first.path, other.path):
                    edits.append(other)
            left = [each for each in left if each not in edits]
            changes.append(self.change(edits))
        return changes

    def change(self, edits: Sequence[Edit]) -> Change:
        base = self.repo.commit("change", {each.path: self._old.get(each.path) for each in edits}, parent="main")
        return Change(edits, base, self.repo.commit("change", {each.path: self._new[each.path] for each in edits}))

    def _is_wanted(self, edit: Edit) -> bool:
        if _size(edit) > MAX_CHANGED_LINES or _GENERATED.search("\n".join(self.lines[edit.path])):
            return False
        uses = (use for line in edit.added for use in self.facts.uses_at.get((edit.path, line), ()))
        return any(use.is_call for use in uses) or bool(self.changed_functions(edit))

    def _edits(self) -> Iterator[Edit]:
        for path in sorted(self.facts.paths):
            if self._old.get(path) != self._new[path]:
                removed, added = self._hunks(path, context=0)
                yield Edit(path, added, removed, self._hunks(path, context=3)[1])

    def _hunks(self, path: str, context: int) -> list[frozenset[int]]:
        """The line numbers of the old side, and those of the new."""
        diff = self.repo.run("diff", f"--unified={context}", "old", "main", "--", path)
        sides = (rb"(?m)^@@ -(\d+),?(\d*) ", rb"(?m)^@@ \S+ \+(\d+),?(\d*) ")
        return [
            frozenset(int(start) + step for start, count in re.findall(side, diff) for step in range(int(count or 1)))
            for side in sides
        ]


def _files_in(tree: Path) -> dict[str, bytes]:
    return {str(path.relative_to(tree)): path.read_bytes() for path in sorted(tree.rglob("*")) if path.is_file()}


def _holds(definition: Definition, lines: frozenset[int]) -> bool:
    return not lines.isdisjoint(range(definition.first, definition.last + 1))


def _size(*edits: Edit) -> int:
    return sum(len(each.added) + len(each.removed) for each in edits)


def _are_related(first: str, second: str) -> bool:
    one, other = PurePosixPath(first), PurePosixPath(second)
    return one.parent == other.parent or f"_{one.stem}_" in f"_{other.stem}_"
