"""What an analyser of one kind of file must do."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from agent.contract import Finding
from agent.diff.model import FileDiff
from agent.files.sources import Sources

Source = tuple[FileDiff, str]  # A changed file, and its whole text at the head.


@dataclass
class Outcome:
    findings: list[Finding] = field(default_factory=list)
    unchecked: dict[str, str] = field(default_factory=dict)  # A file's path, and why the rules did not cover it.
    silenced: set[tuple[str, str]] = field(default_factory=set)  # A path, and a rule that fired but is unwanted there.


class Analyser(Protocol):
    name: str  # The source of its findings. Team rules and stored reviews hold it.

    def reads(self, file: FileDiff) -> bool:
        """Whether this is its kind of file."""

    def has_rule(self, rule: str) -> bool:
        """Whether it can report a finding of this category."""

    def analyse(self, sources: Sequence[Source], repository: Sources) -> Outcome:
        """Reports on added lines only. It never runs the code, and takes settings only from the base.

        Each file is in `unchecked` unless the rules are known to have run on all its added lines.
        """


def first_added(file: FileDiff, numbers: Iterable[int]) -> int | None:
    """The first of these lines that the change adds."""
    return next((n for n in numbers if any(line.kind == "added" for line in file.span("new", n, n))), None)
