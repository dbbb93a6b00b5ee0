"""Posts a signed answer in its thread, once. It takes the same steps as a review's post."""

from django.utils import timezone

from reviews.approvals.models import Approval
from reviews.approvals.state import digest_of
from reviews.audit import log
from reviews.audit.events import Event
from reviews.audit.texts import store_text
from reviews.database import release_connection
from reviews.hosts.protocol import CodeHost, HostRefused, Message, Pull, Thread
from reviews.pulls.locking import locked_for_step
from reviews.pulls.models import Repository
from reviews.pulls.posting import attempts
from reviews.pulls.posting.outgoing import is_as_signed
from reviews.pulls.threads.models import Answer
from reviews.pulls.threads.openings import opening_of, where_it_is_now
from reviews.pulls.threads.transcripts import state_of

Status = Answer.Status


def settle_answer(answer: Answer, host: CodeHost, thread: Thread | None) -> None:
    """Posts or closes an answer whose approval has settled. The caller holds the posting lock."""
    state, approval, review = state_of(answer), answer.approval, answer.finding.review
    if not (state and approval and approval.status == Approval.Status.DECIDED and state.final):
        Answer.objects.filter(pk=answer.pk).update(status=Status.UNANSWERED, due_at=None)
        return
    attempts.require_quiet_period_over(review.pull)
    release_connection()
    if found := host.find_reply(review.as_reviewed, answer.marker):
        _record(answer, found, found_on_host=True)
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
            attempts.begin_attempt(fresh.pull, review.pull)
    return bool(is_ours)


def _send(answer: Answer, host: CodeHost, pull: Pull, thread: Thread, body: str) -> None:
    review = answer.finding.review
    release_connection()
    try:
        with attempts.sending(review.pull):
            posted: Message | None = host.reply(pull, thread, body, answer.marker)
    except HostRefused as refusal:
        if not (posted := host.find_reply(pull, answer.marker)):
            _fail(answer, str(refusal))
    if posted:
        _record(answer, posted, found_on_host=False)


def _record(answer: Answer, posted: Message, *, found_on_host: bool) -> None:
    state, approval = state_of(answer), answer.approval
    assert state and approval
    with locked_for_step(answer.finding.review) as review:
        where = {"posted_id": posted.id, "posted_url": posted.url, "posted_at": timezone.now()}
        if Answer.objects.filter(pk=answer.pk, status=Status.WAITING).update(status=Status.POSTED, note="", **where):
            attempts.set_quiet_period(review.pull, None)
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
