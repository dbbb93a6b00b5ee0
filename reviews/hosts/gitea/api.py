"""Gitea's API. It serves what is in a repository only under its name, which another repository may have taken.

So a write always follows a request for the id's present name. A read may go by the name that Gitea gave a moment ago in
the same visit. A pull request says whose it is, and so is asked for under the last name that was known.
"""

import re
from collections.abc import Iterator
from typing import Any

from reviews.hosts.protocol import Credential, HostUnavailable, Location
from reviews.hosts.remote.api import Api, Query, checked_token
from reviews.hosts.remote.failures import Refusal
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
        self._last_name = location.name

    def get(self, path: str, query: Query | None = None, **options: Any) -> Reply:
        if not (self._host_id and path.startswith("~/")):
            return super().get(path, query, **options)
        is_one_pull = re.fullmatch(r"~/pulls/\d+", path)
        name = self._last_name if is_one_pull else self.recent_name()
        try:
            reply = super().get(f"/repos/{name}{path[1:]}", query, **options)
        except Refusal:
            if not is_one_pull or self.present_name() == name:
                raise
            reply = super().get(f"/repos/{self._last_name}{path[1:]}", query, **options)
        pulls = [reply.record()] if is_one_pull else reply.records() if path == "~/pulls" else []
        if any(pull.number("base.repo.id") != self._host_id for pull in pulls):
            self.present_name()  # For the next attempt.
            raise HostUnavailable(f"{self.source} answered about another repository.", retry_after=1)
        if is_one_pull:
            self._note_name(pulls[0].inner("base.repo"))
        return reply

    def _note_name(self, repository: Record) -> None:
        super()._note_name(repository)
        self._last_name = repository.text("full_name")

    def _target(self, path: str, query: Query | None = None) -> str:
        if self._host_id and path.startswith("~/"):  # A write, since `get` has put the name in already.
            path = f"/repos/{self.present_name()}{path[1:]}"
        return super()._target(path, query)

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
