"""Posts something signed to a pull request, once.

No host takes an idempotency key, so every attempt first looks for our marker under our own account. That look-up can
be trusted only when no earlier request is still in flight. The lock rules out a live worker's request. One whose worker
died, or lost its connection, is ruled out by waiting until `post_quiet_until`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Generic, TypeVar

from django.conf import settings
from django.utils import timezone

from reviews.database import release_connection
from reviews.hosts.protocol import HostRefused, HostUnavailable
from reviews.jobs import locks
from reviews.pulls.access import locked_for_step
from reviews.pulls.models import PullRequest, Review
from reviews.teams.models import SiteSettings

LOCK_WAIT_SECONDS = 2
PAUSED_NOTE = "An admin has paused all posting. This review will be posted when they resume it."

Receipt = TypeVar("Receipt")


class Postponed(Exception):
    """The post must wait for `seconds`, though nothing has failed."""

    def __init__(self, note: str, seconds: float) -> None:
        super().__init__(note)
        self.seconds = seconds


@contextmanager
def posting_lock(pull: PullRequest, connection: locks.LockConnection) -> Iterator[SiteSettings]:
    """Raises Postponed if another worker is posting, or if an admin has paused all posts."""
    name = f"post:{pull.repository_id}"
    # Git keeps all of a repository's notes under one ref, so all but one of concurrent writers would have to try again.
    if not pull.repository.capabilities.commit_notes:
        name += f":{pull.number}"
    if not locks.lock_within(connection, name, LOCK_WAIT_SECONDS):
        raise Postponed("Waiting for another review to finish posting.", 0)
    try:
        yield require_posting_allowed()
    finally:
        locks.unlock(connection, name)


def require_posting_allowed() -> SiteSettings:
    site = SiteSettings.load()
    if site.posting_paused:
        raise Postponed(PAUSED_NOTE, 5)
    return site


class Post(ABC, Generic[Receipt]):
    """What a review or an answer adds to the steps that they share. Read `review` while holding the posting lock."""

    def __init__(self, review: Review) -> None:
        self.review = review

    @abstractmethod
    def find(self) -> Receipt | None:
        """Looks for its marker. It gives the post only if the host has the whole of it."""

    @abstractmethod
    def prepare(self) -> bool:
        """Checks that it is still wanted and as it was signed. If not, it deals with that and returns False."""

    @abstractmethod
    def claim(self, locked: Review) -> bool:
        """Notes that the host may have it from now on, unless it has ended meanwhile."""

    @abstractmethod
    def send(self) -> Receipt: ...

    @abstractmethod
    def refused(self, refusal: HostRefused) -> None: ...

    @abstractmethod
    def record(self, locked: Review, receipt: Receipt, *, found_on_host: bool) -> bool:
        """Returns False if another worker has recorded it."""

    def post_once(self) -> bool:
        """Returns whether this call sent it. Raises Postponed and HostError."""
        quiet_until = self.review.pull.post_quiet_until
        if quiet_until and (wait := (quiet_until - timezone.now()).total_seconds()) > 0:
            raise Postponed("Giving the host time to finish an earlier attempt before looking for it.", wait)
        release_connection()
        if found := self.find():
            self.put_on_record(found, found_on_host=True)
            return False
        if not (self.prepare() and self._begin_attempt() and (receipt := self._attempt())):
            return False
        self.put_on_record(receipt, found_on_host=False)
        return True

    def _begin_attempt(self) -> bool:
        """Starts the quiet period, in case this worker dies."""
        with locked_for_step(self.review) as locked:
            if not self.claim(locked):
                return False
            if locked.pull.post_quiet_until != self.review.pull.post_quiet_until:
                raise Postponed("Another worker has begun to post.", 1)  # We lost our lock and have not noticed yet.
            self._keep_quiet()
        return True

    def _attempt(self) -> Receipt | None:
        release_connection()
        try:
            return self.send()
        except HostUnavailable:
            self._keep_quiet()  # However soon the error came, the host may be working on behind a proxy.
            raise
        except HostRefused as refusal:
            self._store_quiet_period(None)
            if not (found := self.find()):  # GitHub has been seen to refuse a review and publish it all the same.
                self.refused(refusal)
            return found

    def put_on_record(self, receipt: Receipt, *, found_on_host: bool) -> None:
        with locked_for_step(self.review) as locked:
            if self.record(locked, receipt, found_on_host=found_on_host):
                self._store_quiet_period(None)

    def _keep_quiet(self) -> None:
        seconds = self.review.repository.limits.quiet_seconds or settings.POST_QUIET_SECONDS
        self._store_quiet_period(timezone.now() + timedelta(seconds=seconds))

    def _store_quiet_period(self, until: datetime | None) -> None:
        PullRequest.objects.filter(pk=self.review.pull_id).update(post_quiet_until=until)
