"""Limiting a decision to one member."""

from uuid import UUID

from reviews.approvals.access import get_approval
from reviews.approvals.deciding import require_pending
from reviews.approvals.models import Approval
from reviews.approvals.rights import is_barred_author
from reviews.audit import log
from reviews.audit.events import Event
from reviews.errors import Forbidden, Invalid
from reviews.teams.access import role_in
from reviews.teams.models import OWNER_ROLES, Role, Team, User


def assignable(team: Team, name: str) -> User:
    owners = User.objects.filter(is_active=True, memberships__team=team, memberships__role__in=OWNER_ROLES)
    if user := owners.filter(username__iexact=name.strip()).first():
        return user
    raise Invalid(f"{name!r} is not an approver or senior of {team}, so cannot be the assignee.")


@log.atomic()
def reassign(*, actor: User, approval_id: UUID | str, assignee: str | None) -> Approval:
    """Sets the one person who may decide an approval. With no assignee, any owner may."""
    approval = get_approval(actor, approval_id, lock=True)
    if role_in(actor, approval.team_id) != Role.SENIOR:
        raise Forbidden(f"Only a senior of {approval.team} can reassign this.")
    require_pending(approval)
    before = approval.assignee
    approval.assignee = assignable(approval.team, assignee) if assignee else None
    if approval.assignee and is_barred_author(approval.assignee, approval):
        raise Invalid(f"{approval.assignee} contributed to this pull request, so cannot be the assignee.")
    approval.is_stuck = False
    approval.save(update_fields=["assignee", "is_stuck"])
    log.record(
        Event.APPROVAL_REASSIGNED,
        actor=actor.as_actor(Role.SENIOR),
        about=approval.about,
        before=before and before.username,
        after=approval.assignee and approval.assignee.username,
    )
    return approval
