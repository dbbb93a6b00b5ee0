"""One turn on a pull request's discussion: read it, post the signed answers, and resolve or reopen threads."""

import logging
from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

from django.db.models import Count, Max, Q
from django.utils import timezone

from reviews.audit import log
from reviews.database import release_connection
from reviews.hosts.protocol import Bookmark, CodeHost, HostError, HostRefused, Pull, Thread
from reviews.jobs import locks
from reviews.jobs.kinds import Kind
from reviews.jobs.models import Job
from reviews.pulls.models import PullRequest, Review
from reviews.pulls.posting import Postponed, posting_lock, require_posting_allowed
from reviews.replies.answers import settle_answer, settled_answers
from reviews.replies.commands import obey_commands
from reviews.replies.messages import start_owed_answers, store_threads
from reviews.threads.findings import LONGEST_LOOK_GAP, SHORTEST_GAP, schedule_discussion, watch_if_ended
from reviews.threads.models import Answer, Discussion, PostedFinding, ThreadMessage

logger = logging.getLogger(__name__)


LISTING_LAG = timedelta(minutes=2)  # Allows for the host's clock.
FIRST_LOOK_BACK = timedelta(hours=1)  # Older comments on a pull request that is new to us ask for nothing.
SHORTEST_LOOK_GAP = timedelta(minutes=1)


def work_on_discussion(job: Job) -> None:
    pull = PullRequest.objects.filter(pk=job.subject_id).select_related("repository__team").first()
    if pull is None:
        return
    discussion, _ = Discussion.objects.get_or_create(pull=pull)
    discussion.pull, error = pull, ""
    wants_all = job.kind == Kind.LOOK_FOR_EDITS and _is_whole_reading_due(discussion)
    unposted = settled_answers().filter(finding__pull=pull)
    try:
        error = _work_on(discussion, job.lock, wants_all=wants_all)
    except Postponed as postponed:
        job.again(max(postponed.seconds, 1))
    except HostError as failure:
        logger.warning("Could not work on the threads of %s: %s", pull, failure)
        error = str(failure)
        if not isinstance(failure, HostRefused) or unposted.exists():  # Otherwise the next comment brings a turn.
            job.back_off(failure)
    else:
        if unposted.exists() or not job.finish():
            schedule_discussion(pull, Kind.DISCUSSION, SHORTEST_GAP.total_seconds())
    Discussion.objects.filter(pk=pull.pk).update(error=error)
    if gap := _gap_to_next_look(pull, was_read_whole=wants_all):
        schedule_discussion(pull, Kind.LOOK_FOR_EDITS, gap.total_seconds())
    else:
        watch_if_ended(pull)


def _gap_to_next_look(pull: PullRequest, *, was_read_whole: bool) -> timedelta | None:
    """Not every edit or deletion is announced. So we look while an answer waits, ever less often, and once after."""
    if not pull.repository.is_active:
        return None
    waiting = Answer.objects.filter(finding__pull=pull, status__in=Answer.UNDER_WAY)
    if since := waiting.aggregate(newest=Max("created_at"))["newest"]:
        return min(max((timezone.now() - since) / 2, SHORTEST_LOOK_GAP), LONGEST_LOOK_GAP)
    if was_read_whole or pull.state != "open" or not ThreadMessage.objects.filter(finding__pull=pull).exists():
        return None
    return LONGEST_LOOK_GAP


def _is_whole_reading_due(discussion: Discussion) -> bool:
    return discussion.read_whole_at is None or timezone.now() - discussion.read_whole_at >= LONGEST_LOOK_GAP


def _work_on(discussion: Discussion, connection: locks.LockConnection, *, wants_all: bool) -> str:
    """Returns why plain comments cannot be read, if that is so. It needs a permission that threads do not."""
    pull, host = discussion.pull, discussion.pull.repository.host()
    on_host = Pull(pull.ref, "open", pull.head_sha, "", pull.title, url=pull.url)
    # Chosen before reading, so that nothing is written to a thread that was not read just now.
    answers = dict(settled_answers().filter(finding__pull=pull).values_list("pk", "finding__thread_id"))
    resolved = dict(pull.findings.filter(needs_resolving=True).values_list("pk", "thread_id"))
    threads: Sequence[Thread] = ()
    if pull.findings.exists():
        threads = _read_threads(discussion, host, on_host, {*answers.values(), *resolved.values()}, wants_all=wants_all)
    refusal = _read_commands(discussion, host, on_host)
    by_id = {thread.id: thread for thread in threads}
    if answers:
        _post_answers(pull, host, list(answers), by_id, connection)
    for finding in pull.findings.filter(pk__in=resolved).exclude(answers__status__in=Answer.UNDER_WAY):
        if (thread := by_id.get(finding.thread_id)) and thread.resolved == finding.is_unsettled:
            require_posting_allowed()
            release_connection()
            host.resolve(on_host, thread, undo=finding.is_unsettled)
        pull.findings.filter(pk=finding.pk, state=finding.state).update(needs_resolving=False)
    return refusal


def _read_threads(
    discussion: Discussion, host: CodeHost, on_host: Pull, thread_ids: set[str], *, wants_all: bool
) -> Sequence[Thread]:
    pull, began = discussion.pull, timezone.now()
    looked_at = dict(pull.findings.filter(needs_reading=True).values_list("pk", "thread_id"))
    reviews = Review.objects.filter(pull=pull, posted_findings__line__isnull=False)
    unmatched = reviews.alias(matched=Count("pk", filter=Q(posted_findings__thread_id__gt=""))).filter(matched=0)
    bookmark = Bookmark(
        discussion.bookmark,
        thread_ids={*thread_ids, *looked_at.values()},
        markers={review.marker for review in unmatched.only("pk")},
        wants_all=wants_all,
    )
    release_connection()
    threads = host.threads(on_host, bookmark)
    read_whole_at = began if bookmark.wants_all or not discussion.bookmark else discussion.read_whole_at
    with log.atomic():
        store_threads(pull, threads)
        PostedFinding.objects.filter(pk__in=looked_at).update(needs_reading=False)
        Discussion.objects.filter(pk=pull.pk).update(bookmark=bookmark.notes, read_whole_at=read_whole_at)
    return threads


def _read_commands(discussion: Discussion, host: CodeHost, on_host: Pull) -> str:
    pull, began = discussion.pull, timezone.now()
    if pull.state != "open" or not pull.repository.is_active:
        return ""
    since = discussion.read_at - LISTING_LAG if discussion.read_at else began - FIRST_LOOK_BACK
    release_connection()
    try:
        obey_commands(pull, host, host.comments(on_host, max(since, pull.repository.created_at.replace(microsecond=0))))
    except HostRefused as refusal:
        return str(refusal)
    Discussion.objects.filter(pk=pull.pk).update(read_at=began)
    return ""


def _post_answers(
    pull: PullRequest,
    host: CodeHost,
    answer_ids: Sequence[UUID],
    threads: dict[str, Thread],
    connection: locks.LockConnection,
) -> None:
    with posting_lock(pull, connection):
        for answer_id in answer_ids:  # Each is read afresh, since a post changes the pull request's quiet period.
            for answer in (
                settled_answers().filter(pk=answer_id).select_related("approval__team", "finding__review__pull")
            ):
                settle_answer(answer, host, threads.get(answer.finding.thread_id))
    start_owed_answers(pull)  # A reply that came or changed while an answer was on its way is owed the next one.
