"""Keeps our copy of each thread as it stands on the host, and starts an answer to each that has news."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from django.db.models import Prefetch

from reviews.approvals.choices import tidy
from reviews.approvals.models import Approval
from reviews.approvals.settling import close_pending
from reviews.audit import log
from reviews.audit.erased import erased_secrets
from reviews.audit.events import Event
from reviews.audit.texts import store_text
from reviews.hosts.protocol import Message, Thread
from reviews.hosts.threads import threads_of
from reviews.jobs.kinds import Kind
from reviews.jobs.queue import schedule
from reviews.pulls.access import lock_pull
from reviews.pulls.models import PullRequest
from reviews.pulls.outgoing import signed_review
from reviews.pulls.rounds import rounds_of, signed_comments
from reviews.text import shorten
from reviews.threads.findings import all_findings, set_state
from reviews.threads.models import Answer, PostedFinding, ThreadMessage

State = PostedFinding.State
MAX_REPLY_CHARS = 16_000
# For one thread. Counted apart, so that strangers cannot crowd out the author.
MAX_REPLIES_BY_AUTHOR = 100
MAX_REPLIES_BY_OTHERS = 30
MAX_EDITS = 20  # Each withdraws an answer, so a reply that is edited more often counts as deleted.


@log.atomic()
def store_threads(pull: PullRequest, threads: Sequence[Thread]) -> None:
    """The threads that are not given stay as they are."""
    lock_pull(pull.repository_id, pull.pk)
    messages = Prefetch("messages", ThreadMessage.objects.select_related("text"))
    findings = list(all_findings().filter(pull=pull).prefetch_related(messages))
    _match(findings, threads)
    by_id, erased = {thread.id: thread for thread in threads}, erased_secrets()

    def words_of(reply: Message) -> str:
        return shorten(erased.removed_from(tidy(reply.body)).strip(), MAX_REPLY_CHARS)

    for finding in findings:
        if thread := by_id.get(finding.thread_id):
            finding.review.pull = finding.pull
            _store_replies(finding, thread.replies, words_of)
    start_owed_answers(pull)


def _match(findings: Sequence[PostedFinding], threads: Sequence[Thread]) -> None:
    """Gives each finding that lacks it the id of the thread that its comment began."""
    unmatched = {each.proposal_id: each for each in findings if each.proposal.anchor and not each.thread_id}
    taken = {each.thread_id for each in findings}
    markers = {thread.marker for thread in threads if thread.id not in taken}
    for review in {each.review for each in unmatched.values() if each.review.marker in markers}:
        rounds = rounds_of(review)
        inline = [each.proposal.pk for each in signed_comments(rounds) if each.proposal.anchor]
        for proposal_id, thread in zip(inline, threads_of(signed_review(review, rounds), threads), strict=True):
            if thread and thread.id not in taken and (finding := unmatched.get(proposal_id)):
                finding.thread_id, finding.thread_url = thread.id, thread.url
    PostedFinding.objects.bulk_update(
        [each for each in unmatched.values() if each.thread_id], ["thread_id", "thread_url"]
    )


def _store_replies(finding: PostedFinding, replies: Sequence[Message], words_of: Callable[[Message], str]) -> None:
    stored, words = list(finding.messages.all()), {each.id: words_of(each) for each in replies}
    if changed := [each for each in stored if _bring_up_to_date(finding, each, words.get(each.host_id))]:
        _outdate_answer(finding, changed[0].created_at)
    new = _new_replies(finding, replies, stored)
    for each in new:
        text = store_text(words[each.id])
        message = finding.messages.create(host_id=each.id, author=each.author[:300], text=text, url=each.url)
        _log(Event.REPLY_RECEIVED, finding, message, text=text)
    has_replies = bool(new) or not all(each.is_deleted for each in stored)
    if (new or changed) and finding.is_unsettled:
        finding.was_disputed = has_replies
        finding.save(update_fields=["was_disputed"])
        if finding.state == State.OPEN and has_replies:
            set_state(finding, State.DISPUTED, cause="a reply")
        elif finding.state == State.DISPUTED and not has_replies:
            set_state(finding, State.OPEN, cause="its replies were deleted")


def _new_replies(finding: PostedFinding, replies: Sequence[Message], stored: Sequence[ThreadMessage]) -> list[Message]:
    by_people = [each for each in replies if not (each.is_ours or each.is_bot)]
    author = finding.pull.author.casefold()
    kept = {each.id for each in [one for one in by_people if one.author.casefold() == author][:MAX_REPLIES_BY_AUTHOR]}
    kept |= {each.id for each in [one for one in by_people if one.author.casefold() != author][:MAX_REPLIES_BY_OTHERS]}
    kept -= {each.host_id for each in stored}
    # Deleting replies on the host makes room under the limits above, so what is stored has a limit too.
    room = max(2 * (MAX_REPLIES_BY_AUTHOR + MAX_REPLIES_BY_OTHERS) - len(stored), 0)
    return [each for each in by_people if each.id in kept][:room]


def _bring_up_to_date(finding: PostedFinding, message: ThreadMessage, words: str | None) -> bool:
    """Takes the host's present words, or None if it no longer has the reply, and tells whether that is news."""
    is_edited = words is not None and words != message.text.body and not message.text.erased
    is_deleted = words is None or (is_edited and message.edits >= MAX_EDITS)
    if is_deleted == message.is_deleted and (is_deleted or not is_edited):
        return False
    message.is_deleted = is_deleted
    if is_deleted:
        _log(Event.REPLY_DELETED, finding, message)
    elif words is not None and is_edited:
        message.text, message.edits = store_text(words), message.edits + 1
        _log(Event.REPLY_EDITED, finding, message, text=message.text)
    else:  # It is back, as when a listing's pages shifted while they were read.
        _log(Event.REPLY_RECEIVED, finding, message, text=message.text)
    message.save(update_fields=["text", "edits", "is_deleted"])
    return True


def _log(event: Event, finding: PostedFinding, message: ThreadMessage, **facts: Any) -> None:
    log.record(event, about=finding.review.about, proposal=finding.proposal_id, author=message.author, **facts)


def _outdate_answer(finding: PostedFinding, written_at: datetime) -> None:
    """Stops the answer that was made for a reply's earlier words. A signed one is closed by its poster."""
    unposted = finding.answers.filter(status__in=[*Answer.UNDER_WAY, Answer.Status.FAILED])
    unposted.exclude(approval__settled_at__lt=written_at).update(is_outdated=True)
    close_pending(Approval.objects.filter(answer__finding=finding), Approval.Status.CANCELLED, Answer.OUTDATED)
    undecided = unposted.filter(is_outdated=True).exclude(approval__status=Approval.Status.DECIDED)
    undecided.update(status=Answer.Status.UNANSWERED)


@log.atomic()
def start_owed_answers(pull: PullRequest) -> None:
    """Starts an answer wherever someone has written since people last dealt with the thread, and none is under way."""
    lock_pull(pull.repository_id, pull.pk)
    standing = ThreadMessage.objects.filter(finding__pull=pull, is_deleted=False)
    owed = dict(standing.values_list("finding", "created_at"))  # The newest reply comes last.
    for answer in Answer.objects.filter(finding__in=list(owed)).select_related("approval"):
        dealt_with_at = (answer.approval and answer.approval.settled_at) or answer.created_at
        is_covered = not answer.is_outdated and owed.get(answer.finding_id, dealt_with_at) <= dealt_with_at
        if answer.status in Answer.UNDER_WAY or is_covered:
            owed.pop(answer.finding_id, None)
    for finding_id in owed:
        schedule(Kind.ANSWER_DRAFT, Answer.objects.create(finding_id=finding_id).pk, owner=pull.repository.job_owner)
