"""Pages of rows drawn from several tables, each read in the order of an index."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from reviews.web.inbox.rows import Row

PAGE_SIZE = 40
COUNT_LIMIT = 99
SEARCH_LIMIT = 1000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True)
class Page:
    rows: list[Row]
    next: str  # Where the page after this one starts; empty on the last.


@dataclass(frozen=True)
class Source:
    objects: QuerySet[Any]
    as_row: Callable[[Any], Row]


def count_of(sources: Sequence[Source]) -> int:
    """Counts the rows of these sources, and stops just past COUNT_LIMIT."""
    return sum(len(source.objects.values_list("pk")[: COUNT_LIMIT + 1]) for source in sources)


def rows_of(sources: Sequence[Source]) -> Iterator[Row]:
    """Up to SEARCH_LIMIT rows of each source. Few callers get past the first page, so the rest is read only then."""
    for source in sources:
        yield from map(source.as_row, first := list(source.objects[:PAGE_SIZE]))
        if len(first) == PAGE_SIZE:
            yield from map(source.as_row, source.objects[PAGE_SIZE:SEARCH_LIMIT])


def in_turn(sources: Sequence[Source], start: str) -> Page:
    """Pages through one source after another, by offset. It suits lists of what is open, which stay short."""
    offset = int(start) if start.isdecimal() and len(start) < 8 else 0
    rows: list[Row] = []
    skip = offset
    for source in sources:
        found = [source.as_row(each) for each in source.objects[skip : skip + PAGE_SIZE + 1 - len(rows)]]
        rows += found
        if len(rows) > PAGE_SIZE:
            return Page(rows[:PAGE_SIZE], str(offset + PAGE_SIZE))
        skip = skip - source.objects.count() if skip and not found else 0
    return Page(rows, "")


def newest_first(sources: Sequence[tuple[Source, str]], start: str) -> Page:
    """Pages through the sources merged by their time fields, with a cursor, so a late page costs no more."""
    found = []
    for source, time in sources:
        objects = source.objects.order_by(f"-{time}", "-pk")
        if before := _read_cursor(start):
            objects = objects.filter(**{f"{time}__lte": before[0]}).exclude(**{time: before[0], "pk__gte": before[1]})
        found += [(getattr(each, time), each.pk, source, each) for each in objects[: PAGE_SIZE + 1]]
    found.sort(key=lambda item: item[:2], reverse=True)
    rows = [source.as_row(each) for _, _, source, each in found[:PAGE_SIZE]]
    if len(found) <= PAGE_SIZE:
        return Page(rows, "")
    moment, key = found[PAGE_SIZE - 1][:2]
    return Page(rows, f"{(moment - EPOCH) // MICROSECOND}.{key.hex}")


def _read_cursor(text: str) -> tuple[datetime, UUID] | None:
    moment, _, key = text.partition(".")
    try:
        return EPOCH + int(moment) * MICROSECOND, UUID(key)
    except (ValueError, OverflowError):
        return None
