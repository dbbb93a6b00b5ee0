"""Finds the people whom CODEOWNERS names."""

import re
from collections import defaultdict
from collections.abc import Sequence

from reviews.teams.identities import fold_login
from reviews.teams.models import OWNER_ROLES, Membership, User


def approvers_named(names: Sequence[str], team_id: int, host: str) -> dict[str, list[User]]:
    """For each owner, the team's approvers and seniors whom it means.

    The host is not asked who is in a group. `@org/payments` means those who are also in a team here called Payments.
    """
    if not names:
        return {}
    deciders = Membership.objects.filter(team=team_id, role__in=OWNER_ROLES, user__is_active=True)
    people: dict[str, dict[User, None]] = defaultdict(dict)
    for member in Membership.objects.filter(user__in=deciders.values("user")).select_related("user", "team"):
        user = member.user
        for key in (*(f"@{login}" for login in user.logins_on(host)), *user.addresses, _group(member.team.name)):
            people[key][user] = None
    return {name: list(people[_group(name) if "/" in name else fold_login(name)]) for name in names}


def _group(name: str) -> str:
    return "/" + re.sub(r"[\W_]+", "-", fold_login(name.rpartition("/")[2])).strip("-")
