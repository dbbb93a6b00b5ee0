"""Connects the repositories that a discovery sees for the first time."""

import random
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from reviews.audit import log
from reviews.database import release_connection
from reviews.hosts.protocol import HostRefused, ListedRepository
from reviews.hosts.remote.callers import calling_as, current_caller
from reviews.pulls.intake.polling import LISTING_LAG, note_backlog
from reviews.pulls.locking import lock_connection
from reviews.pulls.models import Connection, Repository
from reviews.pulls.naming import free_name, vacate
from reviews.pulls.repositories import Backlog

AT_ONCE = 4
MAX_REFUSED_PROBES = 5


@dataclass(frozen=True)
class Newcomer:
    listed: ListedRepository
    can_write_statuses: bool | None
    backlog: Backlog | None  # None: the host refused to list it, so the first poll that works will.


class Inspector:
    """Asks the host what must be known of each repository before it is connected."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._caller = current_caller()
        self._probes: list[bool] = []

    def inspect_all(self, listed: Sequence[ListedRepository]) -> Iterator[Newcomer]:
        release_connection()
        pool = ThreadPoolExecutor(AT_ONCE)
        try:
            yield from pool.map(self._inspect, listed)
        finally:
            pool.shutdown(cancel_futures=True)

    def _inspect(self, listed: ListedRepository) -> Newcomer:
        can_write = backlog = None
        with calling_as(self._caller), suppress(HostRefused):
            can_write = self._can_write_statuses(listed)
            listed_at = timezone.now()
            pulls = () if self._is_new(listed) else self._connection.host_of(listed.name, listed.id).open_pulls()
            backlog = Backlog(pulls, listed_at)
        return Newcomer(listed, can_write, backlog)

    def _is_new(self, listed: ListedRepository) -> bool:
        """Whether it was made since the last discovery, so that none of its pull requests is backlog."""
        last = self._connection.discovered_at
        if last is None or listed.created_at is None:
            return False
        return listed.created_at >= max(last - LISTING_LAG, self._connection.created_at.replace(microsecond=0))

    def _can_write_statuses(self, listed: ListedRepository) -> bool:
        """Where the listing gives the account's role, only the credential is in doubt, so few probes are needed."""
        host = self._connection.host_of(listed.name, listed.id)
        if listed.may_push is None:
            return host.can_write_statuses()
        if listed.may_push and not any(self._probes) and len(self._probes) < MAX_REFUSED_PROBES:
            self._probes.append(host.can_write_statuses())
        return listed.may_push and any(self._probes)


@log.atomic()
def connect_newcomer(connection_id: int, newcomer: Newcomer) -> None:
    """Goes by the connection as it is now, since it may have changed while the host was asked."""
    lock_connection(connection_id)
    connection, listed = Connection.objects.filter(pk=connection_id).first(), newcomer.listed
    if connection is None or not (patterns := connection.patterns()).includes(listed.name):
        return
    location = connection.location_of(listed.name)
    is_same = Q(api_url=connection.api_url, host_id=listed.id) | Q(url__iexact=location.url, connection=None)
    if Repository.objects.filter(is_same).exists():
        return
    vacate(location, listed.id)
    repository = Repository.objects.create(
        connection=connection,
        host_id=listed.id,
        name=free_name(location),
        team_id=patterns.team_id(listed.name),
        kind=location.kind,
        path=location.name,
        url=location.url,
        api_url=location.api_url,
        account=connection.account,
        gate=connection.gate if newcomer.can_write_statuses else Repository.GateMode.OFF,
        frame=Repository.Frame.NAMED,
        can_write_statuses=newcomer.can_write_statuses,
        poll_due_at=timezone.now() + timedelta(seconds=random.uniform(0, settings.POLL_SECONDS)),
    )
    if newcomer.backlog:
        note_backlog(repository, newcomer.backlog.pulls, newcomer.backlog.listed_at)
