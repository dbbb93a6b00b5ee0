"""The web server. Every connection has a thread to read its request, and only whole requests take a turn in Django.

So a client that stalls, or sends slowly, holds up nobody else.
"""

import gc
import json
import socket
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from django.conf import settings
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication
from gunicorn.workers.gthread import ThreadWorker

from portal import upkeep
from reviews.database import release_connection
from reviews.hosts.webhooks import MAX_BODY_BYTES

READING_THREADS = 500
REQUEST_SECONDS = 30.0
SLOWEST_BYTES_A_SECOND = 10_000  # Each of these that arrives adds a second to a request's time.
SEND_SECONDS = 120
CHUNK_BYTES = 2**16
IN_MEMORY_BYTES = 2**18

_deadlines: dict[socket.socket, float] = {}  # Of the requests that are being read.


class Worker(ThreadWorker):
    """Adds a deadline for reading a request, which gunicorn lacks. tests/portal/test_web_server.py guards `handle`."""

    def run(self) -> None:
        with upkeep.running():
            super().run()

    def handle(self, conn: Any) -> Any:
        _deadlines[conn.sock] = time.monotonic() + REQUEST_SECONDS
        try:
            return super().handle(conn)
        finally:
            _deadlines.pop(conn.sock, None)

    def notify(self) -> None:
        """Gunicorn's main loop calls this at least once a second."""
        super().notify()
        now = time.monotonic()
        for client, deadline in _deadlines.copy().items():
            if deadline < now:
                with suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)


class WholeRequests:
    """WSGI middleware that reads each body first, and then lets `at_once` requests into the application at a time."""

    def __init__(self, application: WSGIApplication, at_once: int) -> None:
        self._application, self._turns = application, threading.Semaphore(at_once)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        client, announced = environ["gunicorn.socket"], int(environ.get("CONTENT_LENGTH") or 0)
        with SpooledTemporaryFile(IN_MEMORY_BYTES) as body:
            size = _read(environ["wsgi.input"], body, client)
            if size > MAX_BODY_BYTES:
                detail = f"A request's body may be at most {MAX_BODY_BYTES:,} bytes."
                return _refuse(start_response, "413 Content Too Large", "too_large", detail)
            if size < announced:
                return _refuse(start_response, "400 Bad Request", "invalid", "The request's body was cut short.")
            del _deadlines[client]
            body.seek(0)
            environ["wsgi.input"] = body
            if size:
                environ["CONTENT_LENGTH"] = str(size)  # Without it, Django takes a chunked body for an empty one.
            with self._turns:
                response = self._application(environ, start_response)
                if not getattr(response, "streaming", False):
                    release_connection()  # Django would keep it until the client has taken the whole response.
        client.settimeout(SEND_SECONDS)
        return response


def _read(source: IO[bytes], body: IO[bytes], client: socket.socket) -> int:
    """Copies the body, or stops once it is past the limit. Returns the bytes read."""
    while body.tell() <= MAX_BODY_BYTES and (chunk := source.read(CHUNK_BYTES)):
        body.write(chunk)
        _deadlines[client] += len(chunk) / SLOWEST_BYTES_A_SECOND
    return body.tell()


def _refuse(start_response: StartResponse, status: str, code: str, detail: str) -> list[bytes]:
    content = json.dumps({"code": code, "detail": detail}).encode()
    start_response(status, [("Content-Type", "application/json"), ("Content-Length", str(len(content)))])
    return [content]


class Gunicorn(BaseApplication):
    def __init__(self, address: str) -> None:
        self.address = address
        super().__init__()

    def load_config(self) -> None:
        for name, value in {
            "bind": self.address,
            "worker_class": Worker,
            "workers": settings.WEB_PROCESSES,
            "threads": READING_THREADS,
            "preload_app": True,
            "graceful_timeout": 20,
            "keepalive": 75,  # Longer than clients keep an idle connection, so that none is closed under a request.
            "limit_request_line": 8190,
            "control_socket_disable": True,
            "logconfig_dict": settings.LOGGING | {"loggers": {"gunicorn.error": {"level": "WARNING"}}},
        }.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        from portal.wsgi import application

        get_resolver().check()  # Imports every view before the fork: once, and not during someone's first request.
        gc.freeze()  # Keeps that memory shared between the forks.
        return WholeRequests(application, settings.WEB_THREADS)
