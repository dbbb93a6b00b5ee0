"""Lists a connection's repositories, connects the new ones and follows the rest. It is safe to run twice at once."""

import logging
import random
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from reviews.audit import log
from reviews.connections.backlog import Backlog
from reviews.connections.following import follow, free_name, switch_off, vacate
from reviews.connections.repositories import Change, store_change
from reviews.database import release_connection
from reviews.errors import Conflict
from reviews.hosts.protocol import HostError, HostRefused, ListedRepository
from reviews.hosts.remote.callers import Caller, calling_as, current_caller
from reviews.hosts.remote.failures import Refusal
from reviews.jobs.models import Job
from reviews.pulls.pull_requests import LISTING_LAG
from reviews.repositories import credentials
from reviews.repositories.access import lock_connection
from reviews.repositories.models import AnotherRepository, Connection, Patterns, Repository, pin

logger = logging.getLogger(__name__)

POLLS_BETWEEN = 4
MAX_SECONDS_BETWEEN = 120
AT_ONCE = 4
MAX_REFUSED_PROBES = 5


def seconds_between_discoveries() -> float:
    return min(POLLS_BETWEEN * settings.POLL_SECONDS, MAX_SECONDS_BETWEEN)


def keep_discovering(job: Job) -> None:
    if Connection.objects.filter(pk=job.subject_id).exists():
        job.again(seconds_between_discoveries())  # First, so that a webhook which comes meanwhile can hasten the next.
        discover(job.subject_id)


def discover(connection_id: int) -> None:
    """Runs a discovery, and stores what went wrong with it. What was done before a fault is kept."""
    this, began = Connection.objects.filter(pk=connection_id), timezone.now()
    problems: list[str] = []
    for connection in this.exclude(sealed_token=""):
        try:
            with calling_as(Caller(is_background=True)):
                _discover(connection, problems)
        except HostError as error:
            logger.warning("Listing the repositories of %s failed: %s", connection, error)
            this.update(discovery_error=str(error))
            credentials.report_if_at_fault(connection, error)
        else:
            credentials.note_signed_in(connection)
            this.update(discovered_at=began, discovery_error=next(iter(problems), ""))


def _discover(connection: Connection, problems: list[str]) -> None:
    patterns = connection.patterns()
    # Read before the listing, so that one which is connected meanwhile is not taken to be gone.
    on_host = list(Repository.objects.filter(api_url=connection.api_url))
    release_connection()
    if not connection.account:  # An App that was not yet installed.
        connection.account = connection.organisation().check_access()
        Connection.objects.filter(pk=connection.pk, account="").update(account=connection.account)
        release_connection()
    listed = {each.id: each for each in connection.organisation().repositories() if patterns.holds(each.name)}
    _require_same_organisation(connection)
    for repository in on_host:
        with _noting(problems):
            _update(connection, patterns, repository, listed)
    known = {repository.host_id for repository in on_host}
    wanted = [each for each in listed.values() if each.id not in known and patterns.includes(each.name)]
    reviewable = [each for each in wanted if each.takes_pulls and not each.is_archived]
    for newcomer in Inspector(connection).inspect_all(reviewable):
        with _noting(problems):
            connect_newcomer(connection.pk, newcomer)
        release_connection()


def _require_same_organisation(connection: Connection) -> None:
    """Refuses the listing of an organisation that has taken the name, whose repositories are not these teams'."""
    host_id = connection.organisation().host_id()
    if connection.host_id is None:
        Connection.objects.filter(pk=connection.pk, url=connection.url).update(host_id=host_id)
    elif connection.host_id != host_id:
        raise HostRefused(
            f"{connection} is another organisation now. Give the connection its present URL, or remove it."
        )


def _update(
    connection: Connection, patterns: Patterns, repository: Repository, listed: dict[int, ListedRepository]
) -> None:
    if repository.sealed_token:
        if patterns.holds(repository.path):
            _tell_apart(connection, repository, listed)
        return
    found = listed.get(repository.host_id or 0)
    if repository.connection_id != connection.pk:
        has_lost_its_own = repository.connection_id is None or repository.absence == Repository.Absence.MISSING
        if found and has_lost_its_own and patterns.includes(found.name):
            follow(connection, patterns, repository, found)
        return
    if found is None and repository.is_active:  # A deletion shifts the pages, and can hide another from the listing.
        found = look_up(connection, repository)
    if found and patterns.holds(found.name):
        follow(connection, patterns, repository, found)
    else:
        switch_off(repository, Repository.Absence.MISSING)


def _tell_apart(connection: Connection, repository: Repository, listed: dict[int, ListedRepository]) -> None:
    """Keeps one that was connected by itself from being connected again, and from holding another's address."""
    with suppress(AnotherRepository):
        if repository.host_id is None and look_up(connection, repository) is None:
            return
    for each in listed.values():
        if each.id != repository.host_id and each.name.lower() == repository.path.lower():
            vacate(connection.location_of(each.name), each.id)


def look_up(connection: Connection, repository: Repository) -> ListedRepository | None:
    """Asks for it by its id, which is learnt first if need be. None if the connection's credential does not see it."""
    reach = partial(connection.host_of, repository.path)
    release_connection()
    try:
        if repository.host_id is None:
            pin(repository, reach)
        name = reach(repository.host_id).describe().name
    except Refusal as refusal:
        if refusal.status in (404, 451):
            return None
        raise
    found = connection.organisation().find(name)
    return found if found and found.id == repository.host_id else None


@contextmanager
def _noting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except Conflict as conflict:
        problems.append(conflict.detail)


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
    repository = Repository(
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
    )
    store_change(repository, Change({}, newcomer.backlog))
    repository.schedule_poll(random.uniform(0, settings.POLL_SECONDS))  # Or hundreds would be polled at once.
