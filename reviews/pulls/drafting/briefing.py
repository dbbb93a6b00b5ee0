"""Gathers what the agent is told."""

from collections import defaultdict
from dataclasses import asdict, replace
from itertools import islice
from uuid import UUID

from django.db.models import QuerySet

from agent.analysers.lines import SECRETS
from agent.contract import Brief, Check, Earlier, Finding
from agent.diff.model import FileDiff
from agent.diff.parse import FRAGMENTED, parse_encoded_diff
from agent.files.ignore import is_excluded
from agent.findings.shortlist import MAX_SHORTLISTED, shortlist
from reviews.approvals.models import Kind
from reviews.audit.erased import erased_secrets
from reviews.database import release_connection
from reviews.hosts.connect import dialect
from reviews.prepared import prepared
from reviews.pulls.diffs import store_files
from reviews.pulls.drafting.findings import finding_of, from_json
from reviews.pulls.drafting.last_read import last_read
from reviews.pulls.drafting.recoding import recoded
from reviews.pulls.lessons import lessons_for
from reviews.pulls.locking import locked_for_step
from reviews.pulls.mirrors import HostWorkspace
from reviews.pulls.models import DiffFile, Lesson, Review, Upload, files_called, files_of
from reviews.pulls.rounds import Round, rounds_of
from reviews.pulls.settings.base_files import code_owners, read_files_for, settings_for
from reviews.pulls.settings.briefs import muted_rules, with_settings
from reviews.pulls.threads.tracking import findings_of, for_the_model
from reviews.text import clean

Status = Review.Status
MAX_SKIPPED_BEFORE = 200


@prepared
def _upload_ids(repository_id: int, commit: str) -> QuerySet[Upload, int]:
    return Upload.objects.filter(repository=repository_id, commit=commit).values_list("pk", flat=True)


def newest_upload(review: Review) -> int:
    return max(_upload_ids(review.pull.repository_id, review.head_sha), default=0)


def uploaded_findings(review: Review, after: int, until: int) -> list[Finding]:
    """The shortlisted findings of the uploads whose ids are in this range."""
    if until <= after:
        return []
    uploads = review.repository.uploads.filter(commit=review.head_sha, id__gt=after, id__lte=until)
    contents = (upload.content for upload in uploads.select_related("content").iterator(1))
    return [finding for content in contents for finding in shortlist_for(review, from_json(content))]


def shortlist_for(review: Review, findings: list[Finding]) -> list[Finding]:
    """Cuts one upload down to what the review takes, reading only the files that it names."""
    if len(findings) <= MAX_SHORTLISTED:
        return findings
    changed = set(review.files.values_list("path", flat=True))
    muted = muted_rules(review.repository, settings_for(review))
    return shortlist(findings, changed, lambda path: files_called(review.pk, [path])[-1].parsed(), muted)


def store_change(review: Review, workspace: HostWorkspace | None = None) -> Review:
    """Fetch the diff once, and CI as it stands. Every later step, and every page, works from this copy."""
    host, workspace = review.repository.host(), workspace or HostWorkspace(review)
    release_connection()
    diff = host.fetch_diff(review.as_reviewed)
    encoded, diff = clean(diff.text).encode(), replace(diff, text="")  # Or the text would be in memory twice.
    parsed = parse_encoded_diff(encoded)
    del encoded
    checks = host.fetch_checks(review.as_reviewed)
    files = list(recoded(parsed, workspace.read_as_compared))
    gaps = {file.path: diff.gaps[file.path] for file in files if file.path in diff.gaps and not file.hunks}
    # Each might fit if it were parsed alone.
    gaps |= {file.path: FRAGMENTED for file in files if file.unreadable == FRAGMENTED}
    read_files_for(review, workspace)
    owners = code_owners(review, workspace, (path for file in files for path in (file.path, file.old_path) if path))
    with locked_for_step(review) as review:
        if review.is_under_way and review.checks is None:
            store_files(review, files, gaps)
            checked = erased_secrets().removed_from_all([asdict(check) for check in checks])
            uploads = newest_upload(review)
            review.change(checks=checked, unlisted_files=diff.unlisted, uploads_until=uploads, code_owners=owners)
    return review


@prepared
def _reviews_of(pull_id: int) -> QuerySet[Review]:
    return Review.objects.filter(pull=pull_id)


@prepared
def _lessons_of(repository_id: int, team_id: int) -> QuerySet[Lesson, str]:
    return lessons_for(repository_id, team_id).values_list("text", flat=True)


def brief_for(review: Review, *, with_uploads: bool = True) -> Brief:
    repository, pull = review.repository, review.pull
    history = {str(each.pk): each for each in _reviews_of(pull.pk)}
    rounds = rounds_of(*history.values())
    decided = [history[each.approval.thread] for each in rounds if each.is_decided and not each.is_question]
    last = next((each for each in reversed(decided) if each.head_sha != review.head_sha and not each.model_gap), None)
    posted = findings_of(pull.pk) if len(history) > 1 else []
    # A fault that comes back after its fix is news, and no repeat. A token never left: it is in the history.
    fixed = {each.proposal_id for each in posted if each.state == each.State.FIXED and each.proposal.source != SECRETS}
    restored = review.restored.select_related("content") if review.is_follow_up else ()
    by_review = {key: [each for each in rounds if each.approval.thread == key] for key in history}
    is_reading = review.status == Status.DRAFTING and not review.is_follow_up
    reading = last_read(review, list(history.values()), by_review) if is_reading else None
    brief = Brief(
        title=pull.title,
        description=pull.description,
        files=[file.parsed() for file in files_of(review.pk)],
        checks=[Check(**check) for check in review.checks or ()],
        dialect=dialect(repository.location.kind),
        lessons=_lessons_of(repository.pk, repository.team_id),
        earlier=[found for each in rounds for found in _earlier(each, history[each.approval.thread], review, fixed)],
        open_findings=for_the_model(posted),
        last_read=reading,
        last_decided=None if reading and reading.files else _to_compare_with(last),
        uploaded=uploaded_findings(review, review.uploads_after, review.uploads_until) if with_uploads else [],
        restored=[finding for held in restored for finding in from_json(held.content)],
        follow_up=review.is_follow_up,
        has_new_commits=review.is_carried,
    )
    brief = with_settings(brief, repository, settings_for(review))
    return replace(brief, skipped_before=_skipped_before(review, brief)) if brief.ignore and len(history) > 1 else brief


def _skipped_before(review: Review, brief: Brief) -> list[FileDiff]:
    """The last diff of each skipped file that has left the change. Its lines may have moved to another path."""
    left = DiffFile.objects.filter(review__pull=review.pull_id).exclude(path__in=review.files.values("path"))
    newest = left.order_by("path", "-review__created_at").distinct("path").values_list("review", "path")
    by_review = defaultdict(list)
    for review_id, path in islice((row for row in newest if is_excluded(row[1], brief.ignore)), MAX_SKIPPED_BEFORE):
        by_review[review_id].append(path)
    return [file.parsed() for review_id, paths in by_review.items() for file in files_called(review_id, paths)]


def _to_compare_with(last: Review | None) -> list[FileDiff] | None:
    """The diff of the last decided review. A very large file is left out, and so counts as new."""
    if last is None or last.diff_purged:
        return None
    return [file.parsed() for file in files_of(last.pk, large_ones=False)]


def _earlier(round_: Round, its_review: Review, review: Review, fixed: set[UUID]) -> list[Earlier]:
    """A comment that was approved but never reached the host may be proposed again, as may one sent back."""
    is_this = its_review.pk == review.pk
    reached_host = its_review.status == Status.POSTED or (
        its_review.post_attempted and its_review.status in (Status.POSTING, Status.FAILED)
    )
    on_its_way = its_review.is_under_way and its_review.head_sha == review.head_sha
    found = []
    for each in round_.states:
        if each.sent_back or each.proposal.kind != Kind.COMMENT or each.proposal.pk in fixed:
            continue
        if not each.is_open and not each.is_signed:
            found.append(Earlier(finding_of(each.original), "rejected"))
        elif is_this or on_its_way or reached_host:
            found.append(Earlier(finding_of(each.original), "posted" if reached_host else "approved"))
    return found
