"""Marks a gate as due, in the transaction that changes what it rests on.

A team's rules and people are watched by signals, since their apps sit below this one.
"""

from collections.abc import Collection, Iterable
from enum import IntEnum
from typing import Any

from django.db import transaction
from django.db.models import CharField, Exists, F, OuterRef
from django.db.models.functions import Cast

from reviews.approvals.models import Rule
from reviews.approvals.policy import AUTOMATIC
from reviews.gate.models import Gate
from reviews.gate.rules import reads_ci
from reviews.gate.statuses import SHOWS_SUCCESS
from reviews.jobs.kinds import Kind
from reviews.jobs.models import Job
from reviews.pulls.models import Revision
from reviews.pulls.pull_requests import schedule_gates
from reviews.repositories.models import Repository
from reviews.teams.models import Membership, Team, User


class Rank(IntEnum):
    """The order of due gates. One that turns out to open steps down, behind those that may shut."""

    OWN_CHANGE = 0
    OWN_CHANGE_OPENS = 1
    BULK_SHOWN_OPEN = 2  # It has the most to lose by waiting.
    BULK = 3
    BULK_OPENS = 4

    @property
    def is_bulk(self) -> bool:
        return self >= Rank.BULK_SHOWN_OPEN


def mark_due(repository: Repository, pull_ids: Iterable[int], rank: Rank = Rank.OWN_CHANGE) -> None:
    """A gate's job is always locked before its row."""
    pull_ids = sorted(set(pull_ids))
    schedule_gates(repository, pull_ids, rank)
    Gate.objects.bulk_create([Gate(pull_id=pull_id) for pull_id in pull_ids], ignore_conflicts=True)


@transaction.atomic(savepoint=False)
def mark_in_doubt(repository: Repository, pull_ids: Collection[int], rank: Rank = Rank.OWN_CHANGE) -> None:
    """Has the gates' statuses written again, since the host may not show what it was last sent."""
    mark_due(repository, pull_ids, rank)
    Gate.objects.filter(pk__in=pull_ids).update(confirmed_at=None)


@transaction.atomic(savepoint=False)
def mark_all_due(repository: Repository) -> None:
    """Marks the gate of every open pull request, after a change to the repository's settings or credential."""
    gates = Gate.objects.filter(pull__repository=repository)
    if repository.is_gated:
        mark_due(repository, repository.pulls.filter(state="open").values_list("pk", flat=True), Rank.BULK)
        shown_open = gates.filter(SHOWS_SUCCESS, pull__state="open").values_list("pk", flat=True)
        schedule_gates(repository, shown_open, Rank.BULK_SHOWN_OPEN)
    else:
        gates.update(reason="", statuses=[], confirmed_at=None, error="")


def due_for_own_change() -> Exists:
    """A filter for the gates whose stored reason is out of date."""
    subject = Cast(OuterRef("pk"), CharField())
    return Exists(Job.objects.filter(kind=Kind.GATE, subject=subject, rank__lte=Rank.OWN_CHANGE_OPENS))


def before_rule_is_saved(instance: Rule, **signal: Any) -> None:
    stored = Rule.objects.filter(pk=instance.pk).first()
    is_switched_on_now = instance.switched_on_by_id and not (stored and stored.switched_on_by_id)
    if is_switched_on_now and instance.action == Rule.Action.LET_MERGE and reads_ci(instance):
        _forget_passed_checks(instance.team_id)
    _mark_teams(rule.team_id for rule in (stored, instance) if rule and rule.action not in AUTOMATIC)


def after_rule_is_deleted(instance: Rule, **signal: Any) -> None:
    if instance.action not in AUTOMATIC:
        _mark_teams([instance.team_id])


def before_membership_is_saved(instance: Membership, **signal: Any) -> None:
    stored = Membership.objects.filter(pk=instance.pk).values_list("team", "user", "role").first()
    if stored != (instance.team_id, instance.user_id, instance.role):
        _mark_teams_of(instance.user_id, instance.team_id)


def after_membership_is_deleted(instance: Membership, **signal: Any) -> None:
    _mark_teams_of(instance.user_id, instance.team_id)


def before_user_is_saved(instance: User, update_fields: Iterable[str] | None, **signal: Any) -> None:
    watched = {"is_active", *User.IDENTIFYING}
    written = watched if update_fields is None else watched.intersection(update_fields)
    stored = User.objects.filter(pk=instance.pk).values(*written).first() if instance.pk and written else None
    if stored and any(value != getattr(instance, name) for name, value in stored.items()):
        _mark_teams_of(instance.pk)


def before_team_is_saved(instance: Team, **signal: Any) -> None:
    """A group in CODEOWNERS means the team of that name."""
    if instance.pk and Team.objects.filter(pk=instance.pk).exclude(name=instance.name).exists():
        _mark_teams(Repository.objects.filter(require_owners=True).values_list("team", flat=True))


def _mark_teams_of(user_id: int, *more: int) -> None:
    """Their other teams too, where being in this one can make them a code owner."""
    _mark_teams([*Membership.objects.filter(user=user_id).values_list("team", flat=True), *more])


def _mark_teams(team_ids: Iterable[int]) -> None:
    for repository in Repository.objects.filter(team__in=set(team_ids)).order_by("pk"):
        if repository.is_gated:
            mark_all_due(repository)


def _forget_passed_checks(team_id: int) -> None:
    """Nothing kept them fresh while no rule read them, so the next poll must see them pass again."""
    current = Revision.objects.filter(pull__repository__team=team_id, pull__state="open", number=F("pull__revision"))
    passed = current.filter(checks__contains=[{"state": "passed"}]).exclude(checks__contains=[{"state": "failed"}])
    passed.update(checks=[], checks_read_at=F("created_at"))
