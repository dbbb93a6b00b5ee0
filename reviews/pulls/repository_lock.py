"""A repository's lock, held until the transaction ends.

It is advisory because PostgreSQL queues those fairly. Sharers of a row pass a waiting writer, and could starve it.
"""

from django.db import connection

SPACE = 0x5245504F  # "REPO"


def lock_repository(repository_id: int) -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s, %s)", [SPACE, repository_id])


def lock_pull(repository_id: int, pull_id: int) -> None:
    """Shares the repository's lock with those who work on its other pull requests."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT pg_advisory_xact_lock_shared(%s, %s);SELECT FROM pulls_pullrequest WHERE id = %s FOR NO KEY UPDATE",
            [SPACE, repository_id, pull_id],
        )
