"""What a new review shows about a posted finding that it does not report. Silence alone shows nothing."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from uuid import UUID

from agent.contract import Check, Report
from agent.diff.model import FileDiff
from reviews.pulls.models import Review, files_called
from reviews.pulls.threads.models import PostedFinding

State = PostedFinding.State


def ci_is_fixed(finding: PostedFinding, review: Review) -> bool:
    """Whether the checks that failed have run again and passed. One that has not begun is not even listed."""
    then, now = ([Check(**check) for check in each.checks or ()] for each in (finding.review, review))
    failed = [each for each in then if each.state == "failed"] or [each for each in then if each.has_run]
    return review.ci == "passed" and {each.name for each in failed} <= {each.name for each in now if each.has_run}


class Evidence:
    def __init__(self, review: Review, report: Report, files: Mapping[str, FileDiff]) -> None:
        """`files` lacks those that are too large to load."""
        self._review, self._files = review, files
        self._coverage = {each.path: each for each in report.coverage}
        self.paths = set(review.files.values_list("path", flat=True))

    def hides(self, path: str) -> bool:
        """Whether the change has this file, and its lines cannot be read."""
        file = self._files.get(path)
        return path in self.paths and (file is None or (bool(file.unreadable) and file.status != "deleted"))

    def silences(self, finding: PostedFinding) -> bool:
        return finding.path in self._coverage and finding.rule in self._coverage[finding.path].silenced

    def state_of(self, finding: PostedFinding, last_review: UUID, last_path: str) -> str | None:
        """Fixed, if its own analyser checked its code and that has changed, or if its code is gone.

        It only looks fixed if its file has changed and part of that proof is missing.
        """
        from agent.analysers.analysis import runs_rule  # Web processes import this module, and need no analysers.

        is_ours, then, now = runs_rule(finding.source, finding.rule), finding.review, self._review
        if not finding.path or self.hides(finding.path):
            return None
        if is_ours and self._is_checked(finding.path, finding):
            is_certain = finding.has_changed and then.base_ref in ("", now.base_ref)
        elif self._has_left(finding):
            is_certain = is_ours and then.base_sha == now.base_sha  # Otherwise the base may have taken the code in.
        else:
            return None
        if is_certain:
            return State.FIXED
        before = next((each.parsed() for each in files_called(last_review, [last_path])), None)
        return State.LOOKS_FIXED if _changes(before) != _changes(self._files.get(finding.path)) else None

    def _is_checked(self, path: str, finding: PostedFinding) -> bool:
        file = self._coverage.get(path)
        return file is not None and finding.source in file.checked_by and finding.rule not in file.silenced

    def _has_left(self, finding: PostedFinding) -> bool:
        """Whether its file adds nothing now, and cannot have become one of the same kind that was not checked."""
        file = self._files.get(finding.path)
        if (file and file.added) or not finding.has_changed or self._review.unlisted_files:
            return False
        kind = PurePosixPath(finding.path).suffix
        newcomers = self.paths - set(finding.review.files.values_list("path", flat=True)) - {finding.path}
        alike = (path for path in newcomers if PurePosixPath(path).suffix == kind)
        return all(
            self._is_checked(path, finding) or not (self.hides(path) or self._files[path].added) for path in alike
        )


def _changes(file: FileDiff | None) -> list[tuple[str, str]]:
    return [(line.kind, line.text) for line in file.lines() if line.kind != "context"] if file else []
