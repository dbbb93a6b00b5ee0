"""Marks a gate as due, in the transaction that changes what it rests on."""

from collections.abc import Iterable
from typing import Any

from django.utils import timezone

from reviews.jobs import Lane, enqueue_on_commit
from reviews.pulls.models import Gate, PullRequest, Repository

GATE_TASK = "pulls.gate"
MESSAGE_LIFETIME = 30  # Seconds. The scheduler sends another for as long as a gate is due.


def mark_due(repository: Repository, pull_ids: Iterable[int]) -> None:
    """Marks gates for a change of their own, which puts them ahead of any that were marked in bulk."""
    _mark(repository, pull_ids, rank=Gate.Rank.OWN_CHANGE)


def mark_in_doubt(repository: Repository, pull_ids: Iterable[int]) -> None:
    """Has the gates' statuses written again, since the host may not show what it was last sent."""
    _mark(repository, pull_ids, rank=Gate.Rank.OWN_CHANGE, confirmed_at=None)


def mark_due_if_gated(pull: PullRequest) -> None:
    """Marks the pull request's gate, if it has one or if a verdict of ours on the host may need lifting."""
    if pull.repository.is_gated or pull.has_had_verdict:
        mark_due(pull.repository, [pull.pk])


def mark_all_due(repository: Repository) -> None:
    """Marks the gate of every open pull request, after a change to the repository's settings or credential."""
    if repository.is_gated:
        _mark(repository, repository.pulls.filter(state="open").values_list("pk", flat=True))
    else:
        Gate.objects.filter(pull__repository=repository).update(reason="", statuses=[], confirmed_at=None, error="")


def _mark(repository: Repository, pull_ids: Iterable[int], **columns: Any) -> None:
    columns |= dict.fromkeys(("due_at", "changed_at"), timezone.now())
    if gates := [Gate(pull_id=pull_id, **columns) for pull_id in sorted(set(pull_ids))]:
        Gate.objects.bulk_create(gates, update_conflicts=True, unique_fields=["pull"], update_fields=list(columns))
        enqueue_writer(repository.pk)


def enqueue_writer(repository_id: int) -> None:
    enqueue_on_commit(GATE_TASK, repository_id, lane=Lane.POSTS, expires=MESSAGE_LIFETIME)


def enqueue_due_gates() -> None:
    due = Gate.objects.filter(due_at__lte=timezone.now())
    for repository_id in due.values_list("pull__repository", flat=True).distinct():
        enqueue_writer(repository_id)
