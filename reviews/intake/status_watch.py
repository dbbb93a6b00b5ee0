"""Finds what no pull request's listing shows: a base that moved, a merge queue's commit, a status lost or changed."""

from collections.abc import Mapping
from functools import cache
from typing import cast

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from reviews.database import release_connection
from reviews.gate.due import due_for_own_change, mark_due, mark_in_doubt
from reviews.gate.models import Gate
from reviews.gate.reasons import Reason
from reviews.gate.statuses import SHOWS_SUCCESS, SUCCESS_FIRST, Place, is_same_wording, last_written
from reviews.hosts.protocol import CommitStatus, LosesStatuses, MergeQueues, PullRef
from reviews.hosts.remote.deliveries import WrittenStatus
from reviews.pulls.models import Review
from reviews.repositories.models import Repository
from reviews.reviewing import observing

GATES_CHECKED_IN_POLL = 10
UNMOVED_IN_POLL = 25
SHUT = Q(reason__in=[each.code for each in Reason if each.state != "success"])


def watch_statuses(repository: Repository) -> None:
    if not (repository.is_gated and repository.capabilities.statuses):
        return
    if not repository.pulls.filter(state="open").exists():
        return
    if repository.capabilities.loses_statuses:
        _renew_lost_statuses(repository)
    follow_merge_queue(repository)
    _put_back_overwritten(repository)
    follow_bases(repository)


def _open_gates(repository: Repository) -> QuerySet[Gate]:
    return Gate.objects.filter(pull__repository=repository, pull__state="open").select_related("pull")


def resting_on_bases(repository: Repository) -> QuerySet[Gate]:
    """The gates that are open or may be about to open, on a diff that changes if their base is rewound."""
    under_way = Review.objects.filter(pull=OuterRef("pull"), status__in=Review.UNDER_WAY)
    return _open_gates(repository).filter(
        ~Q(reason="") & (~SHUT | SHOWS_SUCCESS | Exists(under_way)) | due_for_own_change()
    )


def follow_bases(repository: Repository) -> None:
    """Asks about the pull requests whose base branch has moved, open gates first.

    A base usually just moves on, which changes no diff, so only a few such answers are paid for at a time. A rewind
    changes many, and is followed to its end.
    """
    # A row with no merge base may have been stored before forks were told apart.
    own_branches = repository.pulls.filter(state="open", fork="").exclude(merge_base="")
    heads = dict(own_branches.values_list("head_ref", "head_sha"))

    @cache
    def tip_of(branch: str) -> str:
        release_connection()
        return heads.get(branch) or repository.host().branch_tip(branch)  # In a stack, the tip is known already.

    unmoved = 0
    for gate in resting_on_bases(repository).order_by(SUCCESS_FIRST, "pull__seen_at"):
        before, tip = gate.pull, tip_of(gate.pull.base_ref)
        if tip == before.merge_base or gate.base_seen == f"{before.revision} {tip}":
            continue
        pull = observing.sync(repository, before.ref)
        Gate.objects.filter(pk=gate.pk).update(base_seen=f"{pull.revision} {tip}")
        unmoved += pull.revision == before.revision
        if unmoved == UNMOVED_IN_POLL:
            return


def note_status(repository: Repository, written: WrittenStatus) -> None:
    """Has a status put back, unless the webhook that tells of it only echoes our own write."""
    gates = _open_gates(repository).filter(Q(pull__head_sha=written.sha) | Q(queue_sha=written.sha))
    overwritten = [
        gate.pk
        for gate in gates
        for place, status in last_written(gate).items()
        if (place.sha, place.context.casefold()) == (written.sha, written.context.casefold())
        and status
        and status.state != written.state
    ]
    mark_in_doubt(repository, overwritten)


def _put_back_overwritten(repository: Repository) -> None:
    """Compares the gates that have gone longest unchecked with what the host shows."""
    gates = _open_gates(repository).filter(confirmed_at__isnull=False)  # Due ones too, or a pause would hide them.
    if repository.capabilities.loses_statuses:
        gates = gates.exclude(SHUT)  # One query has covered all of those.
    for gate in gates.order_by("confirmed_at")[:GATES_CHECKED_IN_POLL]:
        written, host = last_written(gate), repository.host()
        release_connection()
        shown = {sha: host.own_statuses(sha, gate.pull.ref.head_ref) for sha in {place.sha for place in written}}
        if any(status and _is_overwritten(repository, place, status, shown) for place, status in written.items()):
            mark_in_doubt(repository, [gate.pk])
        else:
            Gate.objects.filter(pk=gate.pk, confirmed_at=gate.confirmed_at).update(confirmed_at=timezone.now())


def _is_overwritten(
    repository: Repository, place: Place, ours: CommitStatus, shown: Mapping[str, Mapping[str, CommitStatus]]
) -> bool:
    there = {name.casefold(): each for name, each in shown[place.sha].items()}.get(place.context.casefold())
    if repository.capabilities.loses_statuses:  # A job keeps its first words, and an open gate needs no job.
        return there is not None and there.state != ours.state
    return there is None or not is_same_wording(there, ours)


def follow_merge_queue(repository: Repository) -> None:
    """Stores each queued pull request's commit, and has the status written there."""
    if not (repository.is_gated and repository.capabilities.merge_queues):
        return
    gates = Gate.objects.filter(pull__repository=repository)
    known = {gate.pull.number: gate for gate in gates.exclude(queue_sha="").select_related("pull")}
    release_connection()
    entries = {entry.number: entry for entry in cast(MergeQueues, repository.host()).queue_entries()}
    # Each write below applies only to what was read above, so that a slow listing cannot undo a later one.
    for number in known.keys() - entries.keys():
        gates.filter(pk=known[number].pk, queue_sha=known[number].queue_sha).update(queue_sha="")
    for entry in sorted(entries.values(), key=lambda entry: len(entry.ahead)):
        gate = known.get(entry.number)
        if gate and gate.queue_sha == entry.sha and entry.ahead <= set(gate.queued_behind):
            continue
        pull = observing.sync(repository, PullRef(entry.number))
        with transaction.atomic():
            mark_due(repository, [pull.pk])
            as_read = gates.filter(pull=pull, queue_sha__in=["", gate.queue_sha if gate else ""])
            as_read.update(queue_sha=entry.sha, queued_behind=sorted(entry.ahead))


def _renew_lost_statuses(repository: Repository) -> None:
    if not (gates := {gate.pull.number: gate for gate in _open_gates(repository).filter(SHUT)}):
        return
    release_connection()
    for number, pipeline in cast(LosesStatuses, repository.host()).unheld_pipelines(sorted(gates)).items():
        gate = gates[number]
        if gate.error and gate.lost_from == pipeline:  # This pipeline has refused it, and the gate waits to try again.
            continue
        with transaction.atomic():
            mark_in_doubt(repository, [gate.pull_id])
            Gate.objects.filter(pk=gate.pk).update(lost_from=pipeline)
