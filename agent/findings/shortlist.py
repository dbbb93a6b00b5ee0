"""Cuts a linter's large report down to the findings that are worth placing and checking."""

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cache

from agent.contract import SEVERITIES, Finding, rule_key
from agent.diff.model import FileDiff
from agent.findings.sarif import NOT_CHECKED, in_changed_files

MAX_SHORTLISTED = 500


def shortlist(
    findings: Sequence[Finding],
    changed: Collection[str],
    read: Callable[[str], FileDiff],
    muted: Collection[tuple[str, str]] = (),
) -> list[Finding]:
    """Keeps those on changed lines first, then the most serious, with tools taking turns.

    A tool that had more on changed lines gets one more finding, which says how many. Those of muted rules rank
    with the findings on other lines, so that they crowd nothing out.
    """

    @cache
    def added_lines(path: str) -> Sequence[int]:
        return array("q", (line.new or 0 for line in read(path).lines() if line.kind == "added"))

    def will_be_held_back(finding: Finding) -> bool:
        if rule_key(finding.source, finding.category) in muted:
            return True
        if finding.category == NOT_CHECKED or not finding.path:
            return False
        if not (finding.line and finding.path in changed):
            return True
        added = added_lines(finding.path)
        return bisect_left(added, finding.start_line or finding.line) == bisect_left(added, finding.line + 1)

    turns: Counter[object] = Counter()

    def rank(finding: Finding) -> tuple[bool, int, int]:
        level = will_be_held_back(finding), SEVERITIES.index(finding.severity)
        turns[finding.source, level] += 1
        return *level, turns[finding.source, level]

    ranked = sorted(in_changed_files(findings, changed), key=rank)
    left_out = Counter(finding.source for finding in ranked[MAX_SHORTLISTED:] if not will_be_held_back(finding))
    return [*ranked[:MAX_SHORTLISTED], *(_count_of(source, count) for source, count in left_out.items())]


def _count_of(source: str, count: int) -> Finding:
    body = f"{source} has more findings on the changed lines than a review takes. Its report lists another {count:,}."
    return Finding(body, source, severity="nit")
