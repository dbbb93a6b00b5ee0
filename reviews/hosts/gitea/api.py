"""Gitea's API."""

import re
from collections.abc import Iterator
from typing import Any

from reviews.hosts.protocol import Credential, HostUnavailable, Location
from reviews.hosts.remote.api import Api, Query, checked_token
from reviews.hosts.remote.replies import Record, Reply


class GiteaApi(Api):
    def __init__(self, location: Location, credential: Credential) -> None:
        repository = f"/repositories/{location.host_id}" if location.host_id else f"/repos/{location.name}"
        super().__init__(
            "Gitea",
            location.api_url,
            repository,
            lambda: checked_token(credential.secret),
            scheme="token",
            host_id=location.host_id,
        )

    def _target(self, path: str, query: Query | None = None) -> str:
        """Gitea serves what is in a repository only under its name, so that is asked for before each request."""
        if self._host_id and path.startswith("~/"):
            path = f"/repos/{self.present_name()}{path[1:]}"
        return super()._target(path, query)

    def get(self, path: str, query: Query | None = None, **options: Any) -> Reply:
        """Refuses the pull requests of a repository that took the name just after it was asked for."""
        reply = super().get(path, query, **options)
        if self._host_id and re.fullmatch(r"~/pulls(/\d+)?", path):
            pulls = reply.records() if path == "~/pulls" else [reply.record()]
            if any(pull.number("base.repo.id", self._host_id) != self._host_id for pull in pulls):
                raise HostUnavailable(f"{self.source} answered about another repository.", retry_after=1)
        return reply

    def listing(self, path: str, query: Query, key: str = "", size: int = 50) -> Iterator[Record]:
        """Reads pages as they are needed. The server may cap their size, so the total says when to stop."""
        count = 0
        for reply in self.pages(path, {**query, "limit": size}, lambda reply, page: True):
            page = reply.record().page(key) if key else reply.records()
            yield from page
            count += len(page)
            total = reply.header_number("x-total-count")
            if not page or (len(page) < size if total is None else count >= total):
                break
