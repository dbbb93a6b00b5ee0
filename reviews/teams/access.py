"""Who may see and do what in a team. Always read from the database, so a change of role counts at once."""

from django.db.models import Q

from reviews.errors import Forbidden
from reviews.teams.models import OWNER_ROLES, Membership, Team, User


def role_in(user: User, team_id: int) -> str | None:
    members = Membership.objects.filter(user=user, user__is_active=True, team_id=team_id)
    return members.values_list("role", flat=True).first()


def roles_of(user: User) -> dict[int, str]:
    return dict(Membership.objects.filter(user=user, user__is_active=True).values_list("team_id", "role"))


def visible_to(user: User, team_field: str = "team") -> Q:
    """A filter for the rows, of any model, whose team this person may read."""
    if user.reads_everything:
        return Q()
    return Q(**{f"{team_field}__in": Membership.objects.filter(user=user).values("team_id")})


def require_owner(user: User, team: Team, to: str) -> str:
    role = role_in(user, team.pk)
    if role is None or role not in OWNER_ROLES:
        raise Forbidden(f"Only an approver or senior of {team} can {to}.")
    return role
