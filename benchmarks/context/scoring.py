"""Holds a first message against what the judge says. docs/performance.md gives the rules."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from benchmarks.context.changes import Change, Edit, Releases
from benchmarks.context.facts import Definition, Facts, Use
from benchmarks.context.message import Listed, Message

Verdict = Literal["real", "false", "unresolved", "removed"]


@dataclass(frozen=True)
class Called:
    """A definition that a new line calls."""

    definition: Definition
    by: Use
    is_shown: bool
    is_whole: bool
    is_in_diff: bool


@dataclass(frozen=True)
class Calling:
    """A file that calls a changed function."""

    function: Definition
    by: Use
    is_direct: bool
    is_listed: bool


@dataclass
class Score:
    called: list[Called] = field(default_factory=list)
    unresolved: list[Use] = field(default_factory=list)  # Calls on new lines, of a name that the tree defines.
    listed: list[tuple[Listed, Verdict]] = field(default_factory=list)
    calling: list[Calling] = field(default_factory=list)

    def add(self, releases: Releases, change: Change, message: Message) -> None:
        facts = releases.facts
        places = ((edit.path, line) for edit in change.edits for line in sorted(edit.added))
        calls = [use for place in places for use in facts.uses_at.get(place, ()) if use.is_call]
        self.unresolved += (use for use in calls if use.targets is None and use.name in facts.names)
        self.called += _called(releases, change.edits, calls, message)
        changed = [each for edit in change.edits for each in releases.changed_functions(edit)]
        meant = [(row, _meant_by(facts, row, changed)) for row in message.callers]
        self.listed += ((row, _verdict(releases, row, functions)) for row, functions in meant)
        for function in changed:
            self.calling += _calling(releases, function, [row for row, functions in meant if function in functions])


def _called(releases: Releases, edits: Sequence[Edit], calls: Sequence[Use], message: Message) -> Iterator[Called]:
    def shows(definition: Definition, first: int, last: int) -> bool:
        lines = enumerate(releases.lines[definition.path][first - 1 : last], first)
        return all(message.shows(definition.path, number, text) for number, text in lines if text.strip())

    in_hunks = {(edit.path, line) for edit in edits for line in edit.in_hunks}
    seen = set()
    for use in calls:
        choices = sorted(releases.facts.called_by(use), key=lambda each: (each.path, each.line))
        # Of overloads, the last has the body.
        bodies = {(each.path, each.owner, each.name): each for each in choices}
        if choices and frozenset(bodies) not in seen:
            seen.add(frozenset(bodies))
            yield Called(
                choices[0],
                use,
                is_shown=any(shows(each, each.line, each.line) for each in choices),
                is_whole=any(shows(each, each.first, each.last) for each in bodies.values()),
                is_in_diff=any((each.path, each.line) in in_hunks for each in choices),
            )


def _meant_by(facts: Facts, row: Listed, changed: Sequence[Definition]) -> list[Definition]:
    """A heading need not name the receiver, so of namesakes in one file it means those that changed."""
    *owners, name = row.function.split(".")
    namesakes = [each for each in facts.defined_in[row.defined_in] if each.name == name]
    owned = [each for each in namesakes if not owners or each.owner in (owners[-1], "")]
    return [each for each in owned if each in changed] or owned


def _uses_of(releases: Releases, function: Definition) -> list[Use]:
    """Those of a method that it overrides can reach it too, unless they go through `super`."""
    uses = releases.facts.uses_of
    through_super = re.compile(rf"\bsuper(\(.*\))?\.{re.escape(function.name)}\b")
    inherited = (use for key in function.overrides for use in uses[key])
    dispatched = (use for use in inherited if not through_super.search(releases.lines[use.path][use.line - 1]))
    return [*uses[function.key], *dispatched]


def _reaches(row: Listed, uses: Sequence[Use]) -> bool:
    return any(use.path == row.path and use.line in row.lines and (use.is_call or not row.is_call) for use in uses)


def _verdict(releases: Releases, row: Listed, functions: Sequence[Definition]) -> Verdict:
    facts = releases.facts
    if row.defined_in not in facts.paths:
        return "unresolved"
    if not functions:
        return "removed"
    if any(_reaches(row, _uses_of(releases, each)) for each in functions):
        return "real"
    there = (use for line in row.lines for use in facts.uses_at.get((row.path, line), ()))
    is_open = any(use.targets is None and use.name in row.function.split(".") for use in there)
    return "unresolved" if is_open or row.path not in facts.paths else "false"


def _calling(releases: Releases, function: Definition, rows: Sequence[Listed]) -> Iterator[Calling]:
    calls = [use for use in _uses_of(releases, function) if use.is_call]
    direct = {use.path for use in releases.facts.uses_of[function.key] if use.is_call}
    listed = {row.path for row in rows if row.is_call and _reaches(row, calls)}
    for path, use in sorted({use.path: use for use in calls}.items()):
        yield Calling(function, use, path in direct, path in listed)
