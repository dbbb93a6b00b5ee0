"""The server itself, which hands each request to the module for its wire format."""

import json
import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agent.contract import ModelSettings
from tests.support.model_server import anthropic, completions, gemini, ollama, responses
from tests.support.model_server.scripts import Conversation, Refused, Reply, comment_on_each_file, require

WIRES = {"gemini": gemini, "openai": completions, "ollama": ollama, "responses": responses, "anthropic": anthropic}
MODEL_NAMES = {
    "gemini": "gemini-3.8-flash",
    "openai": "openai:loopback",
    "ollama": "gemma4:e2b",
    "responses": "azure:loopback",
    "anthropic": "anthropic:loopback",
}
PROVIDERS = tuple(MODEL_NAMES)


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, script: Callable[[Conversation], Reply] = comment_on_each_file, *, record=True):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.record = record
        self.context_tokens = None
        self.requests: list[Conversation] = []
        self.refusals: list[str] = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.closing = threading.Event()
        self.connections = set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()

    def settings(self, provider="openai", **overrides):
        return ModelSettings(**{"name": MODEL_NAMES[provider], "url": self.url, "api_key": "loopback-key", **overrides})

    def environment(self, provider="openai"):
        key = {"GOOGLE_API_KEY": "loopback-key"} if provider == "gemini" else {}
        return {"REVIEW_MODEL": MODEL_NAMES[provider], "REVIEW_MODEL_URL": self.url, **key}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):  # A client that timed out, or was killed.
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, *args):
        pass

    def do_POST(self):
        raw = self.rfile.read(length := int(self.headers["Content-Length"]))
        if self.path == "/token":  # Google's, for a service account.
            return self._send(200, gemini.token_for(raw))
        provider = next((name for name, wire in WIRES.items() if re.fullmatch(wire.ROUTE, self.path)), None)
        if provider is None or len(raw) < length:
            return self._send(404, {"error": "no such route"})
        wire, body = WIRES[provider], json.loads(raw)
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            wire.check(body, headers, self.path)
            if provider == "ollama":
                ollama.fit(body, len(raw) // 3, self.server.context_tokens)
            else:
                _check_size(body, len(raw) // 3, self.server.context_tokens)
        except Refused as refusal:
            if self.server.record:
                self.server.refusals.append(refusal.args[0])
            return self._send(400, wire.error(400, *refusal.args))
        port, tokens = self.client_address[1], len(raw) // 3
        talk = Conversation(provider, wire.messages(body), body, headers, port, tokens, self.path, wire.must_call(body))
        if self.server.record:
            self.server.requests.append(talk)
        reply = self.server.script(talk)
        if reply.input_tokens is None:
            reply = replace(reply, input_tokens=talk.tokens)
        if self.server.closing.wait(reply.delay) or reply.fault == "drop":
            self.close_connection = True
        elif isinstance(reply.fault, int):
            self._send(reply.fault, wire.error(reply.fault, reply.text or "scripted fault"), reply.headers)
        elif wire.streams(body, self.path):
            self._stream(wire, wire.events(wire.answer(reply, talk), body), reply.fault)
        else:
            self._send(200, wire.answer(reply, talk))

    def _stream(self, wire, events, fault):
        if fault in ("broken", "unfinished", "overloaded", "stalled"):
            events = [*events[: len(events) // 2], *([wire.OVERLOADED] if fault == "overloaded" else [])]
        self.send_response(200)
        self.send_header("Content-Type", "application/x-ndjson" if wire is ollama else "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        chunks = b"".join(b"%x\r\n%s\r\n" % (len(each), each) for each in map(str.encode, events))
        is_cut = fault in ("broken", "stalled")
        self.close_connection |= is_cut
        self.wfile.write(chunks if is_cut else chunks + b"0\r\n\r\n")
        if fault == "stalled":
            self.server.closing.wait()

    def _send(self, status, document, headers=()):
        payload = json.dumps(document).encode() + b"\n"
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(payload),
            **dict(headers),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(payload)


def _check_size(body, tokens, context):
    """As vLLM does, counts the room asked for the reply against the context."""
    asked = tokens + body.get("max_completion_tokens", 0)
    require(
        not context or asked <= context, f"This model's maximum context length is {context}. You asked for {asked}."
    )
