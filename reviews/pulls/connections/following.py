"""Keeps a repository in line with its host: its name, and whether it is archived or gone.

A new name never changes the team or ends reviews, or whoever may rename it could choose who decides.
"""

from django.utils import timezone

from reviews.audit import log
from reviews.hosts.protocol import ListedRepository
from reviews.pulls import naming
from reviews.pulls.connections.patterns import Patterns
from reviews.pulls.locking import lock_connection, lock_repository
from reviews.pulls.models import Connection, Repository
from reviews.pulls.resuming import resume

Absence = Repository.Absence


def follow(connection: Connection, patterns: Patterns, repository: Repository, listed: ListedRepository) -> None:
    if (repository.url, repository.connection_id) != (connection.location_of(listed.name).url, connection.pk):
        _move(connection, repository, listed.name)
    if listed.is_archived or not listed.takes_pulls:
        switch_off(repository, Absence.ARCHIVED if listed.is_archived else Absence.NO_PULLS)
    elif repository.absence == Absence.EXCLUDED and not repository.is_active and not patterns.includes(listed.name):
        pass
    elif repository.absence:
        _switch_on(repository)


def follow_alone(repository: Repository, found: ListedRepository) -> None:
    """As `follow`, for one that has no connection. The instance is brought up to date too."""
    if found.is_archived:
        switch_off(repository, Absence.ARCHIVED)
    elif repository.is_archived:
        _switch_on(repository)
    if naming.location_under(repository, found.name).url != repository.url:
        with log.atomic():
            lock_repository(repository.pk)
            for stored in Repository.objects.filter(pk=repository.pk, host_id=found.id, connection=None):
                naming.move(stored, naming.location_under(stored, found.name))
    repository.refresh_from_db(fields=["name", "path", "url", "is_active", "absence", "backlog_known"])


def switch_off(repository: Repository, absence: str) -> None:
    """One that an admin switched off gets no reason, so that it is not switched on again when the reason ends."""
    if repository.is_active or repository.absence not in ("", Absence.EXCLUDED, absence):
        Repository.objects.filter(pk=repository.pk).update(is_active=False, absence=absence, poll_error="")


@log.atomic()
def _switch_on(repository: Repository) -> None:
    lock_repository(repository.pk)
    absent = Repository.objects.filter(pk=repository.pk).exclude(absence="")
    if absent.update(is_active=True, absence="", backlog_known=False, poll_due_at=timezone.now()):
        resume(repository)


@log.atomic()
def _move(connection: Connection, repository: Repository, name: str) -> None:
    lock_connection(connection.pk)
    lock_repository(repository.pk)
    repository.refresh_from_db()
    naming.move(repository, connection.location_of(name))
    Repository.objects.filter(pk=repository.pk).update(connection=connection, account=connection.account)
