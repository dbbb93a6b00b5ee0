"""Where a gate's statuses stand on the host, and what each should say.

A status belongs to a commit and a context, and not to a pull request. So several gates can share one, and a gate that
moves on leaves some behind. Each gate keeps a list of those that it answers for.
"""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import BooleanField, ExpressionWrapper, Q
from django.utils import timezone

from reviews.database import release_connection
from reviews.gate.models import Gate
from reviews.gate.reasons import STRICTNESS
from reviews.gate.state import gate_of
from reviews.hosts.limits import MAX_STATUS_CHARS
from reviews.hosts.protocol import STATUS_CONTEXT, CommitStatus, HostRefused, status_context
from reviews.hosts.remote.failures import CredentialRefused
from reviews.pulls.models import PullRequest
from reviews.text import shorten

logger = logging.getLogger(__name__)

UNKNOWN = CommitStatus("pending", "Countersign could not work out this gate, and is trying again.", "")
LEFT = CommitStatus("pending", "The pull request that this was for has moved on.", "", is_abandoned=True)
SHOWS_SUCCESS = Q(statuses__contains=[{"status": {"state": "success"}}])
SUCCESS_FIRST = ExpressionWrapper(SHOWS_SUCCESS, BooleanField()).desc()


class Place(NamedTuple):
    sha: str
    context: str
    is_queued: bool = False  # The commit is a merge queue's.

    def is_named_for(self, pull: PullRequest) -> bool:
        """GitHub ignores a context's case, so pull requests into `MAIN` and into `main` share one."""
        return self.context.casefold() in map(str.casefold, contexts_of(pull))


Written = dict[Place, CommitStatus | None]  # None: no write there has been answered yet.


def last_written(gate: Gate) -> Written:
    return {
        Place(each["sha"], each["context"], each["is_queued"]): CommitStatus(**each["status"])
        if each["status"]
        else None
        for each in gate.statuses
    }


def as_stored(written: Written) -> list[dict[str, Any]]:
    return [{**place._asdict(), "status": status and vars(status)} for place, status in written.items()]


def is_same_wording(shown: CommitStatus, ours: CommitStatus) -> bool:
    return (shown.state, shown.description) == (ours.state, shorten(ours.description, MAX_STATUS_CHARS))


def contexts_of(pull: PullRequest) -> tuple[str, str]:
    return STATUS_CONTEXT, status_context(pull.base_ref)


class Places:
    """Works out the statuses that one gate answers for. `own` is what its pull request would show by itself."""

    def __init__(self, gate: Gate, own: CommitStatus, written: Written) -> None:
        self.gate, self.pull, self.written = gate, gate.pull, written
        self._statuses = {self.pull.pk: own}
        self._are_jobs = self.pull.repository.capabilities.loses_statuses
        commits = {self.pull.head_sha, *(place.sha for place in written)}
        others = self.pull.repository.pulls.filter(state="open", head_sha__in=commits).exclude(pk=self.pull.pk)
        self._open = [*others, *([self.pull] if self.pull.state == "open" else [])]

    def holders(self, place: Place) -> list[PullRequest]:
        """The open pull requests whose merge a status in this place holds back."""
        on_commit = [each for each in self._open if each.head_sha == place.sha]
        named = [each for each in on_commit if place.is_named_for(each)]
        # A job holds its whole pipeline, even if it is named for a base that the pull request no longer has.
        return named or (on_commit if self._are_jobs else [])

    def is_own(self, place: Place) -> bool:
        return self.pull in self.holders(place) or place in self._in_queue()

    def wanted(self) -> dict[Place, CommitStatus]:
        """What each place should show. One that can stay as it is for good is left out."""
        at_head = [Place(self.pull.head_sha, each) for each in contexts_of(self.pull) if self.pull.state == "open"]
        wanted = {}
        for place in dict.fromkeys([*at_head, *self.written]):
            if holders := self.holders(place):
                wanted[place] = self._status_of(self._strictest(holders))
            elif self._is_left_open(place):
                wanted[place] = replace(LEFT, url=self._statuses[self.pull.pk].url)
        for place in self._in_queue():
            wanted[place] = self._behind_others(wanted[Place(self.pull.head_sha, place.context)])
        return wanted

    def _in_queue(self) -> list[Place]:
        if not self.gate.queue_sha or self.pull.state != "open":
            return []
        return [Place(self.gate.queue_sha, each, is_queued=True) for each in contexts_of(self.pull)]

    def _is_left_open(self, place: Place) -> bool:
        """Whether a status that no pull request has could let a later one through, or keep a pipeline waiting."""
        last = self.written[place]
        if place.is_queued:  # The queue may just have made this commit the base branch's tip.
            return False
        may_be_green = last is None or last.state == "success" or self.gate.confirmed_at is None
        if not (may_be_green or (self._are_jobs and last and last.state == "pending")):
            return False
        merged = self.pull.repository.pulls.filter(state="merged", head_sha=place.sha)
        return not any(map(place.is_named_for, merged))

    def _behind_others(self, own: CommitStatus) -> CommitStatus:
        """A queue's commit answers for every pull request that it holds, since merging it merges them all."""
        ahead = self.pull.repository.pulls.filter(number__in=self.gate.queued_behind).exclude(state="merged")
        worst = self._strictest([self.pull, *ahead])
        status = self._status_of(worst)
        if STRICTNESS[status.state] <= STRICTNESS[own.state]:
            return own
        return replace(status, description=f"#{worst.number} is ahead in the queue. {status.description}")

    def _strictest(self, pulls: Iterable[PullRequest]) -> PullRequest:
        return max(pulls, key=lambda each: (STRICTNESS[self._status_of(each).state], each.number))

    def _status_of(self, pull: PullRequest) -> CommitStatus:
        if pull.pk not in self._statuses:
            try:
                self._statuses[pull.pk] = gate_of(pull).status
            except Exception:
                logger.exception("Could not work out the gate of %s", pull)
                self._statuses[pull.pk] = UNKNOWN
        return self._statuses[pull.pk]

    def share(self, sent: Mapping[Place, CommitStatus]) -> None:
        """Tells the other gates on these commits what now stands there. They answer for it from now on."""
        others = {each.pk: each for place in sent for each in self.holders(place) if each != self.pull}
        for other in Gate.objects.filter(pk__in=others):
            theirs = {place: status for place, status in sent.items() if others[other.pk] in self.holders(place)}
            Gate.objects.filter(pk=other.pk).update(statuses=as_stored({**last_written(other), **theirs}))


def tell_host(gate: Gate, own: CommitStatus, may_open: Callable[[], bool]) -> bool:
    """Writes what differs, and first whatever shuts. Returns False if a success was held back.

    It leaves in `gate.confirmed_at` whether the host is known to have it all, which the caller stores at the end.
    """
    written, is_sure = last_written(gate), gate.confirmed_at is not None
    places = Places(gate, own, {**_found_in_pipeline(gate, written), **written})
    wanted = places.wanted()
    changes = {place: status for place, status in wanted.items() if not (is_sure and written.get(place) == status)}
    shutting = {place: status for place, status in changes.items() if status.state != "success"}
    is_complete = shutting == changes or may_open()
    if sending := {**shutting, **changes} if is_complete else shutting:
        _send(gate, places, written, sending)

    if gate.unsure_until:
        gate.confirmed_at = None
    elif is_complete:
        gate.confirmed_at = gate.confirmed_at or timezone.now()
        written = {place: status for place, status in written.items() if places.is_own(place)}
    if as_stored(written) != gate.statuses:
        gate.store(statuses=as_stored(written))
    return is_complete


def _found_in_pipeline(gate: Gate, written: Written) -> Written:
    """The jobs of ours that a commit had before it was this pull request's head. They hold its pipeline too."""
    pull = gate.pull
    if not pull.repository.capabilities.loses_statuses or pull.state != "open":
        return {}
    if any(place.sha == pull.head_sha for place in written):
        return {}
    release_connection()
    shown = pull.repository.host().own_statuses(pull.head_sha, pull.ref.head_ref)
    return {Place(pull.head_sha, context): None for context in shown}


def _send(gate: Gate, places: Places, written: Written, statuses: dict[Place, CommitStatus]) -> None:
    """Writes them in order, and notes in `written` each that the host took."""
    pull, confirmed_at, unsure_until = gate.pull, gate.confirmed_at, gate.unsure_until
    known_to_differ = {place for place in statuses if confirmed_at or place not in written}
    written |= {place: None for place in statuses if place not in written}
    # A write that goes unanswered may arrive after the next, so that one is repeated when this can no longer happen.
    quiet_until = timezone.now() + timedelta(seconds=settings.POST_QUIET_SECONDS)
    gate.store(statuses=as_stored(written), confirmed_at=None, unsure_until=quiet_until)
    host = pull.repository.host()
    release_connection()
    for place, status in statuses.items():
        try:
            host.set_status(place.sha, status, pull.ref.head_ref, place.context, is_new=place in known_to_differ)
        except HostRefused as refusal:
            if places.is_own(place) or isinstance(refusal, CredentialRefused):
                raise
            logger.warning("Could not shut %s on a commit that %s has left: %s", place.context, pull, refusal)
        else:
            written[place] = status
    places.share({place: status for place, status in statuses.items() if written[place] == status})
    gate.store(statuses=as_stored(written), unsure_until=unsure_until)
    gate.confirmed_at = confirmed_at
