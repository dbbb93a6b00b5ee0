"""Fetches the approvals that a caller may see."""

from uuid import UUID

from django.db.models import QuerySet

from reviews.approvals.models import Approval
from reviews.errors import NotFound
from reviews.teams.access import may_read, token_reaches, visible_to, within_token
from reviews.teams.models import Agent, User


def _all_approvals() -> QuerySet[Approval]:
    return Approval.objects.select_related("team", "assignee", "agent")


def visible_approvals(caller: User | Agent) -> QuerySet[Approval]:
    if isinstance(caller, Agent):
        return _all_approvals().filter(agent=caller)
    return _all_approvals().filter(visible_to(caller), within_token(caller, "context__repository_id"))


def _may_read(caller: User | Agent, approval: Approval) -> bool:
    if isinstance(caller, Agent):
        return approval.agent_id == caller.pk
    return token_reaches(caller, approval.context.get("repository_id")) and may_read(caller, approval.team_id)


def get_approval(caller: User | Agent, approval_id: UUID | str, *, lock: bool = False) -> Approval:
    if lock:
        # Waits in a statement of its own, so that the next one sees the team and assignee as they are afterwards.
        list(Approval.objects.filter(pk=approval_id).select_for_update(no_key=True).values_list("pk"))
    for approval in _all_approvals().filter(pk=approval_id):
        if _may_read(caller, approval):
            return approval
    raise NotFound("There is no such approval.")
