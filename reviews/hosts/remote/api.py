"""Requests to one host's API. It never retries, and sends the token nowhere else.

Every request has a deadline, passes the host's circuit breaker and is counted against the token's quota. A read for
background work is conditional when an earlier reply had an ETag.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import aclosing
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx

from reviews.deadlines import start_with_deadline
from reviews.hosts import limits
from reviews.hosts.protocol import GitRemote, HostRefused, HostUnavailable
from reviews.hosts.remote.breaker import breaker_for
from reviews.hosts.remote.callers import current_caller
from reviews.hosts.remote.etags import ReplyCache
from reviews.hosts.remote.failures import WAIT_AFTER_TIMED_OUT_WRITE, RateLimited, Refusal, failure
from reviews.hosts.remote.quota import quota_for
from reviews.hosts.remote.replies import Reply

TIMEOUT = httpx.Timeout(60, connect=10)
MAX_SECONDS = 180  # For a whole request, from looking up the name to the last byte.
MAX_REDIRECTS = 5

Query = Mapping[str, str | int | Sequence[str]]

_replies = ReplyCache()


@cache
def _client() -> httpx.AsyncClient:
    """One pool for every repository: it holds no credential and keeps no cookie."""
    return httpx.AsyncClient(
        headers={"User-Agent": "Countersign", "Accept": "application/json"},
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=30),
    )


os.register_at_fork(after_in_child=_client.cache_clear)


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


def _first_cause(error: BaseException) -> BaseException:
    """The client's own message is only that every attempt failed."""
    cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__ or error.__context__
    return _first_cause(cause) if cause and isinstance(cause, Exception) and str(cause) else error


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
        repository = self.get("~").record()
        return repository.text("full_name", "") or repository.text("path_with_namespace")

    def git_remote(self, name: str, user: str) -> GitRemote:
        """The address comes from the API's, which is the one that the token was entered for."""
        name = self.present_name() if self._host_id else name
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
        request = _client().build_request(method, self._root + target, headers=headers, json=body, timeout=TIMEOUT)
        reply = self._send(request, limit, what)
        quota.note(reply)
        caller.slowdown = quota.slowdown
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

    def _send(self, request: httpx.Request, limit: int, what: str) -> Reply:
        """Returns the reply whatever its status, and raises a HostError when there is none."""
        is_write = request.method != "GET"

        def start() -> Future[Reply]:
            return start_with_deadline(self._receive(request, limit, what), min(MAX_SECONDS, current_caller().seconds))

        try:
            return breaker_for(self.source).call(start, is_write=is_write)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise HostRefused(
                    f"The certificate of {self.source} is not trusted. For a private authority, set SSL_CERT_FILE."
                ) from error
            cause = "timed out" if isinstance(error, httpx.ConnectTimeout) else _first_cause(error)
            raise HostUnavailable(f"{self.source} cannot be reached: {cause}.") from error
        except (httpx.TimeoutException, TimeoutError) as error:
            wait = WAIT_AFTER_TIMED_OUT_WRITE if is_write else None
            raise HostUnavailable(f"{self.source} did not answer in time.", retry_after=wait) from error
        except (httpx.HTTPError, OSError) as error:
            raise HostUnavailable(f"The connection to {self.source} broke before it had answered.") from error

    async def _receive(self, request: httpx.Request, limit: int, what: str) -> Reply:
        content = bytearray()
        async with aclosing(await _client().send(request, stream=True)) as response:
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > limit and not response.is_success:
                    break
                if len(content) > limit:
                    raise limits.TooLarge(what, limit)
        return Reply(self.source, response.status_code, response.headers, bytes(content))
