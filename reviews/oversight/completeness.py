"""From when the record of some repositories is complete, and each of its gaps, in as few words as will do."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from django.db.models import QuerySet

from reviews.releases.coverage import Coverage, coverage_of
from reviews.repositories.models import Repository


@dataclass(frozen=True)
class Completeness:
    coverages: list[Coverage]
    start: datetime | None = None  # Of the period that is shown.

    @classmethod
    def of(cls, repositories: QuerySet[Repository], start: datetime | None = None) -> "Completeness":
        return cls(coverage_of(repositories.order_by("name")), start)

    @cached_property
    def begun(self) -> list[Coverage]:
        return [each for each in self.coverages if each.since]

    @cached_property
    def since(self) -> datetime | None:
        """From when it holds for every repository whose record has begun."""
        return max((each.since for each in self.coverages if each.since), default=None)

    @cached_property
    def begun_late(self) -> list[str]:
        """The repositories whose direct pushes are not known for all of the period."""
        if (start := self.start) is None:
            return []
        return [each.repository.name for each in self.coverages if each.since is None or each.since > start]

    @cached_property
    def gaps(self) -> list[tuple[str, list[str]]]:
        """Each gap once, with the repositories that have it. The rarest come first, or they would be overlooked."""
        names = defaultdict(list)
        for each in self.coverages:
            for gap in each.gaps:
                names[gap].append(each.repository.name)
        return sorted(names.items(), key=lambda item: len(item[1]))

    @cached_property
    def unpolled(self) -> list[str]:
        return [each.repository.name for each in self.coverages if each.repository.poll_error]

    def in_words(self) -> str:
        """For an export. A page has audit/record.html#completeness."""
        words = []
        if self.since:
            but = ", apart from the gaps that follow" if self.gaps else ""
            words.append(f"The record is complete from {self.since.astimezone(UTC):%Y-%m-%d %H:%M} UTC{but}.")
        if self.begun_late:
            words.append(
                f"Direct pushes from before their record began are not known for {', '.join(self.begun_late)}."
            )
        if self.unpolled:
            words.append(f"The last poll failed for {', '.join(self.unpolled)}.")
        return " ".join([*words, *(f"{', '.join(names)}: {gap}" for gap, names in self.gaps)])
