"""Works out a pull request's gate from the stored reviews, decisions and overrides, and from nothing else."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from django.conf import settings

from reviews.hosts.protocol import CommitStatus, Verdict
from reviews.pulls.gate.reasons import STRICTNESS, Reason
from reviews.pulls.models import Override, PullRequest, Review
from reviews.pulls.rounds import Round, rounds_of
from reviews.pulls.signing.verdicts import verdict_given, verdict_of

Status = Review.Status
ENDINGS: dict[str, Reason] = {
    Status.EXPIRED: Reason.EXPIRED,
    Status.FAILED: Reason.FAILED,
    Status.CANCELLED: Reason.WITHDRAWN,
}


@dataclass(frozen=True)
class GateState:
    reason: Reason
    pull: PullRequest
    review: Review | None = None  # The newest of this head.
    override: Override | None = None

    @property
    def status(self) -> CommitStatus:
        page = f"{settings.PORTAL_URL}/repositories/{self.pull.repository_id}/"
        return CommitStatus(self.reason.state, self.reason.description, self.review.url if self.review else page)


def strictest(states: Iterable[GateState]) -> GateState:
    return max(states, key=lambda each: (STRICTNESS[each.reason.state], each.pull.number))


def gate_of(pull: PullRequest) -> GateState:
    """The gate of the pull request's head. A repository whose gate is off is judged as under `findings`."""
    return History(pull).gate()


class History:
    """All that was reviewed, signed and overridden on one pull request, up to `until` if that is given."""

    def __init__(self, pull: PullRequest, until: datetime | None = None) -> None:
        self.pull, self.until = pull, until
        self.reviews = [each for each in pull.reviews.order_by("created_at") if self._counts(each, each.created_at)]
        self.rounds: dict[str, list[Round]] = defaultdict(list)
        for each in rounds_of(*self.reviews):
            self.rounds[each.approval.thread].append(each)
        self.overrides = [each for each in pull.overrides.order_by("created_at") if self._counts(None, each.created_at)]
        self.at_head = [each for each in self.reviews if each.is_of(pull.head_sha, pull.base_ref)]

    def _counts(self, review: Review | None, time: datetime | None) -> bool:
        """Whether this happened in time. A post did, whatever the clocks say, since only an open one is posted."""
        if review and review.is_after_merge:
            return False
        if review and review.status == Status.POSTED:
            return True
        return time is not None and (self.until is None or time <= self.until)

    def _is_decided(self, review: Review) -> bool:
        """Whether its last round is decided."""
        rounds = self.rounds[str(review.pk)]
        if not rounds or not rounds[-1].is_decided or (review.is_under_way and rounds[-1].needs_model):
            return False
        return self._counts(review, rounds[-1].approval.settled_at)

    def _is_signed(self, review: Review) -> bool:
        return self._is_decided(review) and any(each.is_decided_by_a_person for each in self.rounds[str(review.pk)])

    def _approved_at(self, review: Review) -> datetime | None:
        given = verdict_of(self.rounds[str(review.pk)])
        return given.time if given and given.verdict == Verdict.APPROVE and self._is_decided(review) else None

    @property
    def changes_requested_at(self) -> datetime | None:
        """When changes were last requested, on any head. That counts even if its review was never posted."""
        given = ((review, verdict_given(each)) for review in self.reviews for each in self.rounds[str(review.pk)])
        blocks = (
            each.time
            for review, each in given
            if each and each.verdict == Verdict.REQUEST_CHANGES and self._counts(review, each.time)
        )
        return max(blocks, default=None)

    def _is_since_last_block(self, time: datetime | None) -> bool:
        blocked_at = self.changes_requested_at
        return time is not None and (blocked_at is None or time > blocked_at)

    @property
    def is_blocked(self) -> bool:
        """Whether a request for changes stands. Only an approval or an override lifts one."""
        lifts = [*map(self._approved_at, self.reviews), *(each.created_at for each in self.overrides)]
        return self.changes_requested_at is not None and not any(map(self._is_since_last_block, lifts))

    @property
    def is_approved(self) -> bool:
        return any(self._is_since_last_block(self._approved_at(each)) for each in self.at_head)

    @property
    def override(self) -> Override | None:
        head = (self.pull.head_sha, self.pull.base_ref)
        at_head = (each for each in reversed(self.overrides) if (each.head_sha, each.base_ref) == head)
        return next((each for each in at_head if self._is_since_last_block(each.created_at)), None)

    @property
    def needs_a_verdict(self) -> bool:
        """Whether a lead must be asked even when a review has no draft."""
        unapproved = self.pull.repository.needs_sign_off and not self.is_approved
        return self.is_blocked or (unapproved and not self.override)

    def gate(self) -> GateState:
        newest = next((each for each in reversed(self.at_head) if each.status != Status.STALE), None)
        if override := self.override:
            return GateState(Reason.OVERRIDDEN, self.pull, newest, override)
        under_way = [each for each in self.at_head if self._is_under_way(each)]
        undecided = [each for each in under_way if not self._is_decided(each)]
        waiting = next((each for each in undecided if each.status == Status.WAITING), None)
        if self.is_blocked:
            reason = Reason.ASKED_AGAIN if waiting else Reason.CHANGES_REQUESTED
        elif undecided:
            reason = Reason.WAITING if waiting else Reason.DRAFTING
        elif under_way and not self.needs_a_verdict:
            reason = Reason.POSTING
        else:
            reason = self._unless_sign_off_is_missing(self._ending() or self._skipped(), newest)
        return GateState(reason, self.pull, waiting or newest)

    def _is_under_way(self, review: Review) -> bool:
        return review.is_under_way or not self._counts(review, review.ended_at or review.created_at)

    def _ending(self) -> Reason | None:
        """How the head's reviews came out, taken in order. None if it has had none."""
        reason = None
        for review in self.at_head:
            if review.status == Status.STALE:
                continue
            if review.status in ENDINGS:
                reason = reason if reason == Reason.EXPIRED else ENDINGS[review.status]
            elif self._is_signed(review):
                reason = Reason.APPROVED if self.is_approved else Reason.DECIDED
            elif not review.is_follow_up and reason != Reason.EXPIRED:  # A second run does not undo an expiry.
                reason = self._ending_without_a_person(review, reason)
        return reason

    def _ending_without_a_person(self, review: Review, earlier: Reason | None) -> Reason:
        if earlier in (Reason.APPROVED, Reason.DECIDED):
            return earlier
        if review.is_unread:
            return Reason.UNREAD
        if any(not each.is_question for each in self.rounds[str(review.pk)]):
            return Reason.DECIDED_BY_RULES
        if self.pull.open_findings:
            return Reason.NOTHING_NEW
        if review.is_unanalysed:
            return Reason.UNANALYSED
        return Reason.UNCHECKED if review.unchecked_files else Reason.CLEAN

    def _skipped(self) -> Reason:
        pull = self.pull
        if pull.wanted:
            return Reason.SKIPPED_BACKLOG if pull.is_backlog else Reason.NOT_REVIEWED
        if not pull.repository.capabilities.pull_requests:  # Nothing there is reviewed unasked, so nothing is skipped.
            return Reason.NOT_REVIEWED
        return Reason.of(pull.skip_reason or Reason.SKIPPED.code)

    def _unless_sign_off_is_missing(self, reason: Reason, review: Review | None) -> Reason:
        if reason.state != "success" or not self.needs_a_verdict:
            return reason
        if review:
            return Reason.NEEDS_SIGN_OFF
        return Reason.DRAFT_NEEDS_SIGN_OFF if reason == Reason.SKIPPED_DRAFT else Reason.SKIPPED_NEEDS_SIGN_OFF
