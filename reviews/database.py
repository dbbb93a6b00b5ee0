"""Sharing the pool of database connections, reading one moment's rows, and writing large rows."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from django.db import connection, transaction
from django.db.models import Model


def release_connection() -> None:
    """Hands Django's connection back to the pool before a wait on a host, a model or a mail server."""
    if not connection.in_atomic_block:
        connection.close()


@contextmanager
def borrowing_connection() -> Iterator[None]:
    """Hands the connection back after the block if it was handed back before, as it is ahead of a wait on a host."""
    was_released = connection.connection is None
    yield
    if was_released:
        release_connection()


@contextmanager
def snapshot() -> Iterator[None]:
    """Every query in the block sees the same moment. Inside a transaction, that is left to the caller's locks."""
    if connection.in_atomic_block:
        yield
        return
    with transaction.atomic():
        with connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        yield


def copy_in(model: type[Model], rows: Iterable[Model]) -> None:
    """Inserts rows with COPY, and leaves their ids unset. `bulk_create` would make five copies of a large text."""
    fields = [field for field in model._meta.concrete_fields if not field.primary_key]
    table, *columns = map(connection.ops.quote_name, [model._meta.db_table, *(str(field.column) for field in fields)])
    with connection.cursor() as cursor, cursor.copy(f"COPY {table} ({', '.join(columns)}) FROM STDIN") as copy:
        for row in rows:
            copy.write_row([field.get_db_prep_save(field.pre_save(row, add=True), connection) for field in fields])
