"""Findings that join a review after its draft: a linter's upload, CI that fails late, or one that a lead brings back.

While the approval is pending they are added to it, which changes its digest. After that, all but CI start a follow-up.
"""

import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import F, QuerySet

from agent.analysers.ci import SOURCE as CI_SOURCE
from agent.analysers.ci import failing_checks
from agent.contract import MODEL_SOURCE, Brief, Check, Finding
from agent.findings.check import check_findings
from agent.findings.locating import locate
from agent.findings.sarif import parse_sarif
from reviews.approvals.models import Approval, Kind, Proposal
from reviews.approvals.opening import add_proposals
from reviews.approvals.settling import lock_open
from reviews.audit import log
from reviews.audit.events import Event
from reviews.audit.texts import store_text
from reviews.errors import Conflict, Invalid, NotFound, Unavailable
from reviews.pulls import lifecycle
from reviews.pulls.access import all_reviews, owned_review
from reviews.pulls.drafts import comment_draft, from_json, hold_back, to_json
from reviews.pulls.history import author_has_reviews
from reviews.pulls.models import HeldFinding, Review, Upload
from reviews.pulls.pull_requests import mark_due_if_gated
from reviews.pulls.rounds import is_ready_to_post
from reviews.pulls.source import list_commit
from reviews.repositories.access import lock_repository
from reviews.repositories.models import Repository
from reviews.reviewing.briefing import brief_for, newest_upload, shortlist_for, uploaded_findings
from reviews.teams.access import require_owner
from reviews.teams.models import User

Status = Review.Status


class Shortlisted(NamedTuple):
    """What one review takes from the uploads whose ids are over `after` and at most `until`."""

    after: int
    until: int
    findings: list[Finding]


def upload_sarif(*, actor: User | None, repository: Repository, commit: str, document: Any) -> int:
    """Stores a linter's findings for a commit, and returns how many there are. No actor means a command."""
    if actor:
        require_owner(actor, repository.team, "upload findings")
    commit = commit.strip().lower()
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit):
        raise Invalid("commit must be a commit's full hash.")
    try:
        findings = parse_sarif(document)
    except ValueError as error:
        raise Invalid(str(error)) from error
    if findings:
        findings = locate(findings, _files_at(repository, commit))
    newest_reviews = _newest_reviews(repository, commit)
    # Everything whose cost grows with the report is done before the repository is locked.
    shortlists = {review.pk: shortlist_for(review, findings) for review in newest_reviews.all() if review.approval_id}
    sources = sorted({finding.source for finding in findings})
    with log.atomic():
        content = store_text(to_json(findings)) if findings else None
        lock_repository(repository.pk)
        log.record(Event.FINDINGS_UPLOADED, about=repository.about, commit=commit, count=len(findings), sources=sources)
        if content:
            upload = Upload.objects.create(repository=repository, commit=commit, content=content)
            for review in newest_reviews:
                ready = shortlists.get(review.pk)
                join_uploads(review, None if ready is None else Shortlisted(upload.pk - 1, upload.pk, ready))
    return len(findings)


def count_reviews_joined(repository: Repository, commit: str) -> int:
    """How many reviews take what is uploaded for this commit. A merge commit that CI made up has none."""
    reviews = _newest_reviews(repository, commit.strip().lower())
    return sum(review.is_at_head and (review.is_under_way or _is_followable(review)) for review in reviews)


def _newest_reviews(repository: Repository, commit: str) -> QuerySet[Review]:
    at_commit = all_reviews().filter(pull__repository=repository, pull__head_sha=commit, head_sha=commit)
    at_commit = at_commit.filter(revision=F("pull__revision"))
    return at_commit.order_by("pull", "-created_at").distinct("pull")


def _files_at(repository: Repository, commit: str) -> Sequence[str] | None:
    """The commit's files, or None if the host will not list them. An upload is not refused for that."""
    try:
        return list_commit(repository, commit)
    except Unavailable:
        return None


def read_new_uploads(review: Review) -> Shortlisted:
    """Reads the uploads that the review has not taken, so that `join_uploads` need not do so under the lock."""
    newest = newest_upload(review)
    return Shortlisted(review.uploads_until, newest, uploaded_findings(review, review.uploads_until, newest))


def join_uploads(review: Review, read: Shortlisted | None = None) -> None:
    """Adds new uploads to a locked review. One that is still drafting takes them when it next stops."""
    newest = newest_upload(review)
    if newest <= review.uploads_until or not _takes_additions(review):
        return
    if approval := _lock_open_approval(review):
        taken = review.uploads_until
        if read is None or read.after < taken:
            read = Shortlisted(taken, taken, [])
        earlier, later = uploaded_findings(review, taken, read.after), uploaded_findings(review, read.until, newest)
        _check_and_add(review, approval, [*earlier, *read.findings, *later], brief_for(review, with_uploads=False))
        review.change(uploads_until=newest)
    elif _is_past_its_last_round(review):
        _follow_up(review, "findings uploaded")


def join_ci(review: Review) -> None:
    """Adds failing CI to a locked review. While a question waits, the finding is left for the round after it."""
    approval = _lock_open_approval(review)
    if approval is None:
        return
    _update_context(approval, ci=review.ci)
    findings = failing_checks([Check(**check) for check in review.checks or ()])
    proposed = Proposal.objects.filter(approval__thread=str(review.pk), source=CI_SOURCE)
    if findings and _takes_additions(review) and not proposed.exists():
        brief = replace(brief_for(review, with_uploads=False), max_findings=sys.maxsize)
        _check_and_add(review, approval, findings, brief)


def restore_finding(*, actor: User, review_id: UUID | str, held_id: int) -> Review:
    """Proposes a held-back finding after all, and returns the review in which it now waits."""
    with owned_review(actor, review_id, "bring back a finding") as review:
        held = review.held_back.filter(pk=held_id).select_related("content").first()
        if held is None or held.content.erased:
            raise NotFound("There is no such held-back finding.")
        if held.restored_to_id:
            raise Conflict("That finding has been brought back already.", code="already_restored")
        if not review.is_at_head:
            raise Conflict("The pull request has moved on since this review.", code="stale")
        newest = all_reviews().filter(pull=review.pull, head_sha=review.head_sha).latest("created_at")
        if _takes_additions(newest) and (approval := _lock_open_approval(newest)):
            credit_model(newest, [held])
            _update_context(approval, model=newest.model, prompt_version=newest.prompt_version)
            _add(newest, approval, from_json(held.content))
        elif not newest.is_under_way or _is_past_its_last_round(newest):
            newest = _follow_up(newest, "finding brought back")
        elif not (newest.is_follow_up and newest.checks is None):
            raise Conflict("The review is still being drafted. Bring it back once that is done.", code="drafting")
        held.restored_to = newest
        held.save(update_fields=["restored_to"])
    return newest


def credit_model(review: Review, restored: Iterable[HeldFinding]) -> None:
    """Names the model on a review that called none, but proposes what one drafted in an earlier review."""
    for held in restored:
        if not review.model and any(finding.source == MODEL_SOURCE for finding in from_json(held.content)):
            review.change(
                model=held.review.model,
                model_profile=held.review.model_profile,
                prompt_version=held.review.prompt_version,
            )


def _update_context(approval: Approval, **facts: str) -> None:
    approval.context |= facts
    approval.save(update_fields=["context"])


def _is_followable(review: Review) -> bool:
    """A failure, an expiry or a withdrawal must not keep a linter's findings from the lead."""
    return review.status not in (Status.QUEUED, Status.DRAFTING, Status.STALE) and review.checks is not None


def _takes_additions(review: Review) -> bool:
    if review.status == Status.WAITING and review.approval and review.approval.is_question:
        return False
    return _is_followable(review) and review.is_at_head


def _is_past_its_last_round(review: Review) -> bool:
    return is_ready_to_post(review) if review.status == Status.WAITING else _is_followable(review)


def _lock_open_approval(review: Review) -> Approval | None:
    return lock_open(Approval.objects.filter(thread=str(review.pk)).exclude(kind=Kind.REPLY)).first()


def _check_and_add(review: Review, approval: Approval, findings: Sequence[Finding], brief: Brief) -> None:
    checked = check_findings(findings, brief)
    _add(review, approval, checked.proposed)
    hold_back(review, checked.held_back)


def _add(review: Review, approval: Approval, findings: Sequence[Finding]) -> None:
    if findings:
        add_proposals(approval, [comment_draft(review, finding) for finding in findings], paths=review.changed_paths)
        mark_due_if_gated(review.pull)


def _follow_up(review: Review, cause: str) -> Review:
    pull = review.pull
    return lifecycle.start(
        pull,
        review.as_reviewed,
        cause=cause,
        is_follow_up=True,
        is_for_author=pull.is_draft and author_has_reviews(pull.reviews.all()),
        uploads_after=review.uploads_until,
    )
