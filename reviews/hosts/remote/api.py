"""Requests to one host's API. It never retries, and sends the token nowhere else.

Every request has a deadline, passes the host's circuit breaker and is counted against the token's quota. A read for
background work is conditional when an earlier reply had an ETag.
"""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import httpx

from reviews.deadlines import Deadline
from reviews.hosts import limits
from reviews.hosts.protocol import GitRemote, HostRefused, HostUnavailable
from reviews.hosts.remote.breaker import breaker_for
from reviews.hosts.remote.callers import current_caller
from reviews.hosts.remote.etags import ReplyCache
from reviews.hosts.remote.failures import WAIT_AFTER_TIMED_OUT_WRITE, RateLimited, Refusal, failure
from reviews.hosts.remote.quota import quota_for
from reviews.hosts.remote.replies import Record, Reply
from reviews.hosts.visits import visit
from reviews.pool import pool

TIMEOUT = httpx.Timeout(60, connect=10)
MAX_SECONDS = 180  # For a whole request, from connecting to the last byte.
MAX_REDIRECTS = 5
KEPT_SECONDS = 2.0  # A visit can last for minutes, while a model is at work.

Query = Mapping[str, str | int | Sequence[str]]

_replies = ReplyCache()


def checked_token(secret: str) -> str:
    token = secret.strip()
    if not token:
        raise HostRefused("This repository has no token. Give one in HOST_TOKEN.")
    if "PRIVATE KEY" in token:
        raise HostRefused("The token is a private key. A GitHub App also needs its id: add --app-id.")
    if not re.fullmatch(r"[!-~]+", token):
        raise HostRefused("The token holds a space or a character that no token has. Copy it again.")
    return token


def _is_full(page: Reply, query: Query) -> bool:
    items = page.json()
    return isinstance(items, list) and len(items) >= int(str(query.get("per_page", 1)))


def _name_of(repository: Record) -> str:
    return repository.text("full_name", "") or repository.text("path_with_namespace")


class Api:
    """A path that begins with `~` is under the repository's address, which goes by its id once that is known."""

    def __init__(
        self,
        product: str,
        root: str,
        repository: str,
        token: Callable[[], str],
        *,
        scheme: str = "Bearer",
        headers: Mapping[str, str] | None = None,
        host_id: int | None = None,
    ) -> None:
        self._host_id = host_id
        self._root = str(httpx.URL(root)).rstrip("/")
        self._repository = repository
        self._token = token
        self._scheme = scheme
        self._headers = headers or {}
        self.source = f"{product} at {httpx.URL(root).netloc.decode()}"

    def present_name(self) -> str:
        """Asks what the repository is called now, for a request that can only name it."""
        return _name_of(self._read_repository())

    def recent_name(self) -> str:
        """As `present_name`, for a read."""
        name: str = self._kept("name") or self.present_name()
        return name

    def repository(self) -> Record:
        """As this visit read it a moment ago, if it did."""
        repository: Record = self._kept("~") or self._read_repository()
        return repository

    def _read_repository(self) -> Record:
        self._keep("~", repository := self.get("~").record())
        self._note_name(repository)
        return repository

    def _note_name(self, repository: Record) -> None:
        self._keep("name", _name_of(repository))

    def get_and_keep(self, path: str) -> Reply:
        self._keep(path, reply := self.get(path))
        return reply

    def get_unless_kept(self, path: str) -> Reply:
        """Gives what this visit read a moment ago, if it did. Never take a head, a base or a state from that."""
        reply: Reply = self._kept(path) or self.get_and_keep(path)
        return reply

    def _keep(self, key: str, value: object) -> None:
        with visit() as this:
            this.notes[self, key] = time.monotonic() + KEPT_SECONDS, value

    def _kept(self, key: str) -> Any:
        with visit() as this:
            kept_until, value = this.notes.get((self, key), (0, None))
        return value if time.monotonic() < kept_until else None

    def git_remote(self, name: str, user: str) -> GitRemote:
        """The address comes from the API's, which is the one that the token was entered for."""
        name = self.recent_name() if self._host_id else name
        root, has_api_path = re.subn(r"/api/v\d+$", "", self._root)
        if not has_api_path:
            root = root.replace("://api.", "://", 1)
        return GitRemote(f"{root}/{name}.git", user, self._token)

    def get(
        self,
        path: str,
        query: Query | None = None,
        *,
        accept: str = "",
        limit: int = limits.MAX_LISTING_BYTES,
        what: str = "The host's answer",
    ) -> Reply:
        headers = {"Accept": accept} if accept else {}
        target = self._target(path, query)
        for _ in range(MAX_REDIRECTS):
            reply = self._exchange("GET", target, headers, None, limit, what)
            if reply.status < 300:
                return reply
            target = self._redirected(target, reply)
        raise HostRefused(f"{self.source} keeps redirecting {self._target(path)}.")

    def get_unless(self, statuses: tuple[int, ...], path: str, query: Query | None = None) -> Reply | None:
        try:
            return self.get(path, query)
        except Refusal as refusal:
            if refusal.status in statuses:
                return None
            raise

    def listing(self, path: str, query: Query) -> Iterator[Record]:
        """Every page's items. Each host has its own way to say that more follow."""
        raise NotImplementedError

    def pages(self, path: str, query: Query, has_more: Callable[[Reply, int], bool]) -> Iterator[Reply]:
        """Yields each page. They are asked for by number, so no address that the host sends is ever followed.

        A 304 vouches for a page's items, and not for whether another page now follows. So the page after an unchanged
        full one is always asked for.
        """
        for page in range(1, limits.MAX_PAGES + 1):
            reply = self.get(path, {**query, "page": page})
            yield reply
            if not has_more(reply, page) and not (reply.is_unchanged and _is_full(reply, query)):
                return
        raise HostRefused(f"{self.source} has more than {limits.MAX_PAGES} pages of {self._target(path)}.")

    def write(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> Reply:
        target = self._target(path)
        reply = self._exchange(method, target, {}, body, limits.MAX_LISTING_BYTES, "The host's answer")
        if reply.status < 300:
            return reply
        self._redirected(target, reply)
        if self._target(path) == target:
            raise HostRefused(f"{self.source} redirected {method} {target}, and a write is never sent twice.")
        raise HostUnavailable(f"The repository has just moved on {self.source}.", retry_after=1)

    def _target(self, path: str, query: Query | None = None) -> str:
        path = self._repository + path[1:] if path.startswith("~") else path
        return f"{path}?{httpx.QueryParams(query)}" if query else path

    def _redirected(self, target: str, reply: Reply) -> str:
        try:
            url = httpx.URL(self._root + target).join(reply.headers["location"])
        except (KeyError, ValueError, httpx.InvalidURL):
            raise HostRefused(f"{self.source} answered {reply.status} with no valid address.") from None
        if not str(url).startswith(f"{self._root}/"):
            elsewhere = f"{url.scheme}://{url.netloc.decode()}{url.path[:100]}"
            raise HostRefused(
                f"{self.source} redirects to {elsewhere}, outside its API, and the token is not sent there. "
                "If the host has moved, give the repository its new URL."
            )
        return str(url).removeprefix(self._root)

    def _exchange(
        self, method: str, target: str, headers: Mapping[str, str], body: object, limit: int, what: str
    ) -> Reply:
        """Makes one request with the token, and raises for a status of 400 or above."""
        token, caller = self._token(), current_caller()
        quota = quota_for(self.source, token)
        if caller.is_background:
            quota.require_spare()
        headers = {**self._headers, **headers, **({"Authorization": f"{self._scheme} {token}"} if token else {})}
        conditional = caller.is_background and method == "GET"
        key = (self._root + target, headers.get("Accept"), token)
        if stored := _replies.get(key) if conditional else None:
            headers["If-None-Match"] = stored.headers["etag"]
        reply = self._send(partial(self._receive, method, target, headers, body, limit, what), is_write=method != "GET")
        quota.note(reply)
        caller.slowdown = quota.slowdown
        if caller.on_reply:
            caller.on_reply(method, target.partition("?")[0], token, reply.status)
        if reply.status >= 400:
            error = failure(reply, method, target.partition("?")[0], token)
            if isinstance(error, RateLimited):
                quota.note_limited(error.retry_after or 0)
            raise error
        if stored and reply.status == 304:
            return stored.confirmed_by(reply)
        if conditional:
            _replies.put(key, reply)
        return reply

    def _send(self, receive: Callable[[Deadline], Reply], *, is_write: bool) -> Reply:
        """Returns the reply whatever its status, and raises a HostError when there is none."""
        seconds = min(MAX_SECONDS, current_caller().seconds)
        try:
            return breaker_for(self.source).call(receive, seconds, is_write=is_write)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise HostRefused(
                    f"The certificate of {self.source} is not trusted. For a private authority, set SSL_CERT_FILE."
                ) from error
            cause = "timed out" if isinstance(error, httpx.ConnectTimeout) else error
            raise HostUnavailable(f"{self.source} cannot be reached: {cause}.") from error
        except (httpx.TimeoutException, TimeoutError) as error:
            wait = WAIT_AFTER_TIMED_OUT_WRITE if is_write else None
            raise HostUnavailable(f"{self.source} did not answer in time.", retry_after=wait) from error
        except (httpx.HTTPError, OSError) as error:
            raise HostUnavailable(f"The connection to {self.source} broke before it had answered.") from error

    def _receive(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: object,
        limit: int,
        what: str,
        within: Deadline,
    ) -> Reply:
        content = bytearray()
        url = self._root + target
        with pool().stream(self.source, within, method, url, headers=headers, json=body, timeout=TIMEOUT) as response:
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > limit and not response.is_success:
                    break
                if len(content) > limit:
                    raise limits.TooLarge(what, limit)
        return Reply(self.source, response.status_code, response.headers, bytes(content))
