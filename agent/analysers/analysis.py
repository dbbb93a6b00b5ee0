"""Runs the analysers over a change."""

from dataclasses import dataclass, field, replace

from agent.analysers.actions import Zizmor
from agent.analysers.history import secrets_in_history
from agent.analysers.lines import CONFLICTS, SECRETS, conflict_markers, leaked_secrets, may_show_conflict
from agent.analysers.protocol import Analyser
from agent.analysers.python import Ruff
from agent.analysers.rules.analyser import CodeRules
from agent.context import RunContext
from agent.contract import Finding
from agent.files.coverage import DID_NOT_RUN
from agent.files.ignore import is_excluded
from agent.files.sources import each
from agent.isolation import GaveUp
from agent.redaction import holds_example

ANALYSERS: tuple[Analyser, ...] = (Ruff(), CodeRules(), Zizmor())
MAX_FILE_CHARS = 1_000_000
_RUFF_ON_PASSWORDS = ("S105", "S106", "S107")


@dataclass(frozen=True)
class Analysis:
    findings: list[Finding]
    unlinted: dict[str, str]  # A file's path, and why the analyser for its kind did not check it.
    checked_by: dict[str, list[str]] = field(default_factory=dict)  # A file's path, and the sources that checked it.
    silenced: dict[str, list[str]] = field(default_factory=dict)  # A file's path, and rules that fired unreported.
    history_gap: str = ""  # Why some of the commits were not checked for secrets, if that is so.


def runs_rule(source: str, rule: str) -> bool:
    """Whether one of our own analysers has this name and this rule. An uploaded report may share the name."""
    return source in (SECRETS, CONFLICTS) or any(each.name == source and each.has_rule(rule) for each in ANALYSERS)


def run_analysers(context: RunContext) -> Analysis:
    in_history, gap = secrets_in_history(context)
    analysis = Analysis(in_history, {}, history_gap=gap)
    _scan_lines(context, analysis)
    for analyser in ANALYSERS:
        _run(analyser, context, analysis)
    leaks = {(finding.path, finding.line) for finding in analysis.findings if finding.source == SECRETS}

    def is_needless(finding: Finding) -> bool:
        """Whether this is ruff's word on a password that is already reported, or that is only an example."""
        if finding.category not in _RUFF_ON_PASSWORDS or not (finding.path and finding.line):
            return False
        lines = context.files[finding.path].span("new", finding.line, finding.line)
        return (finding.path, finding.line) in leaks or any(holds_example(line.text) for line in lines)

    needless = set(filter(is_needless, analysis.findings))
    _note_silenced({(finding.path or "", finding.category) for finding in needless}, analysis)
    return replace(analysis, findings=[finding for finding in analysis.findings if finding not in needless])


def _note_silenced(silenced: set[tuple[str, str]], analysis: Analysis) -> None:
    for path, rule in sorted(silenced):
        analysis.silenced.setdefault(path, []).append(rule)


def _note_unchecked(path: str, source: str, why: object, analysis: Analysis) -> None:
    notes = [analysis.unlinted.get(path), f"{source}{DID_NOT_RUN}{why}"]
    analysis.unlinted[path] = "; ".join(filter(None, notes))


def _scan_lines(context: RunContext, analysis: Analysis) -> None:
    for index, file in enumerate(context.brief.files):
        # A lock file or vendored code can still hold a token or a botched merge.
        if file.added and not file.unreadable and not is_excluded(file.path, context.brief.ignore):
            text = context.sources.whole(file) if may_show_conflict(file) else None
            try:
                analysis.findings.extend(leaked_secrets(file, only_certain=index in context.skipped))
                analysis.checked_by[file.path] = [SECRETS, CONFLICTS]
            except GaveUp as why:
                _note_unchecked(file.path, SECRETS, why, analysis)
                analysis.checked_by[file.path] = [CONFLICTS]
            analysis.findings.extend(conflict_markers(file, text))


def _run(analyser: Analyser, context: RunContext, analysis: Analysis) -> None:
    files = [file for file in context.readable if file.added and not file.link_target and analyser.reads(file)]
    sources, unchecked = [], {}
    for file, text in zip(files, each(context.sources.whole, files), strict=True):
        if text is None:
            unchecked[file.path] = "the whole file was not fetched"
        elif len(text) > MAX_FILE_CHARS:
            unchecked[file.path] = f"the file has over {MAX_FILE_CHARS:,} characters"
        else:
            sources.append((file, text))
    if sources:
        outcome = analyser.analyse(sources, context.sources)
        analysis.findings.extend(outcome.findings)
        _note_silenced(outcome.silenced, analysis)
        unchecked |= outcome.unchecked
    for file in files:
        if file.path in unchecked:
            _note_unchecked(file.path, analyser.name, unchecked[file.path], analysis)
        else:
            analysis.checked_by.setdefault(file.path, []).insert(0, analyser.name)
