"""How each kind of number is written, and where its axis may end."""

import math
from collections.abc import Callable
from dataclasses import dataclass

MINUTE, HOUR, DAY = 60, 3600, 86_400
NOTHING = "–"


def count(value: float) -> str:
    return f"{value:,.0f}"


def compact(value: float) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if float(f"{value:.3g}") >= size:
            return f"{value / size:.3g}{letter}"
    return count(value)


def percent(share: float | None) -> str:
    """Rounding never turns a few into none, or most into all."""
    if share is None:
        return NOTHING
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NOTHING
    if seconds < MINUTE:
        return f"{seconds:.0f}\N{NO-BREAK SPACE}s"
    if seconds < HOUR:
        return f"{seconds / MINUTE:.0f}\N{NO-BREAK SPACE}min"
    size, name = (HOUR, "h") if seconds < 2 * DAY else (DAY, "d")
    return f"{round(seconds / size, 1):g}\N{NO-BREAK SPACE}{name}"


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def round_count(least: float) -> float:
    """A round number whose half is whole, for the line in the middle."""
    scale = 10 ** math.floor(math.log10(max(least, 1)))
    tops = (round(step * scale) for step in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10))
    return next(top for top in tops if top >= least and top % 2 == 0)


def round_duration(least: float) -> float:
    size = next((size for size in (DAY, HOUR, MINUTE) if least > size * (4 if size == DAY else 1)), 1)
    return round_count(least / size) * size


@dataclass(frozen=True)
class Unit:
    exact: Callable[[float], str]
    short: Callable[[float], str]
    axis_top: Callable[[float], float]


COUNT = Unit(count, compact, round_count)
DURATION = Unit(duration, duration, round_duration)
SHARE = Unit(percent, percent, lambda least: 1)
