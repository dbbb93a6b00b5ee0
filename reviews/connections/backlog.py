"""What a repository held before it was watched, or before its settings took a pull request in."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from reviews.audit import log
from reviews.audit.erased import erased_secrets
from reviews.gate.due import mark_all_due
from reviews.hosts.protocol import HostError, Pull
from reviews.pulls import contributors
from reviews.pulls.models import PullRequest, Review
from reviews.pulls.pull_requests import columns
from reviews.pulls.rehearsals import is_rehearsed
from reviews.repositories.access import host_errors_as_refusals, lock_repository
from reviews.repositories.models import Repository


@dataclass(frozen=True)
class Backlog:
    pulls: Sequence[Pull]
    listed_at: datetime


def list_backlog(repository: Repository) -> Backlog:
    listed_at = timezone.now()
    with host_errors_as_refusals():
        return Backlog(repository.host().open_pulls(), listed_at)


def first_tips(repository: Repository) -> dict[str, str]:
    """Where the record of its branches begins. What the host will not say now is left to the first look."""
    tips = {}
    with suppress(HostError):
        host = repository.host()
        tips = {each.name: each.sha for each in [host.default_branch()] if each}
        tips |= {each.name: each.sha for each in host.protected_branches()}
    return tips


@log.atomic()
def note_backlog(repository: Repository, pulls: Sequence[Pull], listed_at: datetime) -> None:
    """Stores the pull requests as backlog, which is reviewed only once someone touches it or asks."""
    lock_repository(repository.pk)
    reviewed = set(repository.pulls.filter(wanted=True, is_backlog=False).values_list("number", flat=True))
    reviewed |= set(repository.pulls.filter(reviews__status__in=Review.UNDER_WAY).values_list("number", flat=True))
    erased = erased_secrets()
    rows = []
    for pull in (each for each in pulls if each.ref.number not in reviewed and not is_rehearsed(repository, each)):
        row = PullRequest(
            repository=repository,
            number=pull.ref.number,
            is_backlog=True,
            merge_base=pull.merge_base,
            seen_at=listed_at,
            **columns(repository, pull, erased),
        )
        contributors.add_opener(row, pull)
        rows.append(row)
    # A known row keeps its head and state, so that `observe` is the one to notice a new revision.
    PullRequest.objects.bulk_create(
        rows,
        update_conflicts=True,
        unique_fields=["repository", "number", "landed_as"],
        update_fields=["is_backlog", "wanted", "skip_reason"],
    )
    Repository.objects.filter(pk=repository.pk).update(backlog_known=True)
    repository.backlog_known = True
    if repository.is_gated:
        mark_all_due(repository)
