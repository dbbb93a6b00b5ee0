"""Posts a signed review."""

import logging

from reviews.audit import log
from reviews.audit.events import Event
from reviews.hosts.protocol import HostError, HostRefused, HostUnavailable, PostedReview, SeenReview, Verdict
from reviews.jobs.locks import LockConnection
from reviews.jobs.models import REFUSED_SECONDS
from reviews.pulls import lapses, lifecycle
from reviews.pulls.access import locked_for_step, reread
from reviews.pulls.models import Review
from reviews.pulls.outgoing import check_signatures, frame_for, signatures, signed_review, without_repeats
from reviews.pulls.posting import Post, Postponed, posting_lock
from reviews.pulls.pull_requests import ask_host
from reviews.pulls.rounds import Round, rounds_of, signed_comments, verdict_of
from reviews.reviewing import observing
from reviews.threads.tracking import track

logger = logging.getLogger(__name__)

Status = Review.Status


def publish(review: Review, rounds: list[Round], connection: LockConnection) -> None:
    """`rounds` were read after `review`. Only an erasure changes a decided one, and that purges the diff."""
    if review.is_after_the_fact and not (review.pull.number and signed_comments(rounds)):
        with locked_for_step(review) as review:
            if review.is_under_way:
                lifecycle.end(review, Status.SIGNED, "Nothing was posted, and it is on record here.", in_worker=True)
        return
    with posting_lock(review.pull, connection) as site:
        fresh = reread(review)
        if not fresh.is_under_way:
            return
        rounds = rounds_of(fresh) if fresh.diff_purged else rounds
        if verdict_of(rounds) and _follows_unposted(fresh):
            raise Postponed("Waiting for an earlier review of this pull request to be posted.", 1)
        was_sent = ReviewPost(fresh, rounds, was_restored=bool(site.restored_at)).post_once()
    if was_sent and not review.is_after_merge:
        _log_if_head_moved(review)


class ReviewPost(Post[PostedReview]):
    def __init__(self, review: Review, rounds: list[Round], *, was_restored: bool) -> None:
        super().__init__(review)
        self._rounds, self._was_restored = rounds, was_restored
        self._outgoing, self._host = signed_review(review, rounds), review.repository.host()
        self._is_partly_public = False

    def find(self) -> PostedReview | None:
        found = self._host.find_review(self.review.as_reviewed, self.review.marker)
        self._is_partly_public = found is not None
        return found if found and found.complete else None

    def prepare(self) -> bool:
        review = self.review
        # One that is partly public is finished whatever has happened since: half of it cannot be taken back.
        if not (self._is_partly_public or _is_still_wanted(review)):
            return False
        check_signatures(review, self._rounds)
        if self._was_restored and (forgotten := self._forgotten_posts()):
            self._outgoing = left = without_repeats(self._outgoing, forgotten)
            if not left.summary and not left.comments and left.verdict == Verdict.COMMENT:
                self.put_on_record(PostedReview(forgotten[-1].id, forgotten[-1].url), found_on_host=True)
                return False
        if review.repository.is_archived:
            raise HostUnavailable(
                "The repository is archived on the host, and takes no posts", retry_after=REFUSED_SECONDS
            )
        return True

    def _forgotten_posts(self) -> list[SeenReview]:
        """Our posts from after the backup that was restored. The database knows nothing of them."""
        review = self.review
        known = {each.marker for each in review.pull.reviews.filter(status=Status.POSTED)} | {review.marker}
        ours = self._host.own_reviews(review.as_reviewed)
        return [each for each in ours if each.marker and each.marker not in known and not each.is_reply]

    def claim(self, locked: Review) -> bool:
        if not locked.is_under_way:
            return False
        if _preconditions(locked) != _preconditions(self.review):
            raise Postponed("Checking again, after a change.", 0)
        lifecycle.begin_post(locked, frame_for(self.review))
        return True

    def send(self) -> PostedReview:
        return self._host.post_review(self.review.as_reviewed, self._outgoing)

    def refused(self, refusal: HostRefused) -> None:
        if not self._is_partly_public:
            self.review.change(post_attempted=False)
        raise refusal

    def record(self, locked: Review, receipt: PostedReview, *, found_on_host: bool) -> bool:
        if locked.status == Status.POSTED:
            return False
        lifecycle.mark_posted(
            locked,
            receipt,
            self._outgoing.verdict,
            comments=len(self._outgoing.comments),
            digests=[each.approval.digest for each in self._rounds],
            decisions=[decision.pk for decision in signatures(self._rounds)],
            found_on_host=found_on_host,
        )
        track(locked, self._rounds)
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
    current, seen_at = ask_host(review.repository, review.pull.ref)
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


def _preconditions(review: Review) -> tuple[object, ...]:
    """What can change, without ending the review, while a second attempt is asking the host."""
    return review.is_withdrawn, review.diff_purged, review.pull.state, review.pull.head_sha, review.pull.base_ref


def _log_if_head_moved(review: Review) -> None:
    """Logs a push that arrived during the post. No host can refuse a post for that reason."""
    try:
        current, seen_at = ask_host(review.repository, review.pull.ref)
    except HostError as error:
        logger.warning("Could not check the head after posting: %s", error)
        return
    if current.head_sha != review.head_sha:
        with log.atomic():
            observing.observe(review.repository, current, seen_at)
            log.record(Event.REVIEW_HEAD_MOVED, about=review.about, commit=review.head_sha, head=current.head_sha)
