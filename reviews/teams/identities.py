"""How the people of the portal are recognised among those whom a code host or a commit names.

Each side is reduced to marks, such as `id:7` or `email:a@example.com`. Two sides that share a mark are one person, so
Python and SQL can both tell. Ids and logins hold on one host, which is named by its API's URL. Local git's is empty.
"""

import re
from collections.abc import Callable, Iterable

from django.db.models import Q

from reviews.hosts.protocol import Person
from reviews.teams.host_accounts import fold_login
from reviews.teams.models import User

# What GitHub, GitLab and Gitea put in the commits of someone who keeps their address private.
PRIVATE_ADDRESS = re.compile(r"(?:\d+\+)?(?P<login>[^@+]+)@(?:users\.)?noreply\..+")
GITLAB_ID = re.compile(r"^\d+-")


def private_logins(email: str) -> set[str]:
    """The logins that a host's private address may stand for. GitLab's puts an id first, which looks like a login."""
    found = PRIVATE_ADDRESS.fullmatch(fold_login(email))
    return {found["login"], GITLAB_ID.sub("", found["login"])} if found else set()


def marks_of_person(person: Person) -> set[str]:
    """A login beside an id is only an `alias`, which says nothing about a user whose own id is known."""
    marks = _marks("email", [person.email])
    if person.id:
        return marks | _marks("id", [person.id]) | _marks("alias", [person.login])
    return marks | _marks("login", [person.login, *private_logins(person.email)])


def marks_of_user(user: User, host: str) -> set[str]:
    """For someone who has no login on the host, their user name is the best guess."""
    accounts = user.accounts_on(host)
    unresolved = user.unresolved_logins(host) if user.logins_on(host) else {user.username}
    return {
        own_mark(user),
        *_marks("id", (each.id for each in accounts)),
        *_marks("email", [*user.addresses, *(each.email for each in accounts)]),
        *_marks("login", [*unresolved, *(name for each in accounts for name in each.logins)]),
        *_marks("alias", unresolved),
    }


def own_mark(user: User) -> str:
    return f"user:{user.pk}"


def on_each_host(user: User, host_field: str, condition: Callable[[str], Q]) -> Q:
    """Joins a condition for each host where the person has an account with the one for all other hosts."""
    hosts = sorted({each.host for each in user.accounts})
    found = ~Q(**{f"{host_field}__in": hosts}) & condition("") if hosts else condition("")
    for host in hosts:
        found |= Q(**{host_field: host}) & condition(host)
    return found


def linked_on(user: User, host_field: str) -> Q:
    """`User.is_linked_on` as a filter."""
    hosts = sorted({"", *(each.host for each in user.links)})
    if user.typed_logins:
        return ~Q(**{f"{host_field}__in": [host for host in hosts if not user.is_linked_on(host)]})
    return Q(**{f"{host_field}__in": [host for host in hosts if user.is_linked_on(host)]})


def _marks(kind: str, values: Iterable[str]) -> set[str]:
    return {f"{kind}:{fold_login(value)}" for value in values if value}
