"""Going away and coming back, and the waiting work that moves with it."""

from datetime import datetime

from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import OuterRef, Q, QuerySet
from django.utils import timezone

from reviews.approvals.models import Approval
from reviews.approvals.routing import may_decide_if_assigned, route, routed_names, stand_in
from reviews.approvals.state import proposal_states
from reviews.audit import log
from reviews.audit.events import Event
from reviews.errors import Invalid
from reviews.teams.models import OWNER_ROLES, Membership, User


def possible_deputies(user: User) -> QuerySet[User]:
    """The other approvers and seniors of the teams in which this person decides."""
    deciders = Membership.objects.filter(role__in=OWNER_ROLES)
    colleagues = deciders.filter(team__in=deciders.filter(user=user).values("team"))
    return User.objects.filter(pk__in=colleagues.values("user"), is_active=True).exclude(pk=user.pk)


@log.atomic()
def go_away(*, actor: User, deputy: User | None, back_at: datetime | None = None) -> int:
    """Marks a person away, or changes their deputy or their return. Returns how many approvals moved."""
    if deputy and not possible_deputies(actor).filter(pk=deputy.pk).exists():
        raise Invalid(f"{deputy} decides in none of your teams, so cannot be your deputy.")
    if back_at and back_at <= timezone.now():
        raise Invalid("The day that you are back must be after today.")
    actor.is_away, actor.deputy, actor.back_at = True, deputy, back_at
    actor.save(update_fields=["is_away", "deputy", "back_at"])
    return _move_work(actor, f"{actor} is away.")


@log.atomic()
def come_back(*, actor: User) -> int:
    """Ends an absence. What was routed comes back, and what was assigned to the deputy stays with them."""
    actor.is_away, actor.back_at = False, None
    actor.save(update_fields=["is_away", "back_at"])
    return _move_work(actor, f"{actor} is back.")


def follow_absences() -> None:
    """Ends the absences that are over, and moves what is with a person who is away or can no longer decide."""
    away = list(User.objects.filter(is_away=True))
    for user in away:
        if user.back_at and user.back_at <= timezone.now():
            with log.atomic():
                for locked in User.objects.filter(pk=user.pk, back_at=user.back_at).select_for_update(no_key=True):
                    come_back(actor=locked)
    if away:
        ids = [user.pk for user in away]
        _move(Q(assignee__in=ids, is_stuck=False) | Q(routed_to__overlap=ids), "Its owner is away.", skip_locked=True)
    deciders = Membership.objects.filter(team=OuterRef("team"), role__in=OWNER_ROLES, user__is_active=True)
    with_others = ~Q(routed_to=[]) & ~Q(routed_to__contained_by=ArraySubquery(deciders.values("user")))
    _move(with_others, "Someone that it was routed to can no longer decide.", skip_locked=True)


def _move_work(user: User, cause: str) -> int:
    """Looks at the work of everyone who is away too, since this person may be in their line of deputies."""
    ids = [user.pk, *User.objects.filter(is_away=True).values_list("pk", flat=True)]
    return _move(Q(assignee__in=ids) | Q(code_owners__overlap=ids), cause)


@log.atomic()
def _move(which: Q, cause: str, *, skip_locked: bool = False) -> int:
    pending = Approval.objects.filter(which, status=Approval.Status.PENDING).select_related("team").order_by("pk")
    locked = pending.select_for_update(of=["self"], no_key=True, skip_locked=skip_locked)
    return sum(_hand_over(approval) | _reroute(approval, cause) for approval in locked)


def _hand_over(approval: Approval) -> bool:
    """With no deputy who can finish it, it stays and escalates: opening it to all would undo the assignment."""
    before = approval.assignee
    if before is None or not before.is_away:
        return False
    states = proposal_states(approval)
    if (deputy := stand_in(before, lambda user: may_decide_if_assigned(user, approval, states))) is None:
        return False
    approval.assignee, approval.is_stuck = deputy, False
    approval.save(update_fields=["assignee", "is_stuck"])
    cause = f"{before} is away."
    log.record(
        Event.APPROVAL_REASSIGNED, about=approval.about, before=before.username, after=deputy.username, cause=cause
    )
    return True


def _reroute(approval: Approval, cause: str) -> bool:
    if not approval.code_owners:
        return False
    before = routed_names(approval)
    route(approval, User.objects.filter(pk__in=approval.code_owners))
    if (after := routed_names(approval)) == before:
        return False
    approval.save(update_fields=["routed_to"])
    log.record(Event.APPROVAL_REROUTED, about=approval.about, before=before, after=after, cause=cause)
    return True
