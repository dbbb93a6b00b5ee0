"""Links between people and their accounts on the code hosts."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from django.db.models import QuerySet

from reviews.audit import log, origin
from reviews.hosts.protocol import HostError, HostRefused, Person
from reviews.jobs.kinds import Kind
from reviews.jobs.queue import SITE, schedule
from reviews.pulls import contributors
from reviews.pulls.access import lock_pull
from reviews.pulls.models import PullRequest
from reviews.repositories.models import Repository
from reviews.teams.host_accounts import HostAccount, fold_login
from reviews.teams.models import OWNER_ROLES, Linkable, User

logger = logging.getLogger(__name__)


LISTING_SECONDS = 15  # No further organisation is asked after this, so that a page comes before a proxy gives up.


class Directory:
    """The people on one host, as the credentials of its repositories see them. Ask it outside a transaction."""

    def __init__(self, repositories: Sequence[Repository]) -> None:
        self._repositories = repositories
        self.host = repositories[0].api_url
        self.name = urlsplit(repositories[0].url).netloc
        self.teams = {each.team_id for each in repositories}
        self.problems: list[str] = []  # Why `members` may lack someone.

    @cached_property
    def _one_of_each_owner(self) -> dict[str, Repository]:
        in_order = sorted(self._repositories, key=lambda each: not each.poll_error)  # One that works comes last.
        return {each.path.rpartition("/")[0]: each for each in in_order}

    @cached_property
    def members(self) -> dict[str, Person]:
        """By folded login."""
        found: dict[str, Person] = {}
        stop_at = time.monotonic() + LISTING_SECONDS
        for owner, repository in sorted(self._one_of_each_owner.items()):
            if time.monotonic() > stop_at:
                self.problems.append(f"There was no time to list the members of {owner} and those after it.")
                break
            try:
                found |= {fold_login(each.login): each for each in repository.host().members()}
            except HostError as error:
                self.problems.append(f"The members of {owner} could not be listed. {error}")
        return dict(sorted(found.items()))

    def find(self, login: str) -> Person | None:
        """Finds anyone with an account, whether a member or not. It raises HostError if the host will not say."""
        if member := self.members.get(fold_login(login)):
            return member
        *others, last = self._one_of_each_owner.values()
        for repository in others:
            try:
                return repository.host().person(login)
            except HostRefused:
                continue
        return last.host().person(login)

    def account_of(self, person: Person, linked_as: str, *, is_picked: bool) -> HostAccount:
        return HostAccount(self.host, person.id, person.login, person.email, fold_login(linked_as), is_picked)


def _on_hosts() -> QuerySet[Repository]:
    return Repository.objects.filter(is_active=True).exclude(api_url="")


def directories() -> list[Directory]:
    by_host = defaultdict(list)
    for repository in _on_hosts().select_related("connection").order_by("api_url", "pk"):
        by_host[repository.api_url].append(repository)
    return [Directory(repositories) for repositories in by_host.values()]


def hosts_needing_links(repositories: QuerySet[Repository] | None = None) -> dict[int, set[str]]:
    """For each team, the hosts where one of its gates takes no approval from someone who is not linked."""
    active = (Repository.objects.all() if repositories is None else repositories).filter(is_active=True)
    strict = active.filter(authors_may_decide=False).exclude(gate=Repository.GateMode.OFF)
    found = defaultdict(set)
    for team_id, host in strict.values_list("team", "api_url").order_by().distinct():
        found[team_id].add(host)
    return dict(found)


def lacks_link(person: Linkable, team_id: int | None, role: str, needed: Mapping[int, set[str]]) -> bool:
    """`needed` is from `hosts_needing_links`."""
    return role in OWNER_ROLES and not all(map(person.is_linked_on, needed.get(team_id or 0, ())))


def set_accounts(person: Linkable, host: str, accounts: Iterable[HostAccount]) -> None:
    """Makes these a person's only accounts on the host, unsaved. A typed login that says otherwise is dropped."""
    accounts = list(accounts)
    dropped = person.typed_logins - {name for each in accounts for name in each.logins}
    elsewhere = [
        replace(each, is_picked=True) if each.id and each.linked_as in dropped else each
        for each in person.links
        if each.host != host
    ]
    if dropped:
        person.host_login = ", ".join(sorted(person.typed_logins - dropped))
    person.host_accounts = [asdict(each) for each in (*elsewhere, *accounts)]


def request_look_up() -> None:
    if _on_hosts().exists():
        schedule(Kind.HOST_ACCOUNTS, SITE)


def look_up_accounts() -> None:
    """Learns the id behind each typed login, so that a rename frees nobody, and the new logins of linked members."""
    for directory in directories():
        people = User.objects.filter(is_active=True, memberships__team__in=directory.teams).distinct()
        try:
            for user in people.exclude(host_login="", host_accounts=[]):
                _store(user, list(_as_on_host(user, directory)))
        except HostError as error:
            logger.warning("People's accounts on %s were not looked up: %s", directory.name, error)


def _as_on_host(user: User, directory: Directory) -> Iterator[HostAccount]:
    by_id = {each.id: each for each in directory.members.values() if each.id}
    for account in user.links:
        now = by_id.get(account.id) if account.host == directory.host else None
        if account.id or account.host != directory.host:
            yield replace(account, login=now.login, email=now.email or account.email) if now else account
    unknown = user.unknown_logins(directory.host)
    for login in sorted(user.unresolved_logins(directory.host)):
        find = directory.members.get if login in unknown else directory.find  # Any stranger may take a free login.
        with suppress(HostRefused):  # Then the login counts as it was typed.
            yield directory.account_of(find(login) or Person(login), login, is_picked=False)


def _store(seen: User, accounts: Sequence[HostAccount]) -> None:
    """Stores nothing if an admin changed the person while the host was being asked."""
    if set(accounts) != {HostAccount(**each) for each in seen.host_accounts}:
        with log.atomic():
            as_seen = User.objects.filter(pk=seen.pk, host_login=seen.host_login, host_accounts=seen.host_accounts)
            for user in as_seen.select_for_update(no_key=True):
                user.host_accounts = [asdict(each) for each in accounts]
                user.save(update_fields=["host_accounts"])


def before_user_is_saved(instance: User, update_fields: frozenset[str] | None, **signal: Any) -> None:
    if signal.get("raw") or (update_fields and User.IDENTIFYING.isdisjoint(update_fields)):
        return
    stored = User.objects.filter(pk=instance.pk).first() if instance.pk else None
    if instance.typed_logins - (stored.typed_logins if stored else set()):
        request_look_up()
    actor = origin.current().who()
    is_changed = any(getattr(stored, name, None) != getattr(instance, name) for name in User.IDENTIFYING)
    if stored and is_changed and actor and actor.id == stored.pk:
        _keep_contributions(stored)


def _keep_contributions(user: User) -> None:
    """An admin who changes their own links or addresses stays a contributor wherever they are one now."""
    theirs = PullRequest.objects.exclude(state="merged").filter(contributors.contributed(user))
    for repository_id, pull_id in theirs.order_by("repository_id", "pk").values_list("repository", "pk"):
        lock_pull(repository_id, pull_id)
        row = PullRequest.objects.select_related("repository").get(pk=pull_id)
        contributors.bind(row, user)
        row.save(update_fields=["contributors"])
        contributors.update_approvals(row)
