"""Who may see and do what in a team. No role outlives a request, and each change reads it afresh from the database."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db.models import Q, QuerySet

from reviews.errors import Forbidden
from reviews.teams.models import OWNER_ROLES, Membership, Role, Team, User


@contextmanager
def roles_read_once(user: User) -> Iterator[None]:
    """Answers the block's questions about this person's roles from one query. The block must change nothing."""
    before, user.read_roles = user.read_roles, roles_of(user)
    try:
        yield
    finally:
        user.read_roles = before


def roles_of(user: User) -> dict[int, str]:
    if user.read_roles is not None:
        return user.read_roles
    return dict(Membership.objects.filter(user=user.pk, user__is_active=True).values_list("team_id", "role"))


def role_in(user: User, team_id: int) -> str | None:
    return roles_of(user).get(team_id)


def may_read(user: User, team_id: int) -> bool:
    """Whether this person may read a team's rows. It agrees with `visible_to`."""
    if user.read_roles is not None:
        return user.reads_everything or team_id in user.read_roles
    return user.reads_everything or Membership.objects.filter(user=user, team=team_id).exists()


def visible_to(user: User, team_field: str = "team") -> Q:
    """A filter for the rows, of any model, whose team this person may read."""
    if user.reads_everything:
        return Q()
    return Q(**{f"{team_field}__in": Membership.objects.filter(user=user).values("team_id")})


def token_reaches(user: User, repository_id: int | None) -> bool:
    """False if the request's token is limited to other repositories. It agrees with `within_token`."""
    return user.only_repositories is None or repository_id in user.only_repositories


def within_token(user: User, repository_field: str) -> Q:
    """A filter for the rows, of any model, whose repository the request's token reaches."""
    return Q() if user.only_repositories is None else Q(**{f"{repository_field}__in": user.only_repositories})


def active_seniors() -> QuerySet[Membership]:
    return Membership.objects.filter(role=Role.SENIOR, user__is_active=True)


def require_owner(user: User, team: Team, to: str) -> str:
    role = role_in(user, team.pk)
    if role is None or role not in OWNER_ROLES:
        raise Forbidden(f"Only an approver or senior of {team} can {to}.")
    return role


def require_admin(actor: User | None, to: str) -> None:
    """Refuses anyone but an admin. No actor means a command, whose operator has the database anyway."""
    if actor and not (actor.is_admin and actor.is_active):
        raise Forbidden(f"Only an admin can {to}.")
