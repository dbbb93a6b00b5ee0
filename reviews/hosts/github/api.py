"""GitHub's API, signed in by token or as an App."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from reviews.hosts.github.app import App, repository_path
from reviews.hosts.protocol import Credential, HostRefused, HostUnavailable, Location
from reviews.hosts.remote.api import Api, Query, checked_token
from reviews.hosts.remote.failures import Refusal
from reviews.hosts.remote.replies import Record, Reply
from reviews.text import shorten

# The oldest version, which every supported Enterprise Server knows.
_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}


def _links_to_more(reply: Reply, page: int) -> bool:
    return 'rel="next"' in reply.headers.get("link", "")


@lru_cache(maxsize=256)
def _organisation_app(api_url: str, credential: Credential) -> App:
    """One for all of an organisation's repositories, so that they share a token and its quota is counted once."""
    return App(Location("github", credential.organisation, "", api_url), credential, _HEADERS)


class Denied(HostRefused):
    """The credential lacks the permission for a GraphQL request."""


class GitHubApi(Api):
    def __init__(self, location: Location, credential: Credential) -> None:
        self.app = App(location, credential, _HEADERS) if credential.app_id else None
        if self.app and credential.organisation:
            self.app = _organisation_app(location.api_url, credential)
        token = self.app.token if self.app else lambda: checked_token(credential.secret)
        super().__init__(
            "GitHub", location.api_url, repository_path(location), token, headers=_HEADERS, host_id=location.host_id
        )
        # Named apart, because it has a rate limit of its own.
        self._graphql = Api("GitHub's GraphQL API", location.api_url.removesuffix("/v3"), "", token)

    def graphql(self, query: str, variables: Mapping[str, object]) -> Record:
        """Runs a query or a mutation, and raises for the errors that come with a status of 200."""
        answer = self._graphql.write("POST", "/graphql", {"query": query, "variables": variables}).record()
        for error in answer.records("errors"):
            kind, message = error.text("type", ""), f"{self._graphql.source}: {shorten(error.text('message', ''), 300)}"
            if kind in ("FORBIDDEN", "INSUFFICIENT_SCOPES"):
                raise Denied(message)
            if kind in ("NOT_FOUND", "UNPROCESSABLE"):
                raise HostRefused(message)
            raise HostUnavailable(message, retry_after=60 if kind.startswith("RATE_LIMIT") else None)
        return answer

    def may_post(self, repository: str = "~") -> bool:
        """Deletes a review that cannot exist. A token without Pull requests (write) there gets 403, and others 404."""
        try:
            self.write("DELETE", f"{repository}/pulls/0/reviews/0")
        except Refusal as refusal:
            if refusal.status == 401:
                raise
            return refusal.status != 403
        return True

    def listing(self, path: str, query: Query | None = None, *, key: str = "") -> Iterator[Record]:
        for reply in self.pages(path, {"per_page": 100, **(query or {})}, _links_to_more):
            yield from reply.record().page(key) if key else reply.records()

    def listing_if_allowed(self, path: str, query: Query | None = None, *, key: str = "") -> list[Record] | None:
        try:
            return list(self.listing(path, query, key=key))
        except Refusal as refusal:
            if refusal.status not in (403, 404):
                raise
            return None

    def _exchange(self, *request: Any) -> Reply:
        try:
            return super()._exchange(*request)
        except Refusal as refusal:
            if self.app is None or refusal.status != 401:
                raise
            self.app.drop_token()
            raise HostUnavailable("GitHub has withdrawn the App's token; a new one will be asked for.") from refusal
