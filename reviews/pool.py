"""Connections to hosts and models, kept open between requests. They hold no credential and keep no cookie.

A deadline has to know which socket a request will use, so each connection has a client of its own, lent to one request
at a time.
"""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, NamedTuple

import httpx

from reviews.deadlines import Deadline

MAX_IDLE = 20
IDLE_SECONDS = 30


class _Idle(NamedTuple):
    host: str
    client: httpx.Client
    connection: socket.socket


class Pool:
    def __init__(self) -> None:
        self._trust = httpx.create_ssl_context()
        self._idle: list[_Idle] = []  # Longest idle first.
        self._lock = threading.Lock()

    @contextmanager
    def stream(self, host: str, within: Deadline, method: str, url: str, **options: Any) -> Iterator[httpx.Response]:
        idle = self._take(host)
        client = idle.client if idle else self._new_client()
        try:
            if idle:
                within.cover(idle.connection)
            with client.stream(method, url, **options) as response:
                connection = response.extensions["network_stream"].get_extra_info("socket")
                yield response
            within.stop()  # Before another request can be given this connection.
        except BaseException:
            client.close()
            raise
        self._put_back(_Idle(host, client, connection))

    def _new_client(self) -> httpx.Client:
        return httpx.Client(
            headers={"User-Agent": "Countersign", "Accept": "application/json"},
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            limits=httpx.Limits(max_connections=1, keepalive_expiry=IDLE_SECONDS),
            verify=self._trust,
        )

    def _take(self, host: str) -> _Idle | None:
        with self._lock:
            if idle := next((each for each in reversed(self._idle) if each.host == host), None):
                self._idle.remove(idle)
        return idle

    def _put_back(self, idle: _Idle) -> None:
        with self._lock:
            self._idle.append(idle)
            if len(self._idle) > MAX_IDLE:
                self._idle.pop(0).client.close()


@cache
def pool() -> Pool:
    return Pool()


os.register_at_fork(after_in_child=pool.cache_clear)
