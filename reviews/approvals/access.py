"""Who may see an approval, and who may decide what in it. The buttons and the guard ask the same functions."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import Q, QuerySet

from reviews.approvals.models import Approval
from reviews.approvals.standing import Standing
from reviews.errors import NotFound
from reviews.prepared import prepared
from reviews.teams.access import may_read, visible_to
from reviews.teams.models import OWNER_ROLES, Agent, Role, User


def _all_approvals() -> QuerySet[Approval]:
    return Approval.objects.select_related("team", "assignee", "agent")


def visible_approvals(caller: User | Agent) -> QuerySet[Approval]:
    return _all_approvals().filter(Q(agent=caller) if isinstance(caller, Agent) else visible_to(caller))


@prepared
def _approvals_with(approval_id: UUID | str) -> QuerySet[Approval]:
    return _all_approvals().filter(pk=approval_id)


def get_approval(caller: User | Agent, approval_id: UUID | str, *, lock: bool = False) -> Approval:
    if lock:
        # Waits in a statement of its own, so that the next one sees the team and assignee as they are afterwards.
        list(Approval.objects.filter(pk=approval_id).select_for_update(no_key=True).values_list("pk"))
    for approval in _approvals_with(approval_id):
        if approval.agent_id == caller.pk if isinstance(caller, Agent) else may_read(caller, approval.team_id):
            return approval
    raise NotFound("There is no such approval.")


def is_barred_author(user: User, approval: Approval) -> bool:
    return user.has_host_login(approval.barred_login)


def why_barred(user: User, role: str | None, approval: Approval) -> str | None:
    """Why this person, with this role in its team, may decide nothing in the approval."""
    if role not in OWNER_ROLES:
        return f"Only an approver or senior of {approval.team} can decide this."
    if is_barred_author(user, approval):
        return "You are the author of this pull request, so someone else must decide."
    if approval.assignee_id not in (None, user.pk):
        return f"This is assigned to {approval.assignee}."
    return None


def why_not(user: User, role: str | None, standing: Standing) -> str | None:
    """Why someone who is not barred cannot decide this open proposal."""
    if any(signature.user_id == user.pk for signature in standing.signatures):
        return "You have signed this; it needs another person's signature."
    if standing.proposal.needs_senior and role != Role.SENIOR:
        return "This needs a senior."
    return None


def decidable(user: User, role: str | None, approval: Approval, standings: Sequence[Standing]) -> list[Standing]:
    if not approval.is_pending or why_barred(user, role, approval):
        return []
    return [each for each in standings if each.is_open and not why_not(user, role, each)]
