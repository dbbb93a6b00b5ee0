"""How the people of the portal are recognised among those whom a code host or a commit names.

Each side is reduced to marks, such as `id:7` or `email:a@example.com`. Two sides that share a mark are one person, so
Python and SQL can both tell. Ids and logins hold on one host, which is named by its API's URL. Local git's is empty.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from django.db.models import Q

from reviews.hosts.protocol import Person

if TYPE_CHECKING:
    from reviews.teams.models import User

# What GitHub, GitLab and Gitea put in the commits of someone who keeps their address private.
PRIVATE_ADDRESS = re.compile(r"(?:\d+\+)?(?P<login>[^@+]+)@(?:users\.)?noreply\..+")
GITLAB_ID = re.compile(r"^\d+-")


@dataclass(frozen=True)
class HostAccount:
    """A person's account on one host."""

    host: str
    id: str  # Empty if the host has no account with a typed login.
    login: str
    email: str = ""
    linked_as: str = ""  # Its login when it was linked, folded. Someone else may have that one by now.
    is_picked: bool = True  # By an admin. Otherwise it was looked up for a typed login, and goes when that does.

    def __str__(self) -> str:
        return f"{self.login} on {urlsplit(self.host).netloc.removeprefix('api.')}"

    @property
    def logins(self) -> set[str]:
        return {self.linked_as, fold_login(self.login)}


def fold_login(login: str) -> str:
    """The form in which logins and addresses are compared. SQL's `lower` folds otherwise, as with ß."""
    return unicodedata.normalize("NFKC", login).casefold()


def logins_in(typed: str) -> set[str]:
    return {fold_login(login.strip().removeprefix("@")) for login in re.split("[,;]", typed)} - {""}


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


def marks_of_user(user: "User", host: str) -> set[str]:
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


def own_mark(user: "User") -> str:
    return f"user:{user.pk}"


def on_each_host(user: "User", host_field: str, condition: Callable[[str], Q]) -> Q:
    """Joins a condition for each host where the person has an account with the one for all other hosts."""
    hosts = sorted({each.host for each in user.accounts})
    found = ~Q(**{f"{host_field}__in": hosts}) & condition("") if hosts else condition("")
    for host in hosts:
        found |= Q(**{host_field: host}) & condition(host)
    return found


def linked_on(user: "User", host_field: str) -> Q:
    """`User.is_linked_on` as a filter."""
    hosts = sorted({"", *(each.host for each in user.links)})
    if user.typed_logins:
        return ~Q(**{f"{host_field}__in": [host for host in hosts if not user.is_linked_on(host)]})
    return Q(**{f"{host_field}__in": [host for host in hosts if user.is_linked_on(host)]})


def _marks(kind: str, values: Iterable[str]) -> set[str]:
    return {f"{kind}:{fold_login(value)}" for value in values if value}
