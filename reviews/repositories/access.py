"""Finds and locks repositories. Fetching is authorising: another team's repository answers like a missing one.

Locks are taken in one order: connection, repository, pull request, approval, audit log. A repository's is advisory
because PostgreSQL queues those fairly. Sharers of a row pass a waiting writer, and could starve it. Every lock here is
held until the transaction ends.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection
from django.db.models import QuerySet

from reviews.errors import Invalid, NotFound, Unavailable
from reviews.hosts.protocol import HostError, HostUnavailable
from reviews.repositories.models import Repository
from reviews.teams.access import may_read, token_reaches, visible_to, within_token
from reviews.teams.models import User

REPOSITORY_SPACE = 0x5245504F  # "REPO"
CONNECTION_SPACE = 0x434F4E4E  # "CONN"


def visible_repositories(user: User | None) -> QuerySet[Repository]:
    """No user means a command, which sees everything."""
    repositories = Repository.objects.select_related("team")
    return repositories.filter(visible_to(user), within_token(user, "pk")) if user else repositories


def may_read_repository(user: User, repository: Repository) -> bool:
    return token_reaches(user, repository.pk) and may_read(user, repository.team_id)


def get_repository(user: User | None, name: str) -> Repository:
    for repository in visible_repositories(None).filter(name__iexact=name.strip().strip("/")):
        if user is None or may_read_repository(user, repository):
            return repository
    raise NotFound(f"There is no repository named {name!r}.")


def lock_connection(connection_id: int) -> None:
    """Locks a connection to an organisation. This comes before the lock of any repository."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s, %s)", [CONNECTION_SPACE, connection_id])


def lock_repository(repository_id: int) -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s, %s)", [REPOSITORY_SPACE, repository_id])


@contextmanager
def host_errors_as_refusals() -> Iterator[None]:
    try:
        yield
    except HostUnavailable as error:
        raise Unavailable(str(error)) from error
    except HostError as error:
        raise Invalid(str(error)) from error
