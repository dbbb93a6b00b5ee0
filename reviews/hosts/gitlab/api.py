"""GitLab's API."""

from collections.abc import Iterator, Mapping
from itertools import chain
from urllib.parse import quote

from reviews.hosts.protocol import Credential, HeadMoved, HostUnavailable, Location, Pull
from reviews.hosts.remote.api import Api, Query, checked_token
from reviews.hosts.remote.replies import OddReply, Record, Reply
from reviews.text import shorten

DIFF_REFS = ("base_sha", "start_sha", "head_sha")


def _has_next_page(reply: Reply, page: int) -> bool:
    """Goes by the headers: notes are filtered after paging, so a short page need not be the last."""
    return bool(reply.header_number("x-next-page")) or 'rel="next"' in reply.headers.get("link", "")


class GitLabApi(Api):
    def __init__(self, location: Location, credential: Credential) -> None:
        project = f"/projects/{location.host_id or quote(location.name, safe='')}"
        super().__init__(
            "GitLab", location.api_url, project, lambda: checked_token(credential.secret), host_id=location.host_id
        )
        root = location.api_url.removesuffix("/v4")
        self._graphql = Api("GitLab", root, "", lambda: checked_token(credential.secret))

    def query(self, query: str, variables: Mapping[str, object]) -> Record:
        answer = self._graphql.write("POST", "/graphql", {"query": query, "variables": variables}).record()
        for error in answer.records("errors"):
            raise HostUnavailable(f"{self.source} failed a query: {shorten(error.text('message', ''), 300)}")
        return answer

    def mutate(self, name: str, input_type: str, fields: Mapping[str, object]) -> str:
        """Runs a GraphQL mutation. Returns GitLab's reasons for refusing it, or nothing if it was done."""
        query = f"mutation($input: {input_type}!) {{ {name}(input: $input) {{ errors }} }}"
        answer = self._graphql.write("POST", "/graphql", {"query": query, "variables": {"input": fields}}).record()
        errors = [error.text("message", "") for error in answer.records("errors")] + answer.texts(f"data.{name}.errors")
        if not errors and not answer.has(f"data.{name}"):
            raise OddReply(self.source, f"has no {name!r}")
        return shorten("; ".join(errors), 300)

    def paged(self, path: str, query: Query | None = None) -> Iterator[list[Record]]:
        return map(Reply.records, self.pages(path, {"per_page": 100, **(query or {})}, _has_next_page))

    def listing(self, path: str, query: Query | None = None) -> Iterator[Record]:
        return chain.from_iterable(self.paged(path, query))

    def prepared(self, pull: Pull) -> Record:
        """Reads the merge request again, and raises unless its diff is ready and has the same head and base branch."""
        request = self.get(f"~/merge_requests/{pull.ref.number}").record()
        if request.text("sha", pull.head_sha) != pull.head_sha:
            raise HeadMoved(f"Merge request {pull.ref.number} has a newer commit than {pull.head_sha[:12]}.")
        if pull.ref.base_ref not in ("", request.text("target_branch")):
            raise HeadMoved(f"Merge request {pull.ref.number} is no longer against {pull.ref.base_ref}.")
        if request.text("diff_refs.head_sha", "") != pull.head_sha:
            raise self.preparing()
        return request

    def preparing(self) -> HostUnavailable:
        return HostUnavailable(f"{self.source} is still preparing the merge request's diff.", retry_after=2)
