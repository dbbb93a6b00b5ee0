"""Lengths of time as people type them: 72h, 3 days, 1h 30m."""

import re
from datetime import timedelta

from reviews.errors import Invalid

LONGEST = timedelta(days=365)
UNITS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
PART = r"(\d{1,9}(?:\.\d{1,6})?)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)[\s,]*"


def parse_duration(text: str) -> timedelta:
    typed = text.strip().lower()
    if not re.fullmatch(f"(?:{PART})+", typed):
        raise Invalid(f"{text!r} is not a length of time. Give a number and a unit (s, m, h or d), such as 72h.")
    seconds = sum(float(number) * UNITS[unit[0]] for number, unit in re.findall(PART, typed))
    if not 1 <= seconds <= LONGEST.total_seconds():
        raise Invalid(f"{text!r} is out of range: it must be between 1s and {LONGEST.days}d.")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    seconds = int(duration.total_seconds())
    unit = next(unit for unit, size in UNITS.items() if seconds % size == 0)
    return f"{seconds // UNITS[unit]}{unit}"
