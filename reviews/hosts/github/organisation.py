"""The repositories of a GitHub organisation, as a token or an App's installation sees them."""

from collections.abc import Iterator
from functools import lru_cache

from reviews.hosts.github.api import GitHubApi
from reviews.hosts.protocol import Credential, HostRefused, ListedRepository, Location
from reviews.hosts.remote.account import Account
from reviews.hosts.remote.replies import Record

TESTED_AGAIN = 10  # At each listing. What a token covers can change, and testing all of it would use up its quota.


@lru_cache(maxsize=256)
def _tested(location: Location, credential: Credential) -> dict[int, bool]:
    """Whether a fine-grained token may post to each public repository, by its id, with the oldest answer first."""
    return {}


class GitHubOrganisation:
    """A fine-grained token reads every public repository. Those that it was not given are treated as hidden from it."""

    def __init__(self, location: Location, credential: Credential) -> None:
        self._api = GitHubApi(location, credential)
        self._name = location.name
        self._is_fine_grained = credential.secret.strip().startswith("github_pat_")
        self._tested = _tested(location, credential)

    def check_access(self) -> str:
        if app := self._api.app:
            app.check_permissions()
        return Account("", lambda: self._api.get(app.user_path() if app else "/user").record()).identify()

    def host_id(self) -> int:
        return self._api.get(f"/orgs/{self._name}").record().number("id")

    def repositories(self) -> Iterator[ListedRepository]:
        if self._api.app:
            return map(self._read, self._api.listing("/installation/repositories", key="repositories"))
        return map(self._read, self._given())

    def _given(self) -> Iterator[Record]:
        for host_id in list(self._tested)[:TESTED_AGAIN]:
            self._tested.pop(host_id, None)
        outcomes = set()
        # Oldest first, so that one made meanwhile does not shift the pages.
        for repository in self._api.listing(f"/orgs/{self._name}/repos", {"sort": "created", "direction": "asc"}):
            outcomes.add(is_given := self._is_given(repository))
            if is_given:
                yield repository
        if outcomes == {False}:
            raise HostRefused(f"The token was not given Pull requests (write) on any repository of {self._name}.")

    def find(self, name: str) -> ListedRepository | None:
        reply = self._api.get_unless((404, 451), f"/repos/{name}")
        if reply is None:
            return None
        repository = reply.record()
        self._tested.pop(repository.number("id"), None)
        return self._read(repository) if self._is_given(repository) else None

    def _is_given(self, repository: Record) -> bool:
        if not self._is_fine_grained or repository.flag("private") or repository.flag("archived"):
            return True
        host_id = repository.number("id")
        if (may_post := self._tested.get(host_id)) is None:
            may_post = self._tested[host_id] = self._api.may_post(f"/repositories/{host_id}")
        return may_post

    def _read(self, repository: Record) -> ListedRepository:
        return ListedRepository(
            repository.number("id"),
            repository.text("full_name"),
            is_archived=repository.flag("archived"),
            may_push=bool(self._api.app) or repository.flag("permissions.push", True),  # An App has no role.
            created_at=repository.time("created_at"),
        )
