"""Gathers what the agent is told, with what the model read and drafted before."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import islice
from uuid import UUID

from agent.analysers.lines import SECRETS
from agent.contract import EVERY_PATH, MODEL_SOURCE, NO_ROOM, Brief, Check, Earlier, Finding, Issue, LastRead, NoMirror
from agent.diff.model import FileDiff
from agent.diff.parse import FRAGMENTED, parse_encoded_diff
from agent.files.ignore import is_excluded
from agent.findings.shortlist import MAX_SHORTLISTED, shortlist
from reviews.approvals.models import Kind, Proposal
from reviews.audit.erased import erased_secrets
from reviews.database import release_connection
from reviews.hosts.connect import dialect
from reviews.hosts.protocol import HostDiff, HostRefused
from reviews.pulls.access import locked_for_step
from reviews.pulls.diffs import store_files
from reviews.pulls.drafts import finding_of, from_json, held_findings
from reviews.pulls.history import COMPLETE
from reviews.pulls.issues import fetch_closed
from reviews.pulls.models import DiffFile, Review, Upload, files_called, files_of
from reviews.pulls.pull_requests import ask_host
from reviews.pulls.rounds import Round, rounds_of
from reviews.pulls.source import HostWorkspace
from reviews.repositories.lessons import lessons_for
from reviews.repositories.mirrors import diff_between
from reviews.repositories.patches import recoded
from reviews.repositories.settings import Settings
from reviews.text import clean
from reviews.threads.tracking import findings_of, for_the_model

Status = Review.Status
MAX_SKIPPED_BEFORE = 200
Rounds = Mapping[str, Sequence[Round]]  # By the review's id.


def stored_settings(review: Review) -> Settings:
    return Settings.stored(review.repository, review.as_reviewed.ref.base_ref, review.base_sha)


def read_settings(review: Review, workspace: HostWorkspace) -> Settings:
    return Settings.read(review.repository, review.as_reviewed.ref.base_ref, workspace)


def newest_upload(review: Review) -> int:
    uploads = Upload.objects.filter(repository=review.pull.repository_id, commit=review.head_sha)
    return max(uploads.values_list("pk", flat=True), default=0)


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
    muted = stored_settings(review).muted
    return shortlist(findings, changed, lambda path: files_called(review.pk, [path])[-1].parsed(), muted)


def store_diff(review: Review, workspace: HostWorkspace, settings: Settings) -> tuple[Review, list[FileDiff]]:
    """Fetches the diff once, with CI and the issues as they stand. Every later step and page works from this copy."""
    host = review.repository.host()
    release_connection()
    diff = _landed_diff(review) if review.is_after_the_fact else host.fetch_diff(review.as_reviewed)
    encoded, diff = clean(diff.text).encode(), replace(diff, text="")  # Or the text would be in memory twice.
    parsed = parse_encoded_diff(encoded)
    del encoded
    checks = host.fetch_checks(review.as_reviewed)
    issues = list(fetch_closed(review.pull, host)) if review.model else []
    files = list(recoded(parsed, workspace.read_as_compared))
    gaps = {file.path: diff.gaps[file.path] for file in files if file.path in diff.gaps and not file.hunks}
    # Each might fit if it were parsed alone.
    gaps |= {file.path: FRAGMENTED for file in files if file.unreadable == FRAGMENTED}
    owners = settings.code_owners.of(path for file in files for path in (file.path, file.old_path) if path)
    with locked_for_step(review) as review:
        if review.is_under_way and review.checks is None:
            erased = erased_secrets()
            files = store_files(review, files, gaps, erased)
            checked = erased.removed_from_all([asdict(check) for check in checks])
            review.change(
                checks=checked,
                issues=erased.removed_from_all([asdict(issue) for issue in issues]),
                unlisted_files=diff.unlisted,
                uploads_until=newest_upload(review),
                code_owners=owners,
            )
    return review, files


def _landed_diff(review: Review) -> HostDiff:
    """It comes from git, since a host has no diff of a push, and that of a merged pull request can still change."""
    repository, pull = review.repository, review.pull
    if pull.number:  # A comment on a line needs these.
        review.change(host_extra=dict(ask_host(repository, pull.ref)[0].extra))
    try:
        return HostDiff(diff_between(repository, pull.merge_base, review.head_sha))
    except NoMirror as error:
        raise HostRefused(str(error)) from error


def brief_for(review: Review, settings: Settings | None = None, *, with_uploads: bool = True) -> Brief:
    repository, pull = review.repository, review.pull
    history = {str(each.pk): each for each in Review.objects.filter(pull=pull.pk)}
    rounds = rounds_of(*history.values())
    decided = [history[each.approval.thread] for each in rounds if each.is_decided and not each.is_question]
    last = next((each for each in reversed(decided) if each.head_sha != review.head_sha and not each.model_gap), None)
    posted = list(findings_of(pull.pk)) if len(history) > 1 else []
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
        lessons=list(lessons_for(repository.pk, repository.team_id).values_list("text", flat=True)),
        earlier=[found for each in rounds for found in _earlier(each, history[each.approval.thread], review, fixed)],
        open_findings=for_the_model(posted),
        last_read=reading,
        last_decided=None if reading and reading.files else _to_compare_with(last),
        uploaded=uploaded_findings(review, review.uploads_after, review.uploads_until) if with_uploads else [],
        restored=[finding for held in restored for finding in from_json(held.content)],
        follow_up=review.is_follow_up,
        has_new_commits=review.is_carried,
        issues=[Issue(**issue) for issue in review.issues if not issue["gap"]],
        may_ask=not review.is_for_author,
    )
    brief = (settings or stored_settings(review)).applied_to(brief)
    brief = replace(brief, deep=EVERY_PATH) if review.is_deep_by_request else brief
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


def last_read(review: Review, reviews: Sequence[Review], rounds: Rounds) -> LastRead | None:
    """`reviews` are all of the pull request's. One that was cut short while drafting is passed over."""
    earlier = sorted((each for each in reviews if each.created_at < review.created_at), key=lambda r: r.created_at)
    last = next((each for each in reversed(earlier) if _has_read(each, rounds)), None)
    if last is None:
        return None
    builds_on_it = last.model_gap or review.is_deep_by_request
    if _is_asked_again(review, earlier) and last.is_of(review.head_sha, review.base_ref) and not builds_on_it:
        return None  # The lead wants another opinion of the same commit.
    since = earlier[earlier.index(last) + 1 :]
    drafting = [last, *(each for each in since if each.is_follow_up)]
    proposals = [proposal for each in drafting for proposal in _undecided(each, rounds.get(str(each.pk), ()))]
    drafts = [finding_of(each) for each in proposals if not each.draft.erased]
    is_whole = len(drafts) < len(proposals) or any(_is_asked_again(each, earlier) for each in (*since, review))
    return LastRead(
        commit=last.head_sha,
        model=last.model,
        prompt_version=last.prompt_version,
        files=[] if is_whole or last.diff_purged else _files_read(last),
        drafts=[*drafts, *_crowded_out(last)],
        deep_scope=last.deep_scope,
    )


def _has_read(review: Review, rounds: Rounds) -> bool:
    """Whether the model's drafts are on record. They are not while it has only asked questions."""
    has_drafted = any(not each.is_question for each in rounds.get(str(review.pk), ()))
    return bool(review.model) and not review.is_follow_up and (has_drafted or review.status in COMPLETE)


def _is_asked_again(review: Review, others: Sequence[Review]) -> bool:
    """Whether a person asked for it although its commit had had a review.

    An author's review counts as neither, or asking again would be a way to shed its drafts before a lead saw them.
    """
    before = (each for each in others if each.created_at < review.created_at and not each.is_for_author)
    is_asked = not (review.is_automatic or review.is_follow_up or review.is_for_author)
    return is_asked and any(each.is_of(review.head_sha, review.base_ref) for each in before)


def _files_read(review: Review) -> list[FileDiff]:
    """A very large file is left out, and so counts as new."""
    files = files_of(review.pk, large_ones=False)
    return [file.parsed() for file in files if file.reviewed and MODEL_SOURCE in file.checked_by.split(", ")]


def _undecided(review: Review, rounds: Sequence[Round]) -> Iterator[Proposal]:
    """The model's drafts that are open, signed but never posted, or sent back and not yet written again."""
    if review.status in COMPLETE or (review.status == Review.Status.FAILED and review.post_attempted):
        return
    drafted = [each for each in rounds if not each.is_question]
    for round_ in drafted:
        for each in round_.states:
            is_unsettled = each.is_open or each.is_signed or (each.sent_back and round_ is drafted[-1])
            if is_unsettled and each.original.kind == Kind.COMMENT and each.original.source == MODEL_SOURCE:
                yield each.original


def _crowded_out(review: Review) -> list[Finding]:
    """What the model found and the review had no room for. It would not be found again in code that is not read."""
    held = held_findings(review)
    return [finding for row, finding in held if finding.source == MODEL_SOURCE and row.reason.startswith(NO_ROOM)]
