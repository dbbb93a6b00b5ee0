"""Posts a signed review, once.

No host takes an idempotency key, so every attempt first looks for our marker under our own account. That look-up can
be trusted only when no earlier request is still in flight. The lock rules out a live worker's request. One whose worker
died, or lost its connection, is ruled out by waiting until `post_quiet_until`.
"""

import logging

from reviews.audit import log
from reviews.audit.events import Event
from reviews.database import release_connection
from reviews.hosts.protocol import (
    CodeHost,
    HostError,
    HostRefused,
    HostUnavailable,
    OutgoingReview,
    PostedReview,
    SeenReview,
    Verdict,
)
from reviews.jobs import locks
from reviews.jobs.backoff import REFUSED_SECONDS
from reviews.pulls import lapses, lifecycle, posting, pull_requests
from reviews.pulls.access import locked_for_step, reread
from reviews.pulls.models import Review
from reviews.pulls.outgoing import check_signatures, frame_for, signatures, signed_review, without_repeats
from reviews.pulls.posting import Postponed
from reviews.pulls.rounds import Round, rounds_of, verdict_of
from reviews.reviewing import observing
from reviews.threads.tracking import track

logger = logging.getLogger(__name__)


Status = Review.Status


def publish(review: Review, connection: locks.Connection) -> None:
    with posting.posting_lock(review.pull, connection):
        posted = _publish(reread(review))
    if posted and not review.is_after_merge:
        _log_if_head_moved(review)


def _publish(review: Review) -> bool:
    if not review.is_under_way:
        return False
    site = posting.require_posting_allowed()
    posting.require_quiet_period_over(review.pull)

    rounds = rounds_of(review)
    if verdict_of(rounds) and _follows_unposted(review):
        raise Postponed("Waiting for an earlier review of this pull request to be posted.", 1)
    outgoing = signed_review(review, rounds)
    host, pull = review.repository.host(), review.as_reviewed
    release_connection()
    found = host.find_review(pull, review.marker)
    if found and found.complete:
        _record(review, rounds, outgoing, found, found_on_host=True)
        return False
    # A review that is partly public is finished whatever has happened since: half of it cannot be taken back.
    if not found and not _is_still_wanted(review):
        return False
    check_signatures(review, rounds)

    if site.restored_at and (forgotten := _forgotten_posts(review, host)):
        outgoing = without_repeats(outgoing, forgotten)
        if not outgoing.summary and not outgoing.comments and outgoing.verdict == Verdict.COMMENT:
            _record(review, rounds, outgoing, PostedReview(forgotten[-1].id, forgotten[-1].url), found_on_host=True)
            return False
    if review.repository.is_archived:
        raise HostUnavailable("The repository is archived on the host, and takes no posts", retry_after=REFUSED_SECONDS)
    if not _claim(review):
        return False
    _record(review, rounds, outgoing, _send(review, host, outgoing), found_on_host=False)
    return True


def _follows_unposted(review: Review) -> bool:
    """Whether a review that was signed earlier is still to be posted. A host heeds the verdict that it gets last."""
    signed_at = review.approval and review.approval.settled_at
    on_their_way = review.pull.reviews.filter(status__in=(Status.WAITING, Status.POSTING))
    return on_their_way.filter(approval__settled_at__lt=signed_at).exists()


def _is_still_wanted(review: Review) -> bool:
    if review.is_withdrawn:
        with locked_for_step(review) as review:
            if review.is_under_way:
                lifecycle.end(review, Status.CANCELLED, "Withdrawn before it reached the host.")
        return False
    current, seen_at = pull_requests.ask_host(review.repository, review.pull.ref)
    if review.applies_to(current):
        return True
    with log.atomic():
        observing.observe(review.repository, current, seen_at)
        with locked_for_step(review) as review:
            if review.is_under_way:
                observing.retire(review, current)
                if current.state == "merged":
                    lapses.mark_if_lapsed(review)
    return False


def _forgotten_posts(review: Review, host: CodeHost) -> list[SeenReview]:
    """Our posts from after the backup that was restored. The database knows nothing of them."""
    known = {each.marker for each in review.pull.reviews.filter(status=Status.POSTED)} | {review.marker}
    return [
        each
        for each in host.own_reviews(review.as_reviewed)
        if each.marker and each.marker not in known and not each.is_reply
    ]


def _preconditions(review: Review) -> tuple[object, ...]:
    """What can change, without ending the review, while a second attempt is asking the host."""
    return review.is_withdrawn, review.diff_purged, review.pull.state, review.pull.head_sha, review.pull.base_ref


def _claim(review: Review) -> bool:
    """Commits that an attempt has begun, unless the review has ended or another worker has begun one."""
    with locked_for_step(review) as fresh:
        if not fresh.is_under_way:
            return False
        posting.begin_attempt(fresh.pull, review.pull)
        if _preconditions(fresh) != _preconditions(review):
            raise Postponed("Checking again, after a change.", 0)
        lifecycle.begin_post(fresh, frame_for(review))
    return True


def _send(review: Review, host: CodeHost, outgoing: OutgoingReview) -> PostedReview:
    release_connection()
    try:
        with posting.sending(review.pull):
            return host.post_review(review.as_reviewed, outgoing)
    except HostRefused:
        # GitHub has been seen to refuse a review and publish it all the same.
        found = host.find_review(review.as_reviewed, review.marker)
        if found is None:
            review.change(post_attempted=False)
        elif found.complete:
            return found
        raise


def _record(
    review: Review, rounds: list[Round], outgoing: OutgoingReview, posted: PostedReview, *, found_on_host: bool
) -> None:
    with locked_for_step(review) as review:
        if review.status == Status.POSTED:
            return
        posting.set_quiet_period(review.pull, None)
        lifecycle.mark_posted(
            review,
            posted,
            outgoing.verdict,
            comments=len(outgoing.comments),
            digests=[each.approval.digest for each in rounds],
            decisions=[decision.pk for decision in signatures(rounds)],
            found_on_host=found_on_host,
        )
        track(review, rounds)


def _log_if_head_moved(review: Review) -> None:
    """Logs a push that arrived during the post. No host can refuse a post for that reason."""
    try:
        current, seen_at = pull_requests.ask_host(review.repository, review.pull.ref)
    except HostError as error:
        logger.warning("Could not check the head after posting: %s", error)
        return
    if current.head_sha != review.head_sha:
        with log.atomic():
            observing.observe(review.repository, current, seen_at)
            log.record(Event.REVIEW_HEAD_MOVED, about=review.about, commit=review.head_sha, head=current.head_sha)
