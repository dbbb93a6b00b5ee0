"""Stores what a run of the graph came back with: a pause becomes an Approval."""

import uuid
from collections import defaultdict
from collections.abc import Sequence

from django.utils import timezone

from agent.contract import Paused, Report
from agent.files.coverage import gaps_in
from reviews.approvals.models import Approval, Kind
from reviews.approvals.opening import Draft, open_approval, open_unasked
from reviews.approvals.routing import route
from reviews.audit.erased import erased_secrets
from reviews.gate.owners import approvers_named
from reviews.gate.signatures import Signatures
from reviews.gate.state import needs_a_verdict
from reviews.hosts.protocol import Verdict
from reviews.jobs.kinds import Kind as JobKind
from reviews.pulls import contributors, lapses, lifecycle
from reviews.pulls.access import locked_for_step
from reviews.pulls.drafts import comment_draft, hold_back, question_draft
from reviews.pulls.history import History
from reviews.pulls.models import Review
from reviews.pulls.rounds import PORTAL_SOURCE, SIGNING_KEY, Round, rounds_of, verdict_draft
from reviews.reviewing.additions import credit_model, join_ci, join_uploads, read_new_uploads
from reviews.threads.tracking import follow

Status = Review.Status


def store_report(review: Review, report: Report) -> None:
    alike = defaultdict(list)
    for file in report.coverage:
        alike[file.reviewed, file.reason, ", ".join(file.checked_by)].append(file.path)
    for (reviewed, reason, checked_by), paths in alike.items():
        review.files.filter(path__in=paths).update(reviewed=reviewed, reason=reason, checked_by=checked_by)
    hold_back(review, report.held_back)
    took_part = bool(report.usage.get("calls"))
    first = _followed_up_by(review)
    review.change(
        model=review.model if took_part else report.earlier_model,
        model_profile=review.model_profile if took_part else _earlier_profile(review, report.earlier_model),
        prompt_version=report.prompt_version if took_part or report.read_since else "",
        read_since=report.read_since,
        files_reread=report.files_reread,
        deep_scope=report.deep_scope,
        passes=dict((first if first and first.is_unread else report).passes),
        account=report.account and erased_secrets().removed_from(report.account),
        instruction_files=list(report.instruction_files) or None,
        search_gap=report.search_gap,
        history_gap=(report if review.is_carried else first or report).history_gap,
        model_gap=(first or report).model_gap,
        is_unread=(first or report).is_unread,
        is_unanalysed=first.is_unanalysed if first else _is_unanalysed(review, report),
        unchecked_files=first.unchecked_files if first else sum(bool(gaps_in(file.reason)) for file in report.coverage),
        input_tokens=report.usage.get("input_tokens", 0),
        output_tokens=report.usage.get("output_tokens", 0),
    )
    if review.is_follow_up:
        credit_model(review, review.restored.select_related("content", "review"))


def _earlier_profile(review: Review, model: str) -> str:
    """Of the reading that this review took over."""
    earlier = review.pull.reviews.filter(model=model).exclude(pk=review.pk).order_by("created_at")
    return (model and earlier.values_list("model_profile", flat=True).last()) or ""


def _followed_up_by(review: Review) -> Review | None:
    """For a follow-up, which reads nothing itself, the review that did the reading."""
    if not review.is_follow_up:
        return None
    return review.pull.reviews.filter(revision__lte=review.revision, is_follow_up=False).order_by("created_at").last()


def _is_unanalysed(review: Review, report: Report) -> bool:
    return bool(report.coverage or review.unlisted_files) and not any(file.is_analysed for file in report.coverage)


def wait_for_people(review: Review, paused: Paused) -> None:
    """Opens the approval for a pause. It commits with the review's status, so a crash before that pauses again."""
    uploads = read_new_uploads(review)
    with locked_for_step(review) as review:
        if review.status != Status.DRAFTING:
            return
        store_report(review, paused.report)
        if paused.question is not None:
            drafts = [question_draft(paused.question)]
        else:
            follow(review, paused.report, paused.findings)
            drafts = [comment_draft(review, each, can_redraft=paused.can_redraft) for each in paused.findings]
            drafts += lapses.take_up(review, paused.findings)
        has_waited = review.approval_id is not None
        open_round(review, paused.interrupt_id, drafts)
        if has_waited:  # CI may have failed meanwhile.
            join_ci(review)
        join_uploads(review, uploads)


def open_signing_round(review: Review, drafts: Sequence[Draft], approval_id: uuid.UUID | None = None) -> None:
    """Opens a round that the graph did not ask for: a sign-off, a lead's verdict, or lapsed findings."""
    approval = unsaved_approval(review, f"{SIGNING_KEY}{uuid.uuid4()}")
    approval.id = approval_id or approval.id
    _await(review, approval, drafts)


def open_round(review: Review, key: str, drafts: Sequence[Draft]) -> None:
    approval = unsaved_approval(review, key)
    if not review.is_for_author:
        owners = (_followed_up_by(review) or review).code_owners or []
        named = approvers_named(owners, approval.team_id, review.repository.api_url)
        route(approval, {user for people in named.values() for user in people})
    _await(review, approval, drafts)


def _await(review: Review, approval: Approval, drafts: Sequence[Draft]) -> None:
    if review.is_for_author:
        open_unasked(approval, drafts)
    else:
        open_approval(approval, drafts, paths=review.changed_paths)
    lifecycle.await_decision(review, approval)


def unsaved_approval(review: Review, key: str) -> Approval:
    repository, pull = review.repository, review.pull
    # A rule that asks for more people counts those who have approved already.
    roles = [each.role for each in Signatures(History(pull)).approvals] if pull.has_had_verdict else []
    return Approval(
        team=repository.team,
        thread=str(review.pk),
        key=key,
        kind=Kind.VERDICT,  # Unless it opens with proposals of another kind.
        title=pull.title,
        subject=review.head_sha,
        context={
            "repository": repository.name,
            "repository_id": repository.pk,
            "number": pull.number or None,
            "author": pull.author,
            "ci": review.ci,
            "model": review.model,
            "prompt_version": review.prompt_version,
            **({"without_model": True} if review.model_gap else {}),
            **({"after_the_fact": True} if review.is_after_the_fact else {}),
            **({"approved_as": roles} if roles else {}),
        },
        **contributors.approval_fields(pull),
        created_at=lifecycle.time_after(review.approval.created_at if review.approval else None),
        on_settled=JobKind.REVIEW,
        expires_at=timezone.now() + repository.expires_after,
    )


def end_unposted(review: Review, report: Report) -> None:
    with locked_for_step(review) as review:
        if not review.is_under_way:
            return
        store_report(review, report)
        owed = []
        if review.status == Status.DRAFTING:
            follow(review, report)
            owed = lapses.take_up(review)
        if owed:
            open_signing_round(review, owed)
        else:
            end_or_ask_for_verdict(review, rounds_of(review))
        join_uploads(review)


def end_or_ask_for_verdict(review: Review, rounds: Sequence[Round]) -> None:
    """Ends a locked review that has nothing to post, unless no person has seen it and the merge needs one."""
    is_seen = any(each.is_decided_by_a_person for each in rounds)
    if not is_seen and needs_asking(review):
        ask_for_verdict(review)
    elif any(state.proposal.kind == Kind.COMMENT for each in rounds for state in each.states):
        lifecycle.end(review, Status.REJECTED, "No comment was approved.", in_worker=True)
    else:
        review.change(left_findings_open=bool(review.pull.open_findings))
        note = "It was signed, with nothing to post." if is_seen else review.nothing_found_note
        lifecycle.end(review, Status.CLEAN, f"{note} {review.unchecked_note}".rstrip(), in_worker=True)


def needs_asking(review: Review) -> bool:
    """Whether a lead must give a verdict on a review that has no draft."""
    is_excused = review.is_follow_up or review.is_unread or review.is_for_author
    return review.is_after_the_fact or (not is_excused and needs_a_verdict(review))


def ask_for_verdict(review: Review) -> None:
    open_signing_round(review, [verdict_draft(Verdict.APPROVE, PORTAL_SOURCE)])


def store_last_redraft(review: Review, report: Report) -> None:
    """Stores the report of a redraft that proposed nothing. It still used tokens, and uploads may be waiting."""
    with locked_for_step(review) as review:
        store_report(review, report)
        join_uploads(review)
