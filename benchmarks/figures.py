"""What a measure reports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = ""
    at_most: float | None = None  # Without a target, the figure is there to explain another.
    at_least: float | None = None

    @property
    def verdict(self) -> str:
        if self.at_least is not None:
            return "met" if self.value >= self.at_least else "MISSED"
        if self.at_most is None:
            return ""
        return "met" if self.value <= self.at_most else "MISSED"

    def as_row(self) -> str:
        digits = 0 if self.value >= 100 or isinstance(self.value, int) else 2 if self.unit == "×" else 1
        target = "" if self.at_most is None else f"≤ {self.at_most:g} {self.unit}"
        if self.at_least is not None:
            target = f"≥ {self.at_least:g} {self.unit}"
        return row(self.name, f"{self.value:,.{digits}f} {self.unit}", target, self.verdict)


def row(name: str, value: str, target: str, verdict: str) -> str:
    return f"  {name:<66} {value.strip():>12}  {target:<11} {verdict}".rstrip()


def p95_ms(seconds: Sequence[float]) -> float:
    """By nearest rank, so it is a time that was really seen."""
    return 1000 * sorted(seconds)[math.ceil(0.95 * len(seconds)) - 1]
