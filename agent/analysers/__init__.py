"""Findings that need no model. The code under review is never run, and its configuration is never loaded."""

from dataclasses import dataclass

from agent.analysers.lines import conflict_markers, leaked_secrets
from agent.analysers.python import lint
from agent.contract import Finding
from agent.desk import Desk
from agent.ignore import is_excluded
from agent.sources import each, is_python


@dataclass(frozen=True)
class Analysis:
    findings: list[Finding]
    unlinted: dict[str, str]  # A Python file's path, and why ruff did not see it.


def run_analysers(desk: Desk) -> Analysis:
    findings: list[Finding] = []
    for index, file in enumerate(desk.brief.files):
        # A lock file or vendored code can still hold a token or a botched merge.
        if file.added and not is_excluded(file.path, desk.brief.ignore):
            findings += leaked_secrets(file, only_certain=index in desk.skipped) + conflict_markers(file)

    python = [file for file in desk.readable if is_python(file) and file.added]
    texts = list(zip(python, each(desk.sources.whole, python), strict=True))
    unlinted = {file.path: "the whole file was not fetched" for file, text in texts if text is None}
    leaks = {(finding.path, finding.line) for finding in findings if finding.source == "secrets"}
    linted = lint([(file, text) for file, text in texts if text is not None])
    findings += [f for f in linted if not (f.category in ("S105", "S106", "S107") and (f.path, f.line) in leaks)]
    return Analysis(findings, unlinted)
