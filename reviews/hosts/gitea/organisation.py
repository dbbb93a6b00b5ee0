"""The repositories of an organisation on Gitea or Forgejo."""

from collections.abc import Iterator

from reviews.hosts.gitea.api import GiteaApi
from reviews.hosts.protocol import Credential, ListedRepository, Location
from reviews.hosts.remote.account import Account
from reviews.hosts.remote.replies import Record


class GiteaOrganisation:
    def __init__(self, location: Location, credential: Credential) -> None:
        self._api = GiteaApi(location, credential)
        self._name = location.name

    def check_access(self) -> str:
        return Account("", lambda: self._api.get("/user").record()).identify()

    def host_id(self) -> int:
        return self._api.get(f"/users/{self._name}").record().number("id")

    def repositories(self) -> Iterator[ListedRepository]:
        """Searches by owner. The organisation's own listing needs another scope, and a push reorders its pages."""
        query = {"uid": str(self.host_id()), "exclusive": "true", "sort": "id", "order": "asc"}
        return map(read_listed, self._api.listing("/repos/search", query, "data"))

    def find(self, name: str) -> ListedRepository | None:
        reply = self._api.get_unless((404,), f"/repos/{name}")
        return read_listed(reply.record()) if reply else None


def read_listed(repository: Record) -> ListedRepository:
    return ListedRepository(
        repository.number("id"),
        repository.text("full_name"),
        is_archived=repository.flag("archived"),
        takes_pulls=repository.flag("has_pull_requests", True) and not repository.flag("mirror"),
        may_push=repository.flag("permissions.push"),
        created_at=repository.time("created_at"),
        default_branch=repository.text("default_branch", ""),
    )
