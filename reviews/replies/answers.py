"""Our answer in a thread: it is drafted, put before whoever signed the comment, and posted once it is signed."""

import logging
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from uuid import UUID

from django.db.models import Q, QuerySet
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
from reviews.jobs.kinds import Kind
from reviews.jobs.models import Job
from reviews.jobs.queue import schedule
from reviews.llms.spending import Purpose
from reviews.pulls.access import all_reviews, locked_for_step
from reviews.pulls.drafts import text_schema
from reviews.pulls.models import Review, files_called
from reviews.pulls.outgoing import is_as_signed, signed_by
from reviews.pulls.posting import Post
from reviews.pulls.rounds import PORTAL_SOURCE
from reviews.repositories.models import Repository
from reviews.reviewing.pausing import unsaved_approval
from reviews.reviewing.running import reading_run
from reviews.teams.access import role_in
from reviews.teams.models import User
from reviews.text import reveal, shorten
from reviews.threads.findings import all_findings, schedule_discussion
from reviews.threads.models import Answer, PostedFinding
from reviews.threads.tracking import as_finding
from reviews.threads.transcripts import state_of, transcript_of

logger = logging.getLogger(__name__)

MODEL_DRAFTS_A_DAY = 10  # For one pull request. Past that, the lead writes the answer.
ASSIGNED_SECONDS = 4 * 3600
Status = Answer.Status
MAX_QUOTED_CHARS = 600


def draft_answer(job: Job) -> None:
    this = Answer.objects.filter(pk=job.subject, status=Status.DRAFTING)
    if (answer := this.first()) is None:
        return
    finding = all_findings().get(pk=answer.finding_id)
    text, model, note = _ask_model(answer, finding)
    with locked_for_step(finding.review) as review:
        if this.exists():
            approval = _open(review, finding, answer, text, model)
            this.update(status=Status.WAITING, approval=approval, note=note)
            if approval.assignee:
                schedule(Kind.ANSWER_NEGLECTED, approval.pk, after=ASSIGNED_SECONDS)


def _ask_model(answer: Answer, finding: PostedFinding) -> tuple[str, str, str]:
    """The draft and the model that wrote it, or else the reason why there is none."""
    from agent.advice import draft_reply  # The scheduler imports this module, and must not pay for LangChain.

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
    approval.on_settled = Kind.ANSWER_SETTLED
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


@log.atomic()
def open_neglected_answer(job: Job) -> None:
    """Lets any owner answer a thread that its signer has left for `ASSIGNED_SECONDS`."""
    for approval in lock_pending(Approval.objects.filter(pk=job.subject, assignee__isnull=False)):
        _open_to_all(approval, "The person who signed the comment has not answered.")


def settled_answers() -> QuerySet[Answer]:
    """The answers that people are done with, and that are still to be posted or closed."""
    return Answer.objects.filter(status=Status.WAITING, approval__settled_at__isnull=False)


def pass_on_settled_answer(job: Job) -> None:
    """The decision cannot mark the discussion itself: a reader of replies locks the two in the other order."""
    for answer in settled_answers().filter(approval=UUID(job.subject)).select_related("finding__pull__repository"):
        schedule_discussion(answer.finding.pull, Kind.DISCUSSION, hastens=True)


def settle_answer(answer: Answer, host: CodeHost, thread: Thread | None) -> None:
    """Posts or closes an answer whose approval has settled. The caller holds the posting lock."""
    state, approval = state_of(answer), answer.approval
    if state and approval and approval.status == Approval.Status.DECIDED and state.final:
        AnswerPost(answer, approval, state, host, thread).post_once()
    else:
        Answer.objects.filter(pk=answer.pk).update(status=Status.UNANSWERED)


class AnswerPost(Post[Message]):
    def __init__(
        self, answer: Answer, approval: Approval, state: ProposalState, host: CodeHost, thread: Thread | None
    ) -> None:
        super().__init__(answer.finding.review)
        self._answer, self._approval, self._state, self._host, self._thread = answer, approval, state, host, thread
        self._unposted = Answer.objects.filter(pk=answer.pk, status=Status.WAITING)
        self._pull, self._opening = self.review.as_reviewed, ""

    def find(self) -> Message | None:
        return self._host.find_reply(self._pull, self._answer.marker)

    def prepare(self) -> bool:
        answer, approval, state, repository = self._answer, self._approval, self._state, self.review.repository
        if digest_of(approval.subject, [state.proposal]) != approval.digest or not is_as_signed(state.final):
            _fail(answer, "The signed text has been erased or altered, so nothing was posted.")
        elif answer.is_outdated:
            _fail(answer, Answer.OUTDATED, Status.UNANSWERED)
        elif self._thread is None:
            _fail(answer, "The thread is no longer on the host.")
        else:
            if not repository.capabilities.native_replies:
                self._pull, self._thread = where_it_is_now(answer.finding, self._host, self._thread)
                if not (repository.frame == Repository.Frame.OFF and self._pull == self.review.as_reviewed):
                    self._opening = opening_of(answer, state, self._thread)
            return True
        return False

    def claim(self, locked: Review) -> bool:
        self._answer.opening = store_text(self._opening) if self._opening else None
        return bool(self._unposted.update(post_attempted=True, opening=self._answer.opening))

    def send(self) -> Message:
        assert self._thread and self._state.final
        return self._host.reply(
            self._pull, self._thread, self._answer.as_posted(self._state.final.body), self._answer.marker
        )

    def refused(self, refusal: HostRefused) -> None:
        _fail(self._answer, str(refusal))

    def record(self, locked: Review, receipt: Message, *, found_on_host: bool) -> bool:
        where = {"posted_id": receipt.id, "posted_url": receipt.url, "posted_at": timezone.now()}
        if not self._unposted.update(status=Status.POSTED, note="", **where):
            return False
        log.record(
            Event.ANSWER_POSTED,
            about=self._approval.about,
            host_comment=receipt.id,
            url=receipt.url,
            marker=self._answer.marker,
            digest=self._approval.digest,
            opening=self._answer.opening,
            decisions=[each.pk for each in self._state.closed_by],
            found_on_host=found_on_host,
        )
        return True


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
