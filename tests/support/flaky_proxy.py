"""Stands between the product and a loopback host, counts requests in `requests`, and fails when told to.

with FlakyProxy(repo.api_url) as proxy:
    api_url = proxy.route(repo.api_url)    # Give the product this one.
    proxy.store_then(502)                  # The next POST reaches the host, but its answer is lost.
"""

import math
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx

from tests.support.wire import Response, WireServer

ALWAYS = math.inf
_PER_HOP = {"host", "connection", "content-length", "content-encoding", "transfer-encoding", "accept-encoding"}


@dataclass
class _Rule:
    act: Callable
    method: str | None
    path: str
    times: float
    skip: int


class FlakyProxy(WireServer):
    """Each fault takes `method`, `path` (a pattern to search for), `times` and `skip` (matches let through first)."""

    def __init__(self, upstream):
        parts = urlsplit(upstream)
        assert parts.hostname == "127.0.0.1", "The proxy is only for a test's own servers."
        self._upstream = f"{parts.scheme}://{parts.netloc}"
        # No keep-alive: among threads, httpcore's pool can close a connection that has just been taken again.
        self._client = httpx.Client(timeout=120, trust_env=False, verify=False, headers={"Connection": "close"})
        self._rules = []
        self._lock = threading.Lock()
        super().__init__()

    def route(self, url):
        return url.replace(self._upstream, self.url, 1)

    def intercept(self, act, *, method=None, path="", times=1, skip=0):
        """`act(request)` answers in the host's place, and may call `forward`."""
        with self._lock:
            self._rules.append(_Rule(act, method, path, times, skip))

    def refuse(self, status=503, body=b"", headers=None, **when):
        """The host never sees the request."""
        self.intercept(lambda request: Response(status, body, headers or {}), **when)

    def rate_limit(self, seconds, **when):
        self.refuse(429, b"Retry later\n", {"Retry-After": seconds}, **when)

    def store_then(self, status=502, *, method="POST", **when):
        lost = Response(status, b"<html>Bad gateway</html>")
        self.intercept(lambda request: self.forward(request) and lost, method=method, **when)

    def store_then_drop(self, *, method="POST", **when):
        self.intercept(lambda request: self.forward(request) and None, method=method, **when)

    def before(self, action, **when):
        """Calls `action()` just before the request goes through: a push at the worst moment, say."""

        def act(request):
            action()
            return self.forward(request)

        self.intercept(act, **when)

    def heal(self):
        with self._lock:
            self._rules.clear()

    def forward(self, request):
        headers = {name: value for name, value in request.headers.items() if name not in _PER_HOP}
        try:
            url = self._upstream + request.target
            reply = self._client.request(request.method, url, headers=headers, content=request.body)
        except (httpx.HTTPError, RuntimeError):  # RuntimeError: the proxy was closed meanwhile.
            return Response(502)
        kept = {name: self.route(value) for name, value in reply.headers.items() if name not in _PER_HOP}
        return Response(reply.status_code, reply.content, kept)

    def respond(self, request):
        return self._action_for(request)(request)

    def _action_for(self, request):
        # Git reads with POST, and must not use up a fault that is meant for a write.
        method = "GET" if request.path.endswith("/git-upload-pack") else request.method
        with self._lock:
            for rule in self._rules:
                if rule.times and rule.method in (None, method) and re.search(rule.path, request.path):
                    if not rule.skip:
                        rule.times -= 1
                        return rule.act
                    rule.skip -= 1
        return self.forward

    def close(self):
        super().close()
        self._client.close()
