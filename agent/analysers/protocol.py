"""What an analyser of one kind of file must do, and how it is taken through a change's files.

A new one is listed in analysis.py. It parses through agent/isolation.py, never in the worker.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from agent.contract import Finding
from agent.diff.model import FileDiff
from agent.files.sources import Sources
from agent.isolation import Allowance, GaveUp

SECONDS_FOR_BATCH = 10
SECONDS_FOR_CHANGE = 120
MAX_FINDINGS_IN_FILE = 1000
MAX_FINDINGS_IN_CHANGE = 25_000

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


Check = Callable[[Sequence[Source], float, Allowance], Outcome]  # Given its own seconds, and what the change has left.


def in_batches(check: Check, sources: Sequence[Source], size: int = 50) -> Outcome:
    """The files of a batch that fails are tried again one by one, so that a hard file costs only itself."""
    whole, allowance = Outcome(), Allowance(SECONDS_FOR_CHANGE)

    def take(batch: Sequence[Source]) -> None:
        try:
            if len(whole.findings) >= MAX_FINDINGS_IN_CHANGE:
                raise GaveUp(f"other files had {MAX_FINDINGS_IN_CHANGE:,} findings")
            _add(check(batch, SECONDS_FOR_BATCH, allowance), whole)
        except GaveUp as why:
            if len(batch) == 1:
                whole.unchecked[batch[0][0].path] = str(why)
            else:
                for source in batch:
                    take([source])

    for start in range(0, len(sources), size):
        take(sources[start : start + size])
    return whole


def _add(part: Outcome, whole: Outcome) -> None:
    whole.unchecked |= part.unchecked
    whole.silenced |= part.silenced
    counts = Counter[str]()
    for finding in part.findings:
        counts[path := finding.path or ""] += 1
        if counts[path] <= MAX_FINDINGS_IN_FILE:
            whole.findings.append(finding)
        else:
            whole.unchecked[path] = f"it stopped at {MAX_FINDINGS_IN_FILE:,} findings"
