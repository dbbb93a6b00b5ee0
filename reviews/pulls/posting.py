"""What every post to a pull request shares: the lock, the pause, and the quiet period after an unknown outcome."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from reviews.hosts.protocol import HostRefused, HostUnavailable
from reviews.jobs import locks
from reviews.pulls.models import PullRequest
from reviews.teams.models import SiteSettings

LOCK_WAIT_SECONDS = 2
PAUSED_NOTE = "An admin has paused all posting. This review will be posted when they resume it."


class Postponed(Exception):
    """The post must wait for `seconds`, though nothing has failed."""

    def __init__(self, note: str, seconds: float) -> None:
        super().__init__(note)
        self.seconds = seconds


@contextmanager
def posting_lock(pull: PullRequest, connection: locks.Connection) -> Iterator[None]:
    name = f"post:{pull.repository_id}"
    # Git keeps all of a repository's notes under one ref, and concurrent writers lose each other's.
    if not pull.repository.capabilities.commit_notes:
        name += f":{pull.number}"
    if not locks.lock_within(connection, name, LOCK_WAIT_SECONDS):
        raise Postponed("Waiting for another review to finish posting.", 0)
    try:
        yield
    finally:
        locks.unlock(connection, name)


def require_posting_allowed() -> SiteSettings:
    site = SiteSettings.load()
    if site.posting_paused:
        raise Postponed(PAUSED_NOTE, 5)
    return site


def require_quiet_period_over(pull: PullRequest) -> None:
    if pull.post_quiet_until and (wait := (pull.post_quiet_until - timezone.now()).total_seconds()) > 0:
        raise Postponed("Giving the host time to finish an earlier attempt before looking for it.", wait)


def begin_attempt(locked: PullRequest, as_read: PullRequest) -> None:
    """Starts the quiet period, in case this worker dies. Raises Postponed if another began one since `as_read`."""
    if locked.post_quiet_until != as_read.post_quiet_until:
        raise Postponed("Another worker has begun to post.", 1)  # We lost our lock and have not noticed yet.
    set_quiet_period(locked, locked.repository.limits.quiet_seconds or settings.POST_QUIET_SECONDS)


def set_quiet_period(pull: PullRequest, seconds: float | None) -> None:
    until = None if seconds is None else timezone.now() + timedelta(seconds=seconds)
    PullRequest.objects.filter(pk=pull.pk).update(post_quiet_until=until)


@contextmanager
def sending(pull: PullRequest) -> Iterator[None]:
    """Shortens the quiet period to suit the error, if the request in the block fails."""
    began = time.monotonic()
    try:
        yield
    except HostUnavailable as outage:
        # The longer the host took to fail, the likelier that it is still working behind a proxy that gave up.
        # The adapter's wait counts here too: this worker may die before it has stored the back-off.
        seconds = max(2 + 2 * (time.monotonic() - began), outage.retry_after or 0)
        set_quiet_period(pull, min(seconds, settings.POST_QUIET_SECONDS))
        raise
    except HostRefused:
        set_quiet_period(pull, None)
        raise
