"""One turn on a pull request's discussion: read it, post the signed answers, and resolve the settled threads."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Count, Max, Q
from django.utils import timezone

from reviews.audit import log
from reviews.database import release_connection
from reviews.hosts.protocol import Bookmark, CodeHost, HostError, HostRefused, Pull, Thread
from reviews.jobs import locks
from reviews.jobs.backoff import seconds_to_wait
from reviews.jobs.queue import note_progress
from reviews.pulls.models import PullRequest, Review
from reviews.pulls.posting import Postponed, posting_lock, require_posting_allowed
from reviews.replies.answers import settle_answer
from reviews.replies.commands import obey_commands
from reviews.replies.messages import start_owed_answers, store_threads
from reviews.threads.due import FIRST_LOOK_BACK, SHORTEST_GAP, settled_answers
from reviews.threads.models import Answer, Discussion, PostedFinding, ThreadMessage
from reviews.threads.tracking import track_untracked

logger = logging.getLogger(__name__)


LISTING_LAG = timedelta(minutes=2)  # Allows for the host's clock.
SHORTEST_LOOK_GAP = timedelta(minutes=1)
LONGEST_LOOK_GAP = timedelta(hours=1)


def take_turn(pull_id: int) -> None:
    with locks.thread_lock(f"discussion:{pull_id}") as connection:
        due = Discussion.objects.filter(pk=pull_id, due_at__lte=timezone.now())
        discussion = due.select_related("pull__repository__team").first() if connection else None
        if connection is None or discussion is None:
            return
        note_progress()
        this, wait, error = Discussion.objects.filter(pk=pull_id), None, ""
        try:
            error = _work_on(discussion, connection)
        except Postponed as postponed:
            wait = max(postponed.seconds, 1)
        except HostError as failure:
            logger.warning("Could not work on the threads of %s: %s", discussion.pull, failure)
            wait, error = seconds_to_wait(failure, discussion.delays), str(failure)
            if isinstance(failure, HostRefused) and not settled_answers().filter(finding__pull=pull_id).exists():
                wait = None  # Nothing signed depends on it, and the next comment brings another turn.
        this.update(error=error, delays=discussion.delays + 1 if wait and error else 0, look_at=_next_look(discussion))
        next_turn = timezone.now() + timedelta(seconds=wait) if wait else None
        if not this.filter(changed_at=discussion.changed_at).update(due_at=next_turn):
            this.update(due_at=next_turn or timezone.now() + SHORTEST_GAP)


def _is_a_look(discussion: Discussion) -> bool:
    return discussion.look_at is not None and discussion.look_at <= timezone.now()


def _next_look(discussion: Discussion) -> datetime | None:
    """Not every edit or deletion is announced. So we look while an answer waits, ever less often, and once after."""
    pull, now = discussion.pull, timezone.now()
    if not pull.repository.is_active:
        return None
    waiting = Answer.objects.filter(finding__pull=pull, status__in=Answer.UNDER_WAY)
    if since := waiting.aggregate(newest=Max("created_at"))["newest"]:
        return now + min(max((now - since) / 2, SHORTEST_LOOK_GAP), LONGEST_LOOK_GAP)
    is_read = _is_a_look(discussion) and _is_whole_reading_due(discussion)
    if is_read or pull.state != "open" or not ThreadMessage.objects.filter(finding__pull=pull).exists():
        return None
    return now + LONGEST_LOOK_GAP


def _is_whole_reading_due(discussion: Discussion) -> bool:
    return discussion.read_whole_at is None or timezone.now() - discussion.read_whole_at >= LONGEST_LOOK_GAP


def _work_on(discussion: Discussion, connection: locks.Connection) -> str:
    """Returns why plain comments cannot be read, if that is so. It needs a permission that threads do not."""
    pull, host = discussion.pull, discussion.pull.repository.host()
    on_host = Pull(pull.ref, "open", pull.head_sha, "", pull.title, url=pull.url)
    track_untracked(pull.pk)
    # Chosen before reading, so that nothing is written to a thread that was not read just now.
    answers = dict(settled_answers().filter(finding__pull=pull).values_list("pk", "finding__thread_id"))
    resolved = dict(pull.findings.filter(needs_resolving=True).values_list("pk", "thread_id"))
    threads: Sequence[Thread] = ()
    if pull.findings.exists():
        threads = _read_threads(discussion, host, on_host, {*answers.values(), *resolved.values()})
    refusal = _read_commands(discussion, host, on_host)
    by_id = {thread.id: thread for thread in threads}
    if answers:
        _post_answers(pull, host, list(answers), by_id, connection)
    for finding in pull.findings.filter(pk__in=resolved).exclude(answers__status__in=Answer.UNDER_WAY):
        if (thread := by_id.get(finding.thread_id)) and not thread.resolved:
            require_posting_allowed()
            release_connection()
            host.resolve(on_host, thread)
        pull.findings.filter(pk=finding.pk).update(needs_resolving=False)
    return refusal


def _read_threads(discussion: Discussion, host: CodeHost, on_host: Pull, thread_ids: set[str]) -> Sequence[Thread]:
    pull, began = discussion.pull, timezone.now()
    looked_at = dict(pull.findings.filter(needs_reading=True).values_list("pk", "thread_id"))
    reviews = Review.objects.filter(pull=pull, posted_findings__line__isnull=False)
    unmatched = reviews.alias(matched=Count("pk", filter=Q(posted_findings__thread_id__gt=""))).filter(matched=0)
    bookmark = Bookmark(
        discussion.bookmark,
        thread_ids={*thread_ids, *looked_at.values()},
        markers={review.marker for review in unmatched.only("pk")},
        wants_all=_is_a_look(discussion) and _is_whole_reading_due(discussion),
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
    connection: locks.Connection,
) -> None:
    require_posting_allowed()
    with posting_lock(pull, connection):
        for answer_id in answer_ids:  # Each is read afresh, since a post changes the pull request's quiet period.
            for answer in (
                settled_answers().filter(pk=answer_id).select_related("approval__team", "finding__review__pull")
            ):
                settle_answer(answer, host, threads.get(answer.finding.thread_id))
    start_owed_answers(pull)  # A reply that came or changed while an answer was on its way is owed the next one.
