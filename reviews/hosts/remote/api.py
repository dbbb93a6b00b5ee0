"""Requests to one host's API. It never retries, never sleeps, and sends the token nowhere else."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx

from reviews.hosts import limits
from reviews.hosts.protocol import HostRefused, HostUnavailable
from reviews.hosts.remote.failures import WAIT_AFTER_TIMED_OUT_WRITE, Refusal, failure
from reviews.hosts.remote.replies import Reply

TIMEOUT = httpx.Timeout(60, connect=10)
MAX_SECONDS = 180  # For a whole answer, however steadily it trickles in.
MAX_REDIRECTS = 5

Query = Mapping[str, str | int]


@cache
def _client() -> httpx.Client:
    """One pool for every repository: it holds no credential and keeps no cookie."""
    return httpx.Client(
        headers={"User-Agent": "Countersign", "Accept": "application/json"},
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        limits=httpx.Limits(max_connections=100, max_keepalive_connections=20, keepalive_expiry=30),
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


class Api:
    """A path that begins with `~` is under the repository's address, which follows the repository's renames."""

    def __init__(
        self,
        product: str,
        root: str,
        repository: str,
        token: Callable[[], str],
        *,
        scheme: str = "Bearer",
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._root = str(httpx.URL(root)).rstrip("/")
        self._repository = repository
        self._token = token
        self._scheme = scheme
        self._headers = headers or {}
        self.source = f"{product} at {httpx.URL(root).netloc.decode()}"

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
            target = self._redirected(path, target, reply)
        raise HostRefused(f"{self.source} keeps redirecting {self._target(path)}.")

    def get_unless(self, statuses: tuple[int, ...], path: str, query: Query | None = None) -> Reply | None:
        try:
            return self.get(path, query)
        except Refusal as refusal:
            if refusal.status in statuses:
                return None
            raise

    def pages(self, path: str, query: Query, has_more: Callable[[Reply, int], bool]) -> Iterator[Reply]:
        """Pages are asked for by number, so no address that the host sends is ever followed."""
        for page in range(1, limits.MAX_PAGES + 1):
            reply = self.get(path, {**query, "page": page})
            yield reply
            if not has_more(reply, page):
                return
        raise HostRefused(f"{self.source} has more than {limits.MAX_PAGES} pages of {self._target(path)}.")

    def write(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> Reply:
        target = self._target(path)
        reply = self._exchange(method, target, {}, body, limits.MAX_LISTING_BYTES, "The host's answer")
        if reply.status < 300:
            return reply
        self._redirected(path, target, reply)
        if self._target(path) == target:
            raise HostRefused(f"{self.source} redirected {method} {target}, and a write is never sent twice.")
        raise HostUnavailable(f"The repository has just moved on {self.source}.", retry_after=1)

    def _target(self, path: str, query: Query | None = None) -> str:
        path = self._repository + path[1:] if path.startswith("~") else path
        return f"{path}?{httpx.QueryParams(query)}" if query else path

    def _redirected(self, path: str, target: str, reply: Reply) -> str:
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
        target = str(url).removeprefix(self._root)
        moved = target.partition("?")[0]
        if path.startswith("~") and moved.endswith(path[1:]) and reply.status in (301, 307, 308):
            self._repository = moved.removesuffix(path[1:])
        return target

    def _exchange(
        self, method: str, target: str, headers: Mapping[str, str], body: object, limit: int, what: str
    ) -> Reply:
        token = self._token()
        headers = {**self._headers, **headers, "Authorization": f"{self._scheme} {token}"}
        deadline = time.monotonic() + MAX_SECONDS
        content = bytearray()
        try:
            with _client().stream(method, self._root + target, headers=headers, json=body, timeout=TIMEOUT) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > limit and not response.is_success:
                        break
                    if len(content) > limit:
                        raise limits.TooLarge(what, limit)
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("too slow")
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise HostRefused(
                    f"The certificate of {self.source} is not trusted. For a private authority, set SSL_CERT_FILE."
                ) from error
            raise HostUnavailable(f"{self.source} cannot be reached: {error or 'timed out'}.") from error
        except httpx.TimeoutException as error:
            wait = None if method == "GET" else WAIT_AFTER_TIMED_OUT_WRITE
            raise HostUnavailable(f"{self.source} did not answer in time.", retry_after=wait) from error
        except httpx.HTTPError as error:
            raise HostUnavailable(f"The connection to {self.source} broke before it had answered.") from error
        reply = Reply(self.source, response.status_code, response.headers, bytes(content))
        if reply.status >= 400:
            raise failure(reply, method, target.partition("?")[0], token)
        return reply
