"""Lookups by key that every review repeats. Building and planning their joins costs more than reading the rows."""

from collections.abc import Collection
from functools import cached_property
from typing import Any, Generic, TypeVar

from django.db import connection
from django.db.backends.postgresql.base import ServerBindingCursor
from django.db.models import Model, QuerySet
from django.db.models.expressions import RawSQL
from django.db.models.query import get_related_populators

M = TypeVar("M", bound=Model)


class Lookup(Generic[M]):
    """`rows.filter(field__in=keys)`, for rows that use nothing but `select_related`. No result is ever cached.

    For a single key, Django compiles the query once, and PostgreSQL prepares it once for each connection.
    """

    def __init__(self, rows: QuerySet[M], field: str) -> None:
        self._rows, self._field = rows, field

    def __call__(self, keys: Collection[object]) -> list[M]:
        if len(keys) != 1:
            return list(self._rows.filter(**{f"{self._field}__in": keys}))
        sql, compiler, converters, own, related = self._compiled
        connection.ensure_connection()
        binding = ServerBindingCursor(connection.connection)  # type: ignore[call-arg]
        with connection._prepare_cursor(binding) as cursor:  # type: ignore[attr-defined]
            cursor.execute(sql, list(keys))
            rows = cursor.fetchall()
        found = []
        for row in compiler.apply_converters(rows, converters):
            found.append(self._rows.model.from_db(connection.alias, own, row[: len(own)]))
            for populator in related:
                populator.populate(row, found[-1])
        return found

    @cached_property
    def _compiled(self) -> tuple[str, Any, Any, list[str], list[Any]]:
        compiler: Any = self._rows.filter(**{self._field: RawSQL("%s", [])}).query.get_compiler(connection.alias)
        sql, _ = compiler.as_sql()
        columns = [column for column, *_ in compiler.select]
        own = [columns[index].target.attname for index in compiler.klass_info["select_fields"]]
        related = get_related_populators(compiler.klass_info, compiler.select, connection.alias)  # type: ignore[call-arg]
        return sql, compiler, compiler.get_converters(columns), own, related
