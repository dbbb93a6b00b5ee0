import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Scale:
    """The fraction of each count and duration to run. The targets are set for 1."""

    fraction: float = 1

    def of(self, full: int, *, least: int = 2) -> int:
        return max(math.ceil(full * self.fraction), least)
