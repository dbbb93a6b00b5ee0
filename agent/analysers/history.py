"""Finds the secrets that a change's commits hold and its diff does not show. Whoever can clone can still read them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from agent.analysers.lines import SECRETS, Leak, leaks_in, secrets_held_before
from agent.context import RunContext
from agent.contract import Finding, NoMirror
from agent.diff.commit import Commit
from agent.diff.model import FileDiff
from agent.diff.parse import parse_diff
from agent.files.ignore import is_excluded, skip_reason
from agent.findings.markdown import code_span
from agent.findings.repeats import fingerprint, is_same_code
from agent.isolation import GaveUp
from agent.redaction import redact
from reviews.text import clean, shorten

MAX_SECRETS = 500


def secrets_in_history(context: RunContext) -> tuple[list[Finding], str]:
    """The findings, and why some commits were not checked, if that is so."""
    scan = _Scan(context.brief.ignore)
    try:
        for commit in context.sources.mirror.history():
            scan.read(commit)
    except NoMirror as error:
        scan.gap = str(error)
    if not scan.trails:
        return [], scan.gap
    on_their_lines = {leak.value for _, leak in scan.leaks(context.brief.files)}
    # A commit's id changes with every rebase, so what was decided is known by its line alone.
    decided = [old.finding.fingerprint for old in context.brief.earlier if old.finding.source == SECRETS]
    return [
        trail.finding
        for value, trail in scan.trails.items()
        if value not in on_their_lines and not any(is_same_code(new, old) for new in trail.lines for old in decided)
    ], scan.gap


@dataclass
class _Trail:
    """One secret's way through the commits."""

    finding: Finding
    lines: set[str] = field(default_factory=set)  # The fingerprint of each line that has held it.


@dataclass
class _Scan:
    ignore: str
    gap: str = ""
    trails: dict[str, _Trail] = field(default_factory=dict)
    held_before: set[str] = field(default_factory=set)  # One that the base had is not this change's leak.

    def read(self, commit: Commit) -> None:
        first, *others = commit.diffs.values() or [()]
        new_to_others = [{leak.value for _, leak in self.leaks(files)} for files in others]
        for file in first:
            try:
                self.held_before |= secrets_held_before(file)
            except GaveUp:
                continue  # At worst an old secret is reported.
        for file, leak in self.leaks(first):
            # A merge adds only what none of its parents had.
            is_new = leak.value not in self.held_before and all(leak.value in new for new in new_to_others)
            self._follow(commit, file, leak, code_span(_name(file)), is_new=is_new)
        try:
            for message in _as_added_file(commit.message):
                for leak in leaks_in(message, only_certain=False):
                    self._follow(commit, message, leak, "its message", is_new=leak.value not in self.held_before)
        except GaveUp as why:
            self.gap = self.gap or f"The message of commit {commit.id[:12]} was left out, since {why}."

    def _follow(self, commit: Commit, file: FileDiff, leak: Leak, place: str, *, is_new: bool) -> None:
        if is_new and leak.value not in self.trails:
            if len(self.trails) == MAX_SECRETS:
                raise NoMirror(f"The check stopped after {MAX_SECRETS} secrets.")
            self.trails[leak.value] = _Trail(_finding(commit, file, leak, place))
        if trail := self.trails.get(leak.value):
            trail.lines.add(fingerprint(file, "new", [leak.line]))

    def leaks(self, files: Iterable[FileDiff]) -> Iterator[tuple[FileDiff, Leak]]:
        for file in files:
            if file.added and not file.unreadable and not is_excluded(file.path, self.ignore):
                try:
                    found = leaks_in(file, only_certain=bool(skip_reason(file, self.ignore)))
                    yield from ((file, leak) for leak in found)
                except GaveUp as why:
                    self.gap = self.gap or f"A version of {_name(file)} was left out, since {why}."


def _as_added_file(message: str) -> Sequence[FileDiff]:
    rows = [f"+{line}\n" for line in clean(message).split("\n")]
    return parse_diff(f"diff --git a/m b/m\n--- /dev/null\n+++ b/m\n@@ -0,0 +1,{len(rows)} @@\n{''.join(rows)}")


def _name(file: FileDiff) -> str:
    return shorten(redact(file.path), 500)


def _finding(commit: Commit, file: FileDiff, leak: Leak, place: str) -> Finding:
    body = (
        f"Commit {commit.id[:12]} added what looks like {leak.kind}, on line {leak.line.new} of "
        f"{place}. The diff does not show it, but it stays in the repository's history. "
        "If it is real, revoke it."
    )
    return replace(leak.finding(body), fingerprint=fingerprint(file, "new", [leak.line]))
