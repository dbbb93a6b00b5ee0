"""Dates as people type them. Each names a stretch of time: a year, a month, a week, a day, a minute or a second."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from django.utils import timezone

from reviews.errors import Invalid

Period = tuple[datetime, datetime]  # The end is excluded.

_CLOCK = re.compile(
    r"(?:(?<=\d)t|[ ,]+(?:at )?)(\d{1,2}):(\d\d)(?::(\d\d)([.,]\d+)?)? ?([ap]m)? ?(z|utc|gmt|[-+ ]\d\d:?\d\d)?$"
)
_DAYS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%Y %B %d")
_MONTHS = ("%Y %m", "%m %Y", "%b %Y", "%B %Y")
YEARS = range(1970, 3000)


def _readings(text: str, formats: tuple[str, ...]) -> list[date]:
    found = set()
    for one in formats:
        with suppress(ValueError):
            found.add(datetime.strptime(text, one).date())  # noqa: DTZ007
    return sorted(day for day in found if day.year in YEARS)


def _month_of(day: date) -> tuple[date, date]:
    first = day.replace(day=1)
    return first, (first + timedelta(days=31)).replace(day=1)


def _calendar_unit(unit: str, day: date) -> tuple[date, date]:
    """Returns the first day of the week, month or year that holds this day, and the first of the next."""
    if unit == "week":
        monday = day - timedelta(days=day.weekday())
        return monday, monday + timedelta(weeks=1)
    return _month_of(day) if unit == "month" else (date(day.year, 1, 1), date(day.year + 1, 1, 1))


def _days(text: str, typed: str) -> tuple[date, date]:
    today = timezone.localdate()
    if named := re.fullmatch(r"(this|last) (week|month|year)", text):
        this = _calendar_unit(named[2], today)
        return this if named[1] == "this" else _calendar_unit(named[2], this[0] - timedelta(days=1))
    if recent := re.fullmatch(r"(?:last|past) ([1-9][0-9]{0,3}) days", text):
        return today - timedelta(days=int(recent[1]) - 1), today + timedelta(days=1)
    if text in ("today", "yesterday"):
        days = [today if text == "today" else today - timedelta(days=1)]
    else:
        text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", text)
        text = re.sub(r"(?<=\d)(st|nd|rd|th)\b|\bof\b|(?<=\bsep)t\b|^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "", text)
        text = " ".join(re.findall(r"\d+|[a-z]+", text))
        days = _readings(text, _DAYS)
    if len(days) > 1:
        first, second = (f"{day.day} {day:%B %Y}" for day in days)
        raise Invalid(f"“{typed}” could be {first} or {second}. Write the month as a word.")
    if days:
        return days[0], days[0] + timedelta(days=1)
    if months := _readings(text, _MONTHS):
        return _month_of(months[0])
    raise _unreadable(typed)


def _unreadable(typed: str) -> Invalid:
    return Invalid(f"“{typed}” is not a date. Write it like 2026-03-31 or 31 March 2026.")


def period(typed: str) -> Period:
    """Reads a date in the current time zone, unless the text has one of its own."""
    typed = " ".join(typed.split())
    text = typed.lower()
    clock = _CLOCK.search(text)
    first, after = _days(text[: clock.start()] if clock else text, typed)
    zone = timezone.get_current_timezone()
    if not clock:
        return datetime.combine(first, time(), zone), datetime.combine(after, time(), zone)
    hour, minute, second, fraction, half, offset = clock.groups("")
    hours = int(hour) % 12 + 12 * (half == "pm") if half and int(hour) <= 12 else int(hour)
    # A "+" that was not escaped in a URL arrives as a space.
    offset = "+00:00" if offset.isalpha() else offset.replace(" ", "+")
    try:
        start = datetime.fromisoformat(f"{first}T{hours:02}:{minute}:{second or '00'}{fraction}{offset}")
    except ValueError:
        raise _unreadable(typed) from None
    start = start.replace(tzinfo=start.tzinfo or zone)
    return start, start + timedelta(seconds=1e-6 if fraction else 1 if second else 60)


def is_date(typed: str) -> bool:
    with suppress(Invalid):
        return bool(period(typed))
    return False


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def zone_named(typed: str) -> ZoneInfo:
    """Finds a time zone by its name in any letter case. A space may stand for "_", or for a "+" lost in a URL."""
    for sign in "_+":
        if name := _zone_names().get(typed.strip().lower().replace(" ", sign)):
            return ZoneInfo(name)
    raise Invalid(f"“{typed}” is not a time zone. Write it like Europe/Berlin or UTC.")
