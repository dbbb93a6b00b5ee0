"""Queries that every page or review repeats. Building and planning one costs several times more than running it.

    @prepared
    def reviews_of(pull_id: int) -> QuerySet[Review]:
        return Review.objects.filter(pull=pull_id)

Django compiles it once, and PostgreSQL prepares it once for each connection. No result is ever cached.
"""

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

from django.db import connection
from django.db.models import Expression, F, Field, Lookup, QuerySet, query
from psycopg import RawCursor

P = ParamSpec("P")
Row = TypeVar("Row")


def prepared(build: Callable[P, QuerySet[Any, Row]]) -> Callable[P, list[Row]]:
    """Gives model instances, `values` or `values_list`. The arguments are plain values, given by position.

    `build` runs once, on placeholders, so it can only hand them to filters, and must not read the clock.
    One plan may serve all values, so this does not suit a query whose best plan depends on them.
    """

    @cache
    def statement() -> _Statement:
        placeholders = [_Placeholder(number) for number, _ in enumerate(inspect.signature(build).parameters, 1)]
        return _Statement(build(*placeholders))  # type: ignore[arg-type, call-arg]

    @wraps(build)
    def run(*values: P.args, **unsupported: P.kwargs) -> list[Row]:
        return statement().run(values, **unsupported)

    return run


def among(field: str, values: Iterable[object]) -> Lookup:
    """`field__in`, for a list that is an argument of a prepared query."""
    return _Among(F(field), values)


class _Among(Lookup):
    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        (column, own), (values, given) = compiler.compile(self.lhs), compiler.compile(self.rhs)
        return f"{column} = ANY({values})", (*own, *given)


class _Placeholder(Expression):
    def __init__(self, number: int) -> None:
        super().__init__(output_field=Field())
        self.number = number

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return f"${self.number}", ()


class _Statement:
    def __init__(self, rows: Any) -> None:
        self.model, self.compiler = rows.model, rows.query.get_compiler(connection.alias)
        # Constants go into the text, where the planner can match them with partial indexes.
        self.sql = connection.ops.compose_sql(*self.compiler.as_sql())  # type: ignore[attr-defined]
        columns = [column for column, *_ in self.compiler.select]
        self.converters = self.compiler.get_converters(columns)
        shapes: dict[type, Callable[[Any], Any]] = {
            query.ModelIterable: self._instance,
            query.ValuesIterable: lambda row: dict(zip(rows.query.selected, row, strict=True)),
            query.ValuesListIterable: tuple,
            query.FlatValuesListIterable: lambda row: row[0],
        }
        self.shape = shapes[rows._iterable_class]
        if rows._iterable_class is query.ModelIterable:
            info = self.compiler.klass_info
            self.own = [columns[index].target.attname for index in info["select_fields"]]
            self.related = query.get_related_populators(info, self.compiler.select, connection.alias)  # type: ignore[call-arg]

    def run(self, values: Sequence[object]) -> list[Any]:
        connection.ensure_connection()
        with connection._prepare_cursor(RawCursor(connection.connection)) as cursor:  # type: ignore[attr-defined]
            cursor.execute(self.sql, values)
            rows = cursor.fetchall()
        return [self.shape(row) for row in self.compiler.apply_converters(rows, self.converters)]

    def _instance(self, row: Sequence[Any]) -> Any:
        instance = self.model.from_db(connection.alias, self.own, row[: len(self.own)])
        for populator in self.related:
            populator.populate(row, instance)
        return instance
