"""The `check` step: places findings on the diff, and chooses which to propose and which to hold back."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain

from agent.contract import (
    MODEL_SOURCE,
    MUTED,
    OVER_THE_LIMIT,
    SEVERITIES,
    SUMMARY_FULL,
    Brief,
    Finding,
    HeldBack,
    rule_key,
)
from agent.diff.lines import passages
from agent.diff.model import FileDiff
from agent.diff.notebooks import is_notebook
from agent.findings.locating import ANY_FOLDER
from agent.findings.placing import anchor, file_named, place
from agent.findings.repeats import History, Point
from agent.findings.sarif import NOT_CHECKED, in_changed_files
from agent.redaction import secret_values

MAX_SUMMARY_CHARS = 40_000  # Hosts refuse a review's text at about 65,000, and edits need room.

_SUPPORT_RANKS = {"checked": 0, "": 1, "unchecked": 1, "missing": 1, "wrong": 2}
_REPEAT_REASONS = {
    "rejected": "Already rejected on this pull request",
    "posted": "Already posted on this pull request",
    "approved": "Already proposed in this review",
}


@dataclass(frozen=True)
class Checked:
    proposed: Sequence[Finding]
    held_back: Sequence[HeldBack]


def check_findings(
    findings: Iterable[Finding], brief: Brief, sent_back: Sequence[Finding] = (), undecided: Sequence[Finding] = ()
) -> Checked:
    """Make each finding fit to post, then choose which to propose, most serious first.

    What `brief.earlier` has as approved takes up room under the caps. A draft in `sent_back` may be made again.
    The `undecided` drafts of an earlier commit are already fit to post.
    """
    files = {file.path: file for file in brief.files}
    history = History(files, sent_back)
    exempt = {finding.identity for finding in sent_back}
    earlier = [old for old in brief.earlier if old.outcome != "rejected" or old.finding.identity not in exempt]
    decided = [(Point(old.finding), _REPEAT_REASONS[old.outcome]) for old in earlier]
    carried = {old.finding for old in earlier if old.outcome == "approved"}
    muted = set(brief.muted)
    room = max(brief.max_findings - len(carried), len(sent_back))
    summary_room = MAX_SUMMARY_CHARS - sum(len(finding.body) for finding in carried if not finding.path)

    proposed: list[Point] = []
    held_back: list[HeldBack] = []
    for finding, misplaced in _distinct([*((each, "") for each in undecided), *_placed(findings, files, brief)]):
        point = Point(finding)
        if misplaced:
            reason = misplaced
        elif rule_key(finding.source, finding.category) in muted:
            reason = MUTED
        elif repeat := next((reason for old, reason in decided if history.repeats(point, old)), None):
            reason = repeat
        elif any(history.duplicates(point, other) for other in proposed):
            reason = "Says the same as another finding"
        elif len(proposed) >= room:
            reason = f"{OVER_THE_LIMIT} {brief.max_findings} findings"
        elif not finding.path and len(finding.body) > summary_room:
            reason = SUMMARY_FULL
        else:
            proposed.append(point)
            summary_room -= 0 if finding.path else len(finding.body)
            continue
        held_back.append(HeldBack(finding, reason))
    return Checked([point.finding for point in proposed], held_back)


def _placed(findings: Iterable[Finding], files: Mapping[str, FileDiff], brief: Brief) -> Iterator[tuple[Finding, str]]:
    """Each finding as it would be posted and, for a linter's that has no place on the change, the reason."""
    known = {file.old_path: file for file in brief.files} | dict(files)

    @cache
    def secrets_in(path: str | None) -> list[str]:
        chosen = [files[path]] if path else files.values()
        texts = ("\n".join(line.text for line in lines) for lines in passages(chain(*map(FileDiff.lines, chosen))))
        return list(dict.fromkeys(value for text in texts for value in secret_values(text)))

    @cache
    def takes_comments(path: str | None) -> bool:
        limit = brief.dialect.max_patch_bytes
        return path is None or limit is None or len(known[path].patch.encode()) <= limit

    drafted = [finding for finding in findings if finding.body.strip()]
    linted = in_changed_files([finding for finding in drafted if _from_linter(finding)], files)
    for finding in [*(finding for finding in drafted if not _from_linter(finding)), *linted]:
        file = file_named(finding, known)
        path, lines = file.path if file else None, anchor(finding, file)
        placed = place(finding, file, lines if takes_comments(path) else (), brief.dialect, secrets_in(path))
        yield placed, _why_misplaced(finding) if _from_linter(finding) and not lines else ""


def _why_misplaced(finding: Finding) -> str:
    path = finding.path or ""
    if finding.category == NOT_CHECKED:  # It concerns every changed line of the file, so it goes in the summary.
        return ""
    if path.startswith(ANY_FOLDER):
        return "The report does not say which folder this file is in"
    if is_notebook(path) and finding.line is None:  # Its line is unknown, so it goes in the summary.
        return ""
    return "Not on a line that this pull request changes"


def _from_linter(finding: Finding) -> bool:
    return finding.source != MODEL_SOURCE and bool(finding.path)


def _distinct(placed: Iterable[tuple[Finding, str]]) -> list[tuple[Finding, str]]:
    """Ranks the findings, and merges exact copies into the most serious of them."""
    turns: dict[tuple[str, str], int] = defaultdict(int)

    def rank(entry: tuple[Finding, str]) -> tuple[int, int]:
        # At one severity the sources take turns, so that one linter cannot use up the limit.
        finding = entry[0]
        turns[finding.source, finding.severity] += 1
        return SEVERITIES.index(finding.severity), turns[finding.source, finding.severity]

    distinct: dict[object, tuple[Finding, str]] = {}
    # Quotes order the model's findings of one severity, so that a serious one never gives way to a well-quoted nit.
    best_supported = sorted(placed, key=lambda entry: _SUPPORT_RANKS[entry[0].support])
    for finding, missed in sorted(best_supported, key=rank):
        distinct.setdefault((finding.identity, finding.side), (finding, missed))
    return list(distinct.values())
