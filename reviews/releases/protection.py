"""Asks the host which branches it protects, and whether each requires our status."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from reviews.audit import log
from reviews.audit.erased import erased_secrets
from reviews.audit.events import Event
from reviews.database import release_connection
from reviews.hosts.protocol import Enforcement, HostRefused
from reviews.hosts.remote.failures import CredentialRefused
from reviews.releases.models import Record, RecordedBranch
from reviews.repositories.access import lock_repository
from reviews.repositories.models import Repository

LONGEST_WAIT = timedelta(hours=6)
NEW_FOR = timedelta(hours=1)
FRESH_FOR = timedelta(minutes=1)


def is_due(repository: Repository, record: Record) -> bool:
    """Besides this, the host is asked whenever any branch has moved."""
    if record.protection_due_at <= timezone.now():
        return True
    outdated = repository.branches.filter(is_deleted=False, enforcement_read_at__isnull=is_held_by_status(repository))
    return record.unprotected is not None and outdated.exists()  # The gate was switched on or off.


def is_held_by_status(repository: Repository) -> bool:
    return repository.is_gated and repository.capabilities.statuses


def next_due(repository: Repository) -> dict[str, datetime]:
    return {"protection_due_at": timezone.now() + _round(repository)[0]}


def first_due_at(repository: Repository) -> datetime:
    """After an upgrade, a host's repositories take their first turns one by one."""
    length, count = _round(repository)
    is_new = timezone.now() - repository.created_at < NEW_FOR or repository.is_local
    return timezone.now() + (timedelta(0) if is_new else length * (repository.pk % count) / count)


def _round(repository: Repository) -> tuple[timedelta, int]:
    """A host is asked about one repository in the time of two polls, so that many quiet ones cost no more than one."""
    count = max(Repository.objects.filter(api_url=repository.api_url, is_active=True).count(), 1)
    return min(timedelta(seconds=2 * settings.POLL_SECONDS * count), LONGEST_WAIT), count


def protected_among(repository: Repository, record: Record, names: Collection[str]) -> set[str]:
    host, found, error = repository.host(), set(), ""
    release_connection()
    try:
        found = {each.name for each in host.protected_branches()}
    except CredentialRefused:
        raise
    except HostRefused as refusal:
        error = str(refusal)
    with log.atomic():
        record.store(protection_error=error and erased_secrets().removed_from(error))
    return found.intersection(names)


def read_enforcement(repository: Repository, branches: Iterable[RecordedBranch], present: Collection[str]) -> None:
    """Stores what the host says of those branches that are present, and logs each change. Raises HostError."""
    if not is_held_by_status(repository):
        repository.branches.exclude(enforcement_read_at=None).update(
            is_enforced=None, advice="", enforcement_read_at=None
        )
        return
    for branch in branches:
        if branch.name in present:
            host, asked_at = repository.host(), timezone.now()
            release_connection()
            _store(branch, host.enforcement(branch.name), asked_at)


@log.atomic()
def _store(branch: RecordedBranch, found: Enforcement, asked_at: datetime) -> None:
    lock_repository(branch.repository_id)
    this = RecordedBranch.objects.filter(pk=branch.pk)
    before = this.get()
    if before.enforcement_read_at and asked_at < before.enforcement_read_at <= timezone.now():
        return
    advice = erased_secrets().removed_from(found.advice)
    this.update(is_enforced=found.is_enforced, advice=advice, enforcement_read_at=asked_at)
    if before.enforcement_read_at is None or before.is_enforced != found.is_enforced:
        log.record(
            Event.ENFORCEMENT_CHANGED,
            actor=None,
            about=branch.repository.about,
            branch=branch.name,
            enforced=found.is_enforced,
            before=before.is_enforced,
        )


def make_due(repository: Repository) -> bool:
    """Has the next look ask the host. False if there has been no look yet, since the first sets its own time."""
    return bool(Record.objects.filter(pk=repository.pk).update(protection_due_at=timezone.now()))


def ask_again(repository: Repository) -> None:
    make_due(repository)
    repository.schedule_record()


def ask_again_if_old(repository: Repository, branches: Collection[RecordedBranch]) -> bool:
    """For someone who may have just changed the protection. Returns whether a worker is to ask."""
    since = timezone.now() - FRESH_FOR
    is_fresh = branches and all(each.enforcement_read_at and each.enforcement_read_at > since for each in branches)
    if is_fresh or not repository.is_active:
        return False
    ask_again(repository)
    return True
