"""Our answer in a thread: it is drafted, put before whoever signed the comment, and posted once it is signed."""

import logging
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from agent.contract import MODEL_SOURCE, OpenFinding, ReviewFailed
from agent.diff.model import FileDiff
from agent.diff.parse import parse_diff
from agent.findings.following import Follower
from agent.findings.markdown import code_block, code_span
from agent.redaction import redact
from reviews.approvals import rights
from reviews.approvals.models import REPLY_TOOL, Approval, Decision, DecisionType
from reviews.approvals.opening import Draft, open_approval
from reviews.approvals.settling import lock_pending
from reviews.approvals.state import ProposalState, digest_of
from reviews.audit import log
from reviews.audit.erased import erased_secrets
from reviews.audit.events import Event
from reviews.audit.texts import store_text
from reviews.database import release_connection
from reviews.hosts.protocol import CodeHost, HostError, HostRefused, Message, Pull, Thread
from reviews.jobs import locks
from reviews.llms.spending import Purpose
from reviews.pulls import posting
from reviews.pulls.access import all_reviews, locked_for_step
from reviews.pulls.drafts import text_schema
from reviews.pulls.models import Review, files_called
from reviews.pulls.outgoing import is_as_signed, signed_by
from reviews.pulls.rounds import PORTAL_SOURCE
from reviews.repositories.models import Repository
from reviews.reviewing.pausing import unsaved_approval
from reviews.reviewing.running import reading_run
from reviews.teams.access import role_in
from reviews.teams.models import User
from reviews.text import reveal, shorten
from reviews.threads.due import ANSWER_SETTLED_TASK
from reviews.threads.findings import all_findings
from reviews.threads.models import Answer, PostedFinding
from reviews.threads.tracking import as_finding
from reviews.threads.transcripts import state_of, transcript_of

logger = logging.getLogger(__name__)

MODEL_DRAFTS_A_DAY = 10  # For one pull request. Past that, the lead writes the answer.
ASSIGNED_FOR = timedelta(hours=4)
Status = Answer.Status
MAX_QUOTED_CHARS = 600


def draft_answer(answer_id: str) -> None:
    with locks.thread_lock(answer_id) as connection:
        answer = Answer.objects.filter(pk=answer_id, status=Answer.Status.DRAFTING).first() if connection else None
        if answer is None:
            return
        finding = all_findings().get(pk=answer.finding_id)
        text, model, note = _ask_model(answer, finding)
        with locked_for_step(finding.review) as review:
            this = Answer.objects.filter(pk=answer_id, status=Answer.Status.DRAFTING)
            if this.exists():
                approval = _open(review, finding, answer, text, model)
                this.update(
                    status=Answer.Status.WAITING, approval=approval, note=note, due_at=timezone.now() + ASSIGNED_FOR
                )


def _ask_model(answer: Answer, finding: PostedFinding) -> tuple[str, str, str]:
    """The draft and the model that wrote it, or else the reason why there is none."""
    from agent.advice import draft_reply  # Web processes import this module, and must not pay for LangChain.

    review = all_reviews().get(pk=finding.followed_to_id)
    run = reading_run(review, Purpose.ANSWER)
    if run.model is None:
        return "", "", ""
    today = Answer.objects.filter(finding__pull=finding.pull_id, created_at__gt=timezone.now() - timedelta(days=1))
    if today.filter(asked_model=True).count() >= MODEL_DRAFTS_A_DAY:
        return "", "", f"The model drafts at most {MODEL_DRAFTS_A_DAY} answers a day on one pull request."
    # Noted first, so that a draft that kills its worker is not tried for ever.
    if not Answer.objects.filter(pk=answer.pk, asked_model=False).update(asked_model=True):
        return "", "", "The model's draft was interrupted."
    try:
        advice = draft_reply(run, OpenFinding(finding.pk, as_finding(finding), transcript_of(finding)))
    except (ReviewFailed, HostError) as error:
        logger.warning("No answer was drafted on %s: %s", finding.pull, error)
        return "", "", f"There is no draft. {error}"
    return advice.text, advice.model, ""


def _open(review: Review, finding: PostedFinding, answer: Answer, text: str, model: str) -> Approval:
    approval = unsaved_approval(review, f"answer-{answer.pk}")
    approval.on_settled = ANSWER_SETTLED_TASK
    approval.context |= {"model": model, "prompt_version": ""}
    approval.assignee = _signer(finding, approval)
    place = {"path": finding.path or None, "line": finding.line, "severity": finding.severity}
    draft = Draft(
        tool=REPLY_TOOL,
        source=PORTAL_SOURCE,
        args={"body": text, **place, "finding": finding.pk},
        text_arg="body",
        allowed_decisions=[DecisionType.EDIT, DecisionType.REJECT],
        schema=text_schema(review),
        may_be_automatic=False,
    )
    if text:
        draft = replace(draft, source=MODEL_SOURCE, allowed_decisions=[DecisionType.APPROVE, *draft.allowed_decisions])
    open_approval(approval, [draft], paths=list(review.files.values_list("path", flat=True)))
    proposal = approval.proposals.get()
    if approval.assignee and (proposal.signers_needed > 1 or proposal.needs_senior):
        _open_to_all(approval, "The team's rules ask for a senior or a second person.")
    return approval


def _signer(finding: PostedFinding, approval: Approval) -> User | None:
    """The first person who signed the comment and may still decide."""
    proposal = finding.proposal
    on_it = Q(proposal=proposal) | Q(proposal=proposal.supersedes_id)
    signatures = Decision.objects.filter(on_it, final=finding.text_id).select_related("user").order_by("created_at")
    signers = (each.user for each in signatures if each.user)
    return next(
        (user for user in signers if not rights.why_barred(user, role_in(user, approval.team_id), approval)), None
    )


def _open_to_all(approval: Approval, cause: str) -> None:
    before, approval.assignee, approval.is_stuck = approval.assignee, None, False
    approval.save(update_fields=["assignee", "is_stuck"])
    log.record(Event.APPROVAL_REASSIGNED, about=approval.about, before=str(before), after=None, cause=cause)
    Answer.objects.filter(approval=approval).update(due_at=None)


@log.atomic()
def open_neglected_answers() -> None:
    """Lets any owner answer a thread that its signer has left for `ASSIGNED_FOR`."""
    waited = Answer.objects.filter(status=Answer.Status.WAITING, due_at__lte=timezone.now())
    assigned = Approval.objects.filter(pk__in=waited.values("approval"), assignee__isnull=False)
    for approval in lock_pending(assigned, skip_locked=True):
        _open_to_all(approval, "The person who signed the comment has not answered.")


def settle_answer(answer: Answer, host: CodeHost, thread: Thread | None) -> None:
    """Posts or closes an answer whose approval has settled. The caller holds the posting lock."""
    state, approval, review = state_of(answer), answer.approval, answer.finding.review
    if not (state and approval and approval.status == Approval.Status.DECIDED and state.final):
        Answer.objects.filter(pk=answer.pk).update(status=Status.UNANSWERED, due_at=None)
        return
    posting.require_quiet_period_over(review.pull)
    release_connection()
    if found := host.find_reply(review.as_reviewed, answer.marker):
        _record_post(answer, found, found_on_host=True)
    elif digest_of(approval.subject, [state.proposal]) != approval.digest or not is_as_signed(state.final):
        _fail(answer, "The signed text has been erased or altered, so nothing was posted.")
    elif answer.is_outdated:
        _fail(answer, Answer.OUTDATED, Status.UNANSWERED)
    elif thread is None:
        _fail(answer, "The thread is no longer on the host.")
    else:
        pull, opening = review.as_reviewed, ""
        if not review.repository.capabilities.native_replies:
            pull, thread = where_it_is_now(answer.finding, host, thread)
            if not (review.repository.frame == Repository.Frame.OFF and pull == review.as_reviewed):
                opening = opening_of(answer, state, thread)
        if _claim(answer, opening):
            _send(answer, host, pull, thread, answer.as_posted(state.final.body))


def _claim(answer: Answer, opening: str) -> bool:
    """Commits that an attempt has begun, unless a worker that holds the lock in our place has begun one."""
    review, this = answer.finding.review, Answer.objects.filter(pk=answer.pk, status=Status.WAITING)
    with locked_for_step(review) as fresh:
        answer.opening = store_text(opening) if opening else None
        if is_ours := this.update(post_attempted=True, opening=answer.opening):
            posting.begin_attempt(fresh.pull, review.pull)
    return bool(is_ours)


def _send(answer: Answer, host: CodeHost, pull: Pull, thread: Thread, body: str) -> None:
    review = answer.finding.review
    release_connection()
    try:
        with posting.sending(review.pull):
            posted: Message | None = host.reply(pull, thread, body, answer.marker)
    except HostRefused as refusal:
        if not (posted := host.find_reply(pull, answer.marker)):
            _fail(answer, str(refusal))
    if posted:
        _record_post(answer, posted, found_on_host=False)


def _record_post(answer: Answer, posted: Message, *, found_on_host: bool) -> None:
    state, approval = state_of(answer), answer.approval
    assert state and approval
    with locked_for_step(answer.finding.review) as review:
        where = {"posted_id": posted.id, "posted_url": posted.url, "posted_at": timezone.now()}
        if Answer.objects.filter(pk=answer.pk, status=Status.WAITING).update(status=Status.POSTED, note="", **where):
            posting.set_quiet_period(review.pull, None)
            log.record(
                Event.ANSWER_POSTED,
                about=approval.about,
                host_comment=posted.id,
                url=posted.url,
                marker=answer.marker,
                digest=approval.digest,
                opening=answer.opening,
                decisions=[each.pk for each in state.closed_by],
                found_on_host=found_on_host,
            )


@log.atomic()
def _fail(answer: Answer, cause: str, status: str = Status.FAILED) -> None:
    assert answer.approval
    if Answer.objects.filter(pk=answer.pk, status=Status.WAITING).update(status=status, note=cause):
        log.record(Event.ANSWER_FAILED, outcome="failed", about=answer.approval.about, cause=store_text(cause))


def where_it_is_now(finding: PostedFinding, host: CodeHost, thread: Thread) -> tuple[Pull, Thread]:
    """The pull request at its present head, and the thread on its code's present line, or on none if that is gone."""
    then = finding.review.as_reviewed
    release_connection()
    now = host.fetch_pull(then.ref)
    if finding.review.is_of(now.head_sha, now.ref.base_ref):
        return then, thread
    path, line, has_changed = finding.path, finding.line, finding.has_changed
    if not finding.followed_to.is_of(now.head_sha, now.ref.base_ref):  # No review has read this commit.
        files: list[FileDiff] = []
        with suppress(HostRefused):
            files += parse_diff(host.fetch_diff(now).text)
        place = Follower(files).place_of(as_finding(finding))
        path, line, has_changed = place.path, place.line, place.has_changed
    return now, replace(thread, comment=replace(thread.comment, path=path, line=None if has_changed else line))


def opening_of(answer: Answer, state: ProposalState, thread: Thread) -> str:
    """Says who signed the answer and quotes the reply, with the code if the answer is on no line."""
    finding, frame = answer.finding, answer.finding.pull.repository.frame
    parts = [f"**Countersign: an answer** in [this thread]({thread.url})."]
    if frame != Repository.Frame.OFF:
        signers = [each.decided_by for each in state.closed_by]
        parts[0] += f" {signed_by(signers, names=frame == Repository.Frame.NAMED)}"
    if thread.comment.line is None and (anchor := finding.proposal.anchor):
        place = f"{code_span(anchor.path)}, {anchor.lines_label}, as it was at {finding.review.head_sha[:8]}"
        files = [each.parsed() for each in files_called(finding.review_id, [anchor.path])]
        code = [line.text for file in files for line in file.span(anchor.side, anchor.first, anchor.line)]
        parts += [f"It is about {place}:", _quoted("\n".join(code))] if code else [f"It is about {place}."]
    answered = finding.messages.filter(is_deleted=False, created_at__lte=state.closed_by[-1].created_at)
    if question := answered.select_related("text").last():
        parts += [f"{code_span(question.author)} wrote:", _quoted(question.text.body)]
    return "\n\n".join(parts)


def _quoted(text: str) -> str:
    """As code, since nobody signed these words: they must mention no one, link nowhere and not pass for ours."""
    shown = shorten(reveal(redact(erased_secrets().removed_from(text))), MAX_QUOTED_CHARS)
    return code_block(shown.split("\n"), "", quick_actions=False)
