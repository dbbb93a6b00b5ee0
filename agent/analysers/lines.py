"""Scans added lines for secrets and conflict markers, in any language."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from markdown_it import MarkdownIt

from agent.contract import LINE_SCANS, Finding
from agent.diff.lines import passages
from agent.diff.model import FileDiff, Line
from agent.diff.paths import is_test
from agent.isolation import GaveUp, isolated
from agent.redaction import Secret, find_secrets

SECRETS, CONFLICTS = LINE_SCANS
_MARKDOWN = (".md", ".mdx", ".markdown")
_CONFLICT_EDGE = re.compile(r"(<{7}|>{7})(?: |\r?$)")  # A row of = alone is as often a heading's underline.


def leaked_secrets(file: FileDiff, *, only_certain: bool) -> list[Finding]:
    only_certain = only_certain or is_test(file.path)  # Tests are full of made-up passwords.
    findings: dict[int | None, Finding] = {}
    for line, secret in _secrets_by_line(file):
        if line.kind == "added" and secret.kind and (secret.issued or not only_certain):
            body = (
                f"This looks like {secret.kind}. If it is real, revoke it, because it stays in the repository's "
                "history even once removed, and load its replacement from the environment or a secret store."
            )
            finding = Finding(
                body,
                SECRETS,
                file.path,
                line.new,
                severity="critical" if secret.issued else "major",
                category="security",
            )
            findings.setdefault(line.new, finding)
    return list(findings.values())


def _secrets_by_line(file: FileDiff) -> Iterator[tuple[Line, Secret]]:
    for lines in passages(line for line in file.lines() if line.new):
        ends = list(accumulate(len(line.text) + 1 for line in lines))
        for secret in find_secrets("\n".join(line.text for line in lines)):
            yield lines[bisect_right(ends, secret.start)], secret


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
