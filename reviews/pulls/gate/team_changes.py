"""Marks a team's gates as due when its rules or its people change. Signals, since those apps sit below this one."""

from collections.abc import Iterable
from typing import Any

from django.db.models import F

from reviews.approvals.models import Rule
from reviews.approvals.policy import AUTOMATIC
from reviews.pulls.gate.due import mark_all_due
from reviews.pulls.gate.rules import reads_ci
from reviews.pulls.models import Repository, Revision
from reviews.teams.models import Membership, Team, User


def before_rule_is_saved(instance: Rule, **signal: Any) -> None:
    stored = Rule.objects.filter(pk=instance.pk).first()
    is_switched_on_now = instance.switched_on_by_id and not (stored and stored.switched_on_by_id)
    if is_switched_on_now and instance.action == Rule.Action.LET_MERGE and reads_ci(instance):
        _forget_passed_checks(instance.team_id)
    _mark_due(rule.team_id for rule in (stored, instance) if rule and rule.action not in AUTOMATIC)


def after_rule_is_deleted(instance: Rule, **signal: Any) -> None:
    if instance.action not in AUTOMATIC:
        _mark_due([instance.team_id])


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
        _mark_due(Repository.objects.filter(require_owners=True).values_list("team", flat=True))


def _mark_teams_of(user_id: int, *more: int) -> None:
    """Their other teams too, where being in this one can make them a code owner."""
    _mark_due([*Membership.objects.filter(user=user_id).values_list("team", flat=True), *more])


def _mark_due(team_ids: Iterable[int]) -> None:
    for repository in Repository.objects.filter(team__in=set(team_ids)).order_by("pk"):
        if repository.is_gated:
            mark_all_due(repository)


def _forget_passed_checks(team_id: int) -> None:
    """Nothing kept them fresh while no rule read them, so the next poll must see them pass again."""
    current = Revision.objects.filter(pull__repository__team=team_id, pull__state="open", number=F("pull__revision"))
    passed = current.filter(checks__contains=[{"state": "passed"}]).exclude(checks__contains=[{"state": "failed"}])
    passed.update(checks=[], checks_read_at=F("created_at"))
