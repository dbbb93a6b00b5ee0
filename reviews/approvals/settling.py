"""Settles, expires and escalates approvals."""

from collections.abc import Sequence
from datetime import datetime
from functools import reduce
from operator import or_

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from reviews.approvals.absence import follow_absences
from reviews.approvals.models import Approval, Proposal
from reviews.approvals.rights import independent_of
from reviews.approvals.routing import may_decide_if_assigned, stand_in
from reviews.approvals.state import ProposalState, proposal_states
from reviews.audit import log
from reviews.audit.events import Event
from reviews.jobs.kinds import Kind
from reviews.jobs.queue import owner_of, schedule
from reviews.teams.models import OWNER_ROLES, Membership, Role, User

Status = Approval.Status
SWEEP_BATCH = 200
CLOSING_EVENTS = {
    Status.STALE: Event.APPROVAL_STALE,
    Status.CANCELLED: Event.APPROVAL_CANCELLED,
}


def _settle(approval: Approval, status: Status) -> None:
    approval.status, approval.settled_at = status, timezone.now()
    approval.save(update_fields=["status", "settled_at"])
    if approval.on_settled:
        subject = approval.pk if approval.is_reply else approval.thread  # Several answers can wait on one thread.
        schedule(Kind(approval.on_settled), subject, owner=owner_of(approval.team_id, approval.host))


def settle_if_complete(approval: Approval, current: Sequence[ProposalState]) -> None:
    """Settles an approval whose proposals are all decided. One that has none yet goes on waiting."""
    if current and not any(each.is_open for each in current):
        _settle(approval, Status.DECIDED)


def lock_pending(approvals: QuerySet[Approval], *, skip_locked: bool = False) -> QuerySet[Approval]:
    return _locked(approvals.filter(status=Status.PENDING), skip_locked=skip_locked)


def lock_open(approvals: QuerySet[Approval]) -> QuerySet[Approval]:
    return _locked(approvals.filter(status__in=Approval.OPEN))


def _locked(approvals: QuerySet[Approval], *, skip_locked: bool = False) -> QuerySet[Approval]:
    return approvals.select_related("team").select_for_update(of=["self"], no_key=True, skip_locked=skip_locked)


@log.atomic()
def close_pending(approvals: QuerySet[Approval], status: Status, cause: str) -> None:
    for approval in lock_open(approvals):
        _settle(approval, status)
        log.record(CLOSING_EVENTS[status], about=approval.about, cause=cause)


@log.atomic()
def expire(approvals: QuerySet[Approval], now: datetime | None = None) -> int:
    overdue = lock_pending(approvals.filter(expires_at__lte=now or timezone.now()), skip_locked=True)[:SWEEP_BATCH]
    for approval in overdue:
        _settle(approval, Status.EXPIRED)
        log.record(Event.APPROVAL_EXPIRED, actor=None, about=approval.about, expires_at=approval.expires_at)
    return len(overdue)


def _may_be_stuck() -> Q:
    """Narrows down in SQL what `_is_stuck` is asked about."""
    membership = Membership.objects.filter(team=OuterRef("team"), user=OuterRef("assignee"), user__is_active=True)
    proposals = Proposal.objects.filter(approval=OuterRef("pk"))
    waiting = Approval.objects.filter(status=Status.PENDING, is_stuck=False)
    assignees = User.objects.filter(pk__in=waiting.values("assignee"))
    return Q(assignee__isnull=False, is_stuck=False) & Q(
        ~Exists(membership.filter(role__in=OWNER_ROLES))
        | (Exists(proposals.filter(needs_senior=True)) & ~Exists(membership.filter(role=Role.SENIOR)))
        | Exists(proposals.filter(decisions__user=OuterRef("assignee")))
        | reduce(or_, (Q(assignee=user) & ~independent_of(user) for user in assignees), Q())
        | Q(assignee__is_away=True)
    )


def _is_stuck(approval: Approval) -> bool:
    """Whether the assignee cannot finish it. Nobody else may, so it would expire unless a senior reassigned it."""
    user = approval.assignee
    if user is None:
        return False
    states = proposal_states(approval)

    def can_finish(person: User) -> bool:
        return may_decide_if_assigned(person, approval, states)

    return stand_in(user, can_finish) is None if user.is_away else not can_finish(user)


@log.atomic()
def escalate_waiting() -> None:
    """Escalates an approval once for waiting long, and once for each assignee who cannot finish it."""
    now = timezone.now()
    for approval in lock_pending(Approval.objects.filter(_may_be_stuck()), skip_locked=True):
        if _is_stuck(approval):
            approval.is_stuck = True
            _escalate(approval, now)
    waited = Approval.objects.filter(created_at__lte=now - F("team__escalate_after"), escalated_at=None)
    for approval in lock_pending(waited, skip_locked=True)[:SWEEP_BATCH]:
        _escalate(approval, now)


def _escalate(approval: Approval, now: datetime) -> None:
    approval.escalated_at = now
    approval.save(update_fields=["escalated_at", "is_stuck"])
    log.record(Event.APPROVAL_ESCALATED, about=approval.about)


def settle_overdue() -> None:
    while expire(Approval.objects.all()) == SWEEP_BATCH:
        pass
    follow_absences()
    escalate_waiting()
