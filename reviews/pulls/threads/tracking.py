"""Starts to track a review's comments when it is posted, and follows them into each later review."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from django.db.models import QuerySet

from agent.analysers.ci import SOURCE as CI_SOURCE
from agent.contract import MODEL_SOURCE, Finding, OpenFinding, Report
from agent.findings.following import Follower
from reviews.approvals.models import LEAD_SOURCE
from reviews.prepared import prepared
from reviews.pulls.drafting.findings import finding_of
from reviews.pulls.history import is_serious
from reviews.pulls.locking import locked_for_step
from reviews.pulls.models import Review, files_of
from reviews.pulls.rounds import Round, rounds_of, signed_comments
from reviews.pulls.threads.evidence import Evidence, ci_is_fixed
from reviews.pulls.threads.findings import count_open_findings, set_state
from reviews.pulls.threads.models import PostedFinding
from reviews.pulls.threads.transcripts import as_transcript, posts_in

State = PostedFinding.State


def track(review: Review, rounds: list[Round]) -> None:
    """Makes a finding of each comment of a posted, locked review. A lead's minor remark in the summary is not one."""
    PostedFinding.objects.bulk_create(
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
        ignore_conflicts=True,
    )
    count_open_findings(review.pull)


def track_untracked(pull_id: int) -> None:
    """Takes up the reviews that version 0.1 posted on this pull request."""
    for review in Review.objects.filter(pull=pull_id, status=Review.Status.POSTED, posted_findings=None):
        with locked_for_step(review) as locked:
            track(locked, rounds_of(locked))


@prepared
def findings_of(pull_id: int) -> QuerySet[PostedFinding]:
    return PostedFinding.objects.filter(pull=pull_id).select_related("text", "proposal__draft", "proposal__note")


def unsettled_findings(pull_id: int) -> list[PostedFinding]:
    return [each for each in findings_of(pull_id) if each.is_unsettled]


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
    findings = [each for each in unsettled_findings(review.pull_id) if each.followed_to_id != review.pk]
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
