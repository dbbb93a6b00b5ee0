"""GitLab's API."""

from collections.abc import Iterator
from urllib.parse import quote

from reviews.hosts.protocol import Credential, HeadMoved, HostUnavailable, Location, Pull
from reviews.hosts.remote.api import Api, Query, checked_token
from reviews.hosts.remote.replies import Record, Reply

DIFF_REFS = ("base_sha", "start_sha", "head_sha")


def _has_next_page(reply: Reply, page: int) -> bool:
    """Notes are filtered after paging, so a short page need not be the last."""
    return bool(reply.header_number("x-next-page")) or 'rel="next"' in reply.headers.get("link", "")


class GitLabApi(Api):
    def __init__(self, location: Location, credential: Credential) -> None:
        project = f"/projects/{quote(location.name, safe='')}"
        super().__init__("GitLab", location.api_url, project, lambda: checked_token(credential.secret))

    def listing(self, path: str, query: Query | None = None) -> Iterator[Record]:
        for reply in self.pages(path, {"per_page": 100, **(query or {})}, _has_next_page):
            yield from reply.records()

    def prepared(self, pull: Pull) -> Record:
        """The merge request, provided that its diff is ready and is that of `pull.head_sha`."""
        request = self.get(f"~/merge_requests/{pull.ref.number}").record()
        if request.text("sha", pull.head_sha) != pull.head_sha:
            raise HeadMoved(f"Merge request {pull.ref.number} has a newer commit than {pull.head_sha[:12]}.")
        if request.text("diff_refs.head_sha", "") != pull.head_sha:
            raise self.preparing()
        return request

    def preparing(self) -> HostUnavailable:
        return HostUnavailable(f"{self.source} is still preparing the merge request's diff.", retry_after=2)
