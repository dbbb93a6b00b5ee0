"""What a new review shows about a posted finding that it does not report. Silence alone shows nothing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from uuid import UUID

from django.db.models import QuerySet

from agent.analysers.ci import SOURCE as CI_SOURCE
from agent.contract import MODEL_SOURCE, Check, Finding, OpenFinding, Report
from agent.diff.model import FileDiff
from agent.findings.following import Follower
from reviews.approvals.models import LEAD_SOURCE
from reviews.pulls.drafts import finding_of
from reviews.pulls.history import is_serious
from reviews.pulls.models import PullRequest, Review, files_called, files_of
from reviews.pulls.rounds import Round, signed_comments
from reviews.threads.findings import set_state, watch_if_ended
from reviews.threads.models import PostedFinding
from reviews.threads.transcripts import as_transcript, posts_in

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


def track(review: Review, rounds: list[Round]) -> None:
    """Makes a finding of each comment of a posted, locked review. A lead's minor remark in the summary is not one."""
    findings = PostedFinding.objects.bulk_create(
        (
            PostedFinding(
                pull=review.pull,
                review=review,
                proposal=each.proposal,
                text=each.final or each.proposal.draft,
                source=each.proposal.source,
                rule=each.proposal.details.get("category", ""),
                severity=each.proposal.details["severity"],
                posted_at=review.ended_at or review.created_at,
                followed_to=review,
                path=each.proposal.details.get("path") or "",
                line=each.proposal.details.get("line"),
            )
            for each in signed_comments(rounds)
            if each.proposal.anchor or not each.proposal.is_by_lead or is_serious(each)
        ),
    )
    if findings:
        review.pull.open_findings += len(findings)
        review.pull.save(update_fields=["open_findings"])
        watch_if_ended(review.pull, has_just_ended=True)


def findings_of(pull_id: int) -> QuerySet[PostedFinding]:
    return PostedFinding.objects.filter(pull=pull_id).select_related("text", "proposal__draft", "proposal__note")


def unsettled_findings(pull: PullRequest) -> list[PostedFinding]:
    return [each for each in findings_of(pull.pk) if each.is_unsettled] if pull.open_findings else []


def as_finding(posted: PostedFinding) -> Finding:
    """The signed words, at the place that they were last followed to."""
    finding = replace(finding_of(posted.proposal), body=posted.text.body)
    return replace(finding, path=posted.path or None, line=posted.line, start_line=None)


def for_the_model(findings: Sequence[PostedFinding]) -> list[OpenFinding]:
    unsettled = [each for each in findings if each.is_unsettled and not each.text.erased]
    posts = posts_in([each for each in unsettled if each.was_disputed])
    return [OpenFinding(each.pk, as_finding(each), as_transcript(posts.get(each.pk, ()))) for each in unsettled]


def follow(review: Review, report: Report, proposed: Sequence[Finding] = ()) -> None:
    """Finds each unsettled finding in a new review, which is locked, and notes those that are or look fixed."""
    findings = [each for each in unsettled_findings(review.pull) if each.followed_to_id != review.pk]
    if review.is_follow_up or not findings:
        return
    files = {file.path: file.parsed() for file in files_of(review.pk, large_ones=False)}
    follower, evidence = Follower(list(files.values())), Evidence(review, report, files)
    last_seen = {each.pk: (each.followed_to_id, each.path) for each in findings}
    for each in findings:
        each.pull, each.followed_to = review.pull, review
        if each.path and not evidence.hides(each.path):
            place = follower.place_of(as_finding(each))
            each.path, each.line, each.has_changed = place.path, place.line, place.has_changed
    reported = [*proposed, *(held.finding for held in report.held_back)]
    unplaced = {(each.source, each.category) for each in reported if not each.anchor}
    unreported = {
        each.pk
        for each in _without_reported([each for each in findings if _is_an_analysers(each)], reported, evidence.paths)
        if (each.source, each.rule) not in unplaced and not evidence.silences(each)
    }
    PostedFinding.objects.bulk_update(findings, ["followed_to", "path", "line", "has_changed"])

    for each in (each for each in findings if not each.is_leak):
        shown = evidence.state_of(each, *last_seen[each.pk]) if each.pk in unreported else None
        if shown == State.FIXED or (each.source == CI_SOURCE and ci_is_fixed(each, review)):
            set_state(each, State.FIXED, cause="no longer reported")
        elif _is_an_analysers(each) and each.pk not in unreported:
            if each.state == State.LOOKS_FIXED:
                set_state(each, State.DISPUTED if each.was_disputed else State.OPEN, cause="reported again")
        elif each.state != State.LOOKS_FIXED and each.pk in report.looks_fixed:
            set_state(each, State.LOOKS_FIXED, cause="the model", reason=report.looks_fixed[each.pk])
        elif each.state != State.LOOKS_FIXED and shown:
            set_state(each, State.LOOKS_FIXED, cause="no longer reported")


def _is_an_analysers(finding: PostedFinding) -> bool:
    return finding.source not in (MODEL_SOURCE, LEAD_SOURCE)


def _without_reported(
    findings: Sequence[PostedFinding], reported: Sequence[Finding], paths: set[str]
) -> list[PostedFinding]:
    """Gives the findings that no report of their rule accounts for, and moves the others to their reports.

    A report accounts for one finding. Those whose code is unchanged are matched first, and then each of the rest takes
    the nearest that is left, so that rewording a faulty line never passes for a fix.
    """
    left: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for each in reported:
        if each.anchor:
            left[each.source, each.category].append(each)
    unmatched = list(findings)
    for exactly in (True, False):
        for finding in list(unmatched):
            reports = left[finding.source, finding.rule]
            near = [each for each in reports if each.path == finding.path or finding.path not in paths]
            nearest = min(near, key=lambda each: abs((each.line or 0) - (finding.line or 0)), default=None)
            if nearest and finding.path and (not exactly or nearest.line == finding.line):
                reports.remove(nearest)
                unmatched.remove(finding)
                finding.path, finding.line = nearest.path or "", nearest.line
    return unmatched
