"""Puts each merge on record, with how its review stood at that moment."""

import copy
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.utils import timezone

from reviews.audit import log
from reviews.audit.events import Event
from reviews.audit.models import Entry
from reviews.gate.carrying import carry_to_merged_head
from reviews.gate.state import CLOCK_STEP, GateState, gate_of
from reviews.hosts.protocol import Pull
from reviews.pulls.models import Merge, PullRequest
from reviews.pulls.rebases import RebasedPull

GATE_SETTINGS = {"gate", "mode", "authors_may_decide", "require_owners", "is_active", "team_id", "name"}


def record_merge(row: PullRequest, pull: Pull, seen_open_at: datetime | None = None) -> None:
    """Records the merge once. Call it with the repository locked, before the merge ends any review."""
    if row.merges.filter(head_sha=pull.head_sha).exists():
        return
    merged_at = pull.merged_at or timezone.now()
    until = merged_at + CLOCK_STEP
    if isinstance(pull, RebasedPull):
        carry_to_merged_head(row, pull, until)
    # A local merge's time is whatever its commit claims, so it must not reach back to looser settings.
    moments = [max(until, seen_open_at or until)]
    if seen_open_at and not pull.merged_at:  # A local fast-forward has no time, and may have come at either end.
        moments.append(seen_open_at)
    states = [gate_of(_under_settings_of(row, each), until, ruled_at=each) for each in moments]
    state = next((each for each in states if each.outcome not in Merge.REGULAR), states[0])
    merge = Merge.objects.create(
        repository=row.repository,
        pull=row,
        number=row.number,
        author=row.author,
        head_sha=pull.head_sha,
        merge_sha=pull.merge_sha,
        base=row.base_ref,
        merged_by=pull.merged_by[:300],
        merged_at=merged_at,
        outcome=state.outcome,
        approved_by=list(state.approved_by),
        review=state.review,
    )
    log.record(
        Event.PULL_MERGED,
        actor=None,
        about=replace(row.about, review=str(merge.review_id or "")),
        **merge_facts(merge),
        **_grounds(state),
    )


def _under_settings_of(row: PullRequest, moment: datetime) -> PullRequest:
    """A merge can be found long afterwards, and a gate that was loosened meanwhile must not excuse it."""
    then = copy.copy(row)
    then.repository = copy.copy(row.repository)
    later = Entry.objects.filter(type=Event.REPOSITORY_CHANGED, repository_id=row.repository_id, time__gt=moment)
    for entry in later.order_by("-seq"):
        for name in GATE_SETTINGS & entry.facts["changes"].keys():
            setattr(then.repository, name, entry.facts["changes"][name]["before"])
    return then


def _grounds(state: GateState) -> dict[str, Any]:
    """What the outcome rests on. Only the entry holds this."""
    facts = {
        "gate": state.pull.repository.gate,
        "reason": state.reason.code,
        "revision": state.pull.revision,
        "missing": [each.name for each in state.requirements if not each.met],
        "passed_over": [
            {"by": each.name, "decision": each.key, "review": str(each.review.pk), "pull": each.review.pull.number}
            for each in state.blocks
            if each.review  # One that was found on the host after a restore has no decision here.
        ],
        "carried_from": state.carried_from and state.carried_from.head_sha,
        "rule_id": state.exemption and state.exemption.pk,
        "rule_version": state.exemption and state.exemption.version,
        "contributors_gap": state.revision and state.revision.contributors_gap,
    }
    return {name: value for name, value in facts.items() if value}


def merge_facts(merge: Merge) -> dict[str, Any]:
    return {
        "id": merge.pk,
        "commit": merge.head_sha,
        "merge_commit": merge.merge_sha,
        "base": merge.base,
        "author": merge.author,
        "merged_by": merge.merged_by,
        "merged_at": merge.merged_at,
        "stood": merge.outcome,
        "approved_by": merge.approved_by,
    }
