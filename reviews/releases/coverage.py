"""From when, and until when, the record of each repository is complete, and what it lacks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from reviews.releases.models import Record, RecordedBranch
from reviews.repositories.models import Repository

OVERDUE_POLLS = 120  # The quietest repository is looked at more often than this.


@dataclass(frozen=True)
class Coverage:
    repository: Repository
    branches: Sequence[RecordedBranch]  # Each says where and when its record starts.
    until: datetime | None
    gaps: Sequence[str]  # Sentences, which do not name the repository.

    @property
    def since(self) -> datetime | None:
        return min((each.started_at for each in self.branches), default=None)


def coverage_of(repositories: QuerySet[Repository]) -> list[Coverage]:
    found = []
    for repository in repositories.select_related("record").prefetch_related("branches"):
        record, branches = getattr(repository, "record", Record()), list(repository.branches.all())
        found.append(Coverage(repository, branches, record.complete_until, list(_gaps(repository, record, branches))))
    return found


def _gaps(repository: Repository, record: Record, branches: Sequence[RecordedBranch]) -> Iterator[str]:
    until, overdue = record.complete_until, timedelta(seconds=OVERDUE_POLLS * settings.POLL_SECONDS)
    missing = "It has no default branch, so its record has not begun." if until else "Its record has not begun."
    if until and branches:
        missing = f"What landed after {until.astimezone(UTC):%Y-%m-%d %H:%M} UTC is not on record yet."
    if not repository.is_active:
        yield f"{missing} It is switched off, and catches up when it is switched on."
    elif record.error:
        yield f"{missing} {record.error}"
    elif not (until and branches) or timezone.now() - until > overdue or any(each.unsettled_tip for each in branches):
        yield missing
    if record.protection_error:
        yield f"Some of its protected branches may be missing. {record.protection_error}"
    elif branches and record.unprotected is None:
        yield "The host has not yet been asked for its protected branches."
