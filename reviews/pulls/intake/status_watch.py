"""Finds where the host needs our status again though no gate has changed: a merge queue's commit, a new pipeline."""

from typing import cast

from django.db import transaction

from reviews.database import release_connection
from reviews.hosts.protocol import LosesStatuses, MergeQueues, PullRef
from reviews.pulls.gate.due import mark_due
from reviews.pulls.gate.reasons import Reason
from reviews.pulls.intake import observing
from reviews.pulls.models import Gate, Repository


def watch_statuses(repository: Repository) -> None:
    if repository.is_gated and repository.capabilities.loses_statuses:
        _renew_lost_statuses(repository)
    if repository.is_gated and repository.capabilities.merge_queues and repository.pulls.filter(state="open").exists():
        follow_merge_queue(repository)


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
    shut = [each.code for each in Reason if each.state != "success"]
    rows = Gate.objects.filter(pull__repository=repository, reason__in=shut).select_related("pull")
    if not (gates := {gate.pull.number: gate for gate in rows}):
        return
    release_connection()
    for number, pipeline in cast(LosesStatuses, repository.host()).unheld_pipelines(sorted(gates)).items():
        gate = gates[number]
        if gate.error and gate.lost_from == pipeline:  # This pipeline has refused it, and the gate waits to try again.
            continue
        with transaction.atomic():
            mark_due(repository, [gate.pull_id])
            Gate.objects.filter(pk=gate.pk).update(sent="", lost_from=pipeline)
