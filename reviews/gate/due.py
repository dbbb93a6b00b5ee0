"""Marks a gate as due, in the transaction that changes what it rests on."""

from collections.abc import Iterable
from typing import Any

from django.db.models import F
from django.utils import timezone

from reviews.approvals.models import Rule
from reviews.approvals.policy import AUTOMATIC
from reviews.gate.models import Gate
from reviews.gate.rules import reads_ci
from reviews.jobs.queue import Lane, enqueue_on_commit
from reviews.pulls.models import PullRequest, Revision
from reviews.repositories.models import Repository
from reviews.teams.models import Membership, Team, User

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
