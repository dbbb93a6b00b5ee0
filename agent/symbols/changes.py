"""Works out which functions a diff changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from agent.diff.model import FileDiff, Line
from agent.symbols.grammars import CONSTRUCTORS
from agent.symbols.parsing import Definition, Parser, can_parse, definitions_at

Change = Literal["removed or renamed", "first line changed", "changed"]


@dataclass(frozen=True)
class ChangedFunction:
    path: str
    definition: Definition
    change: Change

    @property
    def called_as(self) -> str:
        name, parent = self.definition.name, self.definition.parent
        return parent.name if parent and name in CONSTRUCTORS else name


class Outline:
    """One changed file's definitions, before and after the change."""

    def __init__(self, file: FileDiff, whole: str | None, parser: Parser) -> None:
        """`whole` is the file at the head. Without it, only a deleted file has an outline."""
        self._path = file.path
        whole = f"{file.link_target}\n" if file.link_target else whole
        new = parser.parse(file.path, whole)
        is_known = new is not None or (file.status == "deleted" and can_parse(file.path))
        old = parser.parse(file.path, _before(file, new.lines if new else [])) if is_known else None
        self._new = new.definitions if new else []
        self._old = old.definitions if old else []

    def enclosing(self, lines: Sequence[Line]) -> list[str]:
        """The full names of the functions or types around the changed ones of these lines."""
        old, new = self._around(lines)
        return list(dict.fromkeys(definition.full_name for definition in (*new, *old)))

    def changed_functions(self, lines: Sequence[Line]) -> list[ChangedFunction]:
        """The functions that these lines change, if they existed before and other code can call them."""
        before, after = ({each.full_name for each in side} for side in (self._old, self._new))
        removed = {line.old for line in lines if line.kind == "removed"}
        found: dict[str, ChangedFunction] = {}
        old, new = self._around(lines)
        for is_old, definition in [*((True, each) for each in old), *((False, each) for each in new)]:
            while definition.is_local and definition.parent:
                definition = definition.parent
            if definition.kind != "function" or definition.full_name not in before:
                continue
            change: Change = "changed"
            if definition.full_name not in after:
                change = "removed or renamed"
            elif is_old and definition.name_line in removed:
                change = "first line changed"
            found.setdefault(definition.full_name, ChangedFunction(self._path, definition, change))
        return list(found.values())

    def _around(self, lines: Sequence[Line]) -> tuple[list[Definition], list[Definition]]:
        removed = (line.old or 0 for line in lines if line.kind == "removed")
        added = (line.new or 0 for line in lines if line.kind == "added")
        return definitions_at(self._old, removed), definitions_at(self._new, added)


def _before(file: FileDiff, new: Sequence[str]) -> str:
    """Undoes the diff. The base branch would not do: it may have moved on since the diff's old side."""
    old: list[str] = []
    taken = 0
    for line in file.lines():
        unchanged = max(line.new - 1 - taken if line.new else (line.old or 0) - 1 - len(old), 0)
        old += new[taken : taken + unchanged]
        taken += unchanged
        if line.old:
            old.append(line.text)
        if line.new:
            taken += 1
    return "\n".join([*old, *new[taken:]])
