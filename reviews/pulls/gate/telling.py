"""Brings the statuses that one gate answers for into line on the host."""

import logging
from collections.abc import Callable
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from reviews.database import release_connection
from reviews.hosts.protocol import CommitStatus, HostRefused
from reviews.hosts.remote.failures import CredentialRefused
from reviews.pulls.gate.places import Place, Places, Written, as_stored, last_written
from reviews.pulls.models import Gate

logger = logging.getLogger(__name__)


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
