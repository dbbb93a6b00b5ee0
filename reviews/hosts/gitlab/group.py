"""The projects of a GitLab group and its subgroups."""

from collections.abc import Iterator
from urllib.parse import quote

from reviews.hosts.gitlab.api import GitLabApi
from reviews.hosts.protocol import Credential, ListedRepository, Location
from reviews.hosts.remote.account import Account
from reviews.hosts.remote.replies import Record

# Projects of other groups that are shared with this one would be listed too, by default.
_QUERY = {"include_subgroups": "true", "with_shared": "false", "order_by": "id", "sort": "asc"}


class GitLabGroup:
    def __init__(self, location: Location, credential: Credential) -> None:
        self._api = GitLabApi(location, credential)
        self._name = location.name

    def check_access(self) -> str:
        return Account("", lambda: self._api.get("/user").record()).identify()

    def host_id(self) -> int:
        return self._api.get(f"/groups/{quote(self._name, safe='')}", {"with_projects": "false"}).record().number("id")

    def repositories(self) -> Iterator[ListedRepository]:
        return map(read_listed, self._api.listing(f"/groups/{quote(self._name, safe='')}/projects", _QUERY))

    def find(self, name: str) -> ListedRepository | None:
        reply = self._api.get_unless((404,), f"/projects/{quote(name, safe='')}")
        return read_listed(reply.record()) if reply else None


def read_listed(project: Record) -> ListedRepository:
    return ListedRepository(
        project.number("id"),
        project.text("path_with_namespace"),
        is_archived=project.flag("archived") or project.has("marked_for_deletion_on"),
        takes_pulls=project.text("merge_requests_access_level", "") != "disabled",
        created_at=project.time("created_at"),
        default_branch=project.text("default_branch", ""),
    )
