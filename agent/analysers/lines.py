"""Scans added lines for secrets and conflict markers, in any language."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from markdown_it import MarkdownIt

from agent.contract import LINE_SCANS, Finding, Severity
from agent.diff.lines import passages
from agent.diff.model import FileDiff, Line
from agent.diff.paths import is_test
from agent.isolation import GaveUp, isolated
from agent.redaction import find_secrets
from reviews.text import ERASED_CODE

SECRETS, CONFLICTS = LINE_SCANS
_MARKDOWN = (".md", ".mdx", ".markdown")
_CONFLICT_EDGE = re.compile(r"(<{7}|>{7})(?: |\r?$)")  # A row of = alone is as often a heading's underline.


@dataclass(frozen=True)
class Leak:
    line: Line
    kind: str
    is_certain: bool
    value: str = field(repr=False)  # Tells one secret from another.

    def finding(self, body: str, path: str | None = None) -> Finding:
        severity: Severity = "critical" if self.is_certain else "major"
        return Finding(body, SECRETS, path, self.line.new if path else None, severity=severity, category="security")


def leaked_secrets(file: FileDiff, *, only_certain: bool) -> list[Finding]:
    findings: dict[int | None, Finding] = {}
    for leak in leaks_in(file, only_certain=only_certain):
        body = (
            f"This looks like {leak.kind}. If it is real, revoke it, because it stays in the repository's "
            "history even once removed, and load its replacement from the environment or a secret store."
        )
        findings.setdefault(leak.line.new, leak.finding(body, file.path))
    return list(findings.values())


def leaks_in(file: FileDiff, *, only_certain: bool) -> Iterator[Leak]:
    """The secrets on the file's added lines."""
    only_certain = only_certain or is_test(file.path)  # Tests are full of made-up passwords.
    for leak in _leaks_on(line for line in file.lines() if line.new):
        if leak.line.kind == "added" and leak.kind and (leak.is_certain or not only_certain):
            yield leak


def secrets_held_before(file: FileDiff) -> set[str]:
    """The values of the secrets on the diff's old side."""
    return {leak.value for leak in _leaks_on(line for line in file.lines() if line.old)}


def _leaks_on(all_lines: Iterable[Line]) -> Iterator[Leak]:
    for lines in passages(all_lines):
        ends, text = list(accumulate(len(line.text) + 1 for line in lines)), "\n".join(line.text for line in lines)
        for secret in find_secrets(text):
            line = lines[bisect_right(ends, secret.start)]
            yield Leak(line, secret.kind, secret.issued, text[secret.start : secret.end])
        if ERASED_CODE in text:  # Or erasing a secret would hide that the change still has it.
            erased = (line for line in lines if ERASED_CODE in line.text)
            yield from (Leak(line, "a secret that has leaked before", True, line.text.strip()) for line in erased)


def conflict_markers(file: FileDiff, text: str | None = None) -> list[Finding]:
    """One finding for each conflict, or for a closing marker left on its own.

    Given the whole `text` of a Markdown file, it passes over markers in code fences, which are examples.
    """
    try:
        fenced = isolated(_fenced_rows, text, seconds=5) if text else set()
    except GaveUp:
        fenced = set()
    findings = []
    inside = False
    for number, marker in _added_markers(file):
        opens = marker.startswith("<")
        if (opens or not inside) and number not in fenced:
            body = "A merge conflict marker was left here. Resolve the conflict and remove its markers."
            findings.append(Finding(body, CONFLICTS, file.path, number, severity="critical", category="bug"))
        inside = opens
    return findings


def _fenced_rows(text: str) -> set[int]:
    fences = (token.map for token in MarkdownIt().parse(text) if token.type == "fence")
    return {row + 1 for rows in fences if rows for row in range(*rows)}


def may_show_conflict(file: FileDiff) -> bool:
    """Whether this is Markdown that gains a conflict marker. Only its whole text tells if that is in a fence."""
    return file.path.lower().endswith(_MARKDOWN) and any(_added_markers(file))


def _added_markers(file: FileDiff) -> Iterator[tuple[int | None, str]]:
    added = (line for line in file.lines() if line.kind == "added")
    return ((line.new, edge[1]) for line in added if (edge := _CONFLICT_EDGE.match(line.text)))
