"""Changing an outside agent. What it has asked for moves with it to another team."""

from reviews.approvals.models import Approval
from reviews.audit import log
from reviews.teams.access import require_admin
from reviews.teams.models import Agent, User
from reviews.teams.people import require_valid


@log.atomic()
def update_agent(*, actor: User | None, agent: Agent) -> None:
    """Stores the agent's name, team and switch. No actor means a command."""
    require_admin(actor, "change an agent")
    require_valid(agent)
    Agent.objects.filter(pk=agent.pk).update(name=agent.name, team=agent.team, is_active=agent.is_active)
    Approval.objects.filter(agent=agent, status=Approval.Status.PENDING).move_to(agent.team)
