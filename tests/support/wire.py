"""A loopback HTTP server with keep-alive, for the fake code hosts and the fault proxy."""

import gzip
import json
import socket
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl


@dataclass
class Request:
    method: str
    target: str
    headers: dict  # By lower-case name.
    body: bytes

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2]))

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response(Exception):
    """A handler may return or raise it. A body that is not bytes is sent as JSON."""

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)
    drips_until: threading.Event | None = None  # Until it is set, the body goes out at four bytes a second.


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.owner.connections.append(self.connection)
        with suppress(OSError):  # Tests kill clients in mid-request.
            super().handle()

    def serve(self):
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        is_whole = len(body) == length
        if is_whole and self.headers.get("content-encoding") == "gzip":  # Git compresses a long request.
            body = gzip.decompress(body)
        request = Request(self.command, self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        response = self.server.owner.answer(request) if is_whole else None
        if response is None:
            self.close_connection = True
            return
        is_json = not isinstance(response.body, bytes)
        content = json.dumps(response.body).encode() if is_json else response.body
        self.send_response_only(response.status)
        headers = {"date": self.date_time_string(), "content-type": "application/json" if is_json else "text/plain"}
        headers |= {name.lower(): value for name, value in response.headers.items()}
        for name, value in {**headers, "content-length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        while response.drips_until and content and not response.drips_until.wait(0.25):
            self.wfile.write(content[:1])
            content = content[1:]
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class WireServer:
    """Serves from the moment it is made. `respond` gives a Response, or None to drop the connection."""

    def __init__(self, *, tls=None):
        self.requests = []
        self.connections = []
        self._crashes = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def respond(self, request):
        raise NotImplementedError

    def answer(self, request):
        self.requests.append(request)
        try:
            return self.respond(request)
        except Response as response:
            return response
        except Exception:
            self._crashes.append(traceback.format_exc())
            return Response(500, {"message": self._crashes[-1][-250:]})

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        assert not self._crashes, self._crashes[0]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()
