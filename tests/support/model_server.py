"""A model server on loopback that speaks Gemini's, Ollama's and OpenAI's wire formats.

    with ModelServer() as server:                 # Comments on the first added line of each file.
        server.settings("gemini")                 # For `Run.model`.
        server.environment("ollama")              # REVIEW_MODEL and REVIEW_MODEL_URL, for a whole stack.
        server.script = turns(calls(comment("Why?", path="a.py", line=1)), Reply("Done."))

A script is a function from a Conversation to a Reply. It needs no state, so it works across restarts and in parallel.
"""

import json
import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agent.contract import COMMENT_TOOL, QUESTION_TOOL, ModelSettings

MODEL_NAMES = {"gemini": "gemini-3.8-flash", "openai": "openai:loopback", "ollama": "gemma4:e2b"}
PROVIDERS = tuple(MODEL_NAMES)
OUTPUT_TOKENS = 10
SIGNATURE = "c2lnbmVk"


@dataclass(frozen=True)
class Call:
    name: str
    args: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[Call, ...] = ()
    fault: str | int | None = None  # An HTTP status, or "safety", "blocked", "malformed", "cut_off" or "drop".
    delay: float = 0
    headers: dict = field(default_factory=dict)
    input_tokens: int | None = None  # Unless given, those of the conversation.


@dataclass(frozen=True)
class Message:
    role: str  # system, user, assistant or tool
    text: str


@dataclass(frozen=True)
class Conversation:
    provider: str
    messages: list[Message]
    body: dict
    headers: dict
    client_port: int
    tokens: int  # About what a real server would count.

    def said_by(self, role):
        return [message.text for message in self.messages if message.role == role]

    @property
    def text(self):
        return "\n".join(message.text for message in self.messages)

    @property
    def turn(self):
        """How many replies the model has given."""
        return len(self.said_by("assistant"))

    @property
    def sent_back(self):
        """Whether the last thing said is a lead's note on drafts sent back."""
        return self.turn > 0 and self.messages[-1].role == "user"

    @property
    def added_lines(self):
        """Path -> [(number, text)], for each file of the diff in the opening message."""
        blocks = re.split(r"(?m)^### (.+) \((?:added|modified|deleted|renamed|copied).*\)$", self.said_by("user")[0])
        return {
            path: [(int(number), text) for number, text in re.findall(r"(?m)^(\d+) \+(.*)$", block)]
            for path, block in zip(blocks[1::2], blocks[2::2], strict=True)
        }


def comment(body, **args):
    return Call(COMMENT_TOOL, {"body": body, **args})


def question(text):
    return Call(QUESTION_TOOL, {"question": text})


def calls(*made):
    return Reply(calls=made)


def turns(*replies):
    """A script that gives these replies in order, and then says that it has finished."""
    return lambda talk: replies[talk.turn] if talk.turn < len(replies) else Reply("Done.")


def slowly(script, seconds):
    return lambda talk: replace(script(talk), delay=seconds)


def comment_on_each_file(talk):
    """Comments on the first added line of each file, and drafts again whatever is sent back."""
    if talk.sent_back:
        places = re.findall(r"(?m)^Draft on (.+):(\d+):$", talk.messages[-1].text)
        drafts = [comment(f"Redraft {talk.turn // 2} for {path}.", path=path, line=int(n)) for path, n in places]
    elif talk.turn == 0:
        firsts = {path: lines[0][0] for path, lines in talk.added_lines.items() if lines}
        drafts = [comment(f"Please check this change to {path}.", path=path, line=n) for path, n in firsts.items()]
    else:
        drafts = []
    return calls(*drafts) if drafts else Reply("Done.")


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, script: Callable[[Conversation], Reply] = comment_on_each_file, *, record=True):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.record = record
        self.requests: list[Conversation] = []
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
        provider = next((name for name, route in _ROUTES.items() if re.fullmatch(route, self.path)), None)
        if provider is None or len(raw) < length:
            return self._send(404, {"error": "no such route"})
        body = json.loads(raw)
        messages = _gemini_messages(body) if provider == "gemini" else _chat_messages(body)
        headers = {name.lower(): value for name, value in self.headers.items()}
        talk = Conversation(provider, messages, body, headers, self.client_address[1], len(raw) // 3)
        if self.server.record:
            self.server.requests.append(talk)
        reply = self.server.script(talk)
        if reply.input_tokens is None:
            reply = replace(reply, input_tokens=talk.tokens)
        if self.server.closing.wait(reply.delay) or reply.fault == "drop":
            self.close_connection = True
        elif isinstance(reply.fault, int):
            detail = reply.text or "scripted fault"
            error = detail if provider == "ollama" else {"code": reply.fault, "message": detail}
            self._send(reply.fault, {"error": error}, reply.headers)
        else:
            self._send(200, _WRITERS[provider](reply, body))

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


def _chat_messages(body):
    return [Message(message["role"], message.get("content") or "") for message in body["messages"]]


def _gemini_messages(body):
    messages = [Message("system", part["text"]) for part in body.get("systemInstruction", {}).get("parts", ())]
    for content in body["contents"]:
        results = [part["functionResponse"]["response"] for part in content["parts"] if "functionResponse" in part]
        messages += [Message("tool", str(result.get("output", result))) for result in results]
        text = "".join(part.get("text", "") for part in content["parts"])
        if text or not results:
            messages.append(Message("assistant" if content["role"] == "model" else "user", text))
    return messages


def _gemini(reply, body):
    if reply.fault == "blocked":
        return {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}
    parts = [{"functionCall": {"name": call.name, "args": call.args}} for call in reply.calls]
    if parts:
        parts[0]["thoughtSignature"] = SIGNATURE
    end = {"safety": "SAFETY", "malformed": "MALFORMED_FUNCTION_CALL", "cut_off": "MAX_TOKENS"}.get(reply.fault, "STOP")
    content = {"role": "model", "parts": [{"text": reply.text}] * bool(reply.text) + parts}
    return {
        "candidates": [{"finishReason": end, "content": content}],
        "modelVersion": MODEL_NAMES["gemini"],
        "usageMetadata": {
            "promptTokenCount": reply.input_tokens,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": reply.input_tokens + OUTPUT_TOKENS,
        },
    }


def _openai(reply, body):
    functions = [{"name": call.name, "arguments": json.dumps(call.args)} for call in reply.calls]
    if reply.fault == "malformed":
        functions = [{"name": COMMENT_TOOL, "arguments": '{"body": oops'}]
    message = {"role": "assistant", "content": reply.text or None}
    if functions:  # Like some real servers, it uses the same ids in every turn.
        message["tool_calls"] = [
            {"id": f"call_{n}", "type": "function", "function": f} for n, f in enumerate(functions)
        ]
    ends = {"safety": "content_filter", "blocked": "content_filter", "cut_off": "length"}
    end = ends.get(reply.fault, "tool_calls" if functions else "stop")
    return {
        "id": "chatcmpl-loopback",
        "object": "chat.completion",
        "created": 0,
        "model": body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": end}],
        "usage": {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": reply.input_tokens + OUTPUT_TOKENS,
        },
    }


def _ollama(reply, body):
    """Ollama has no safety filter, so those faults come out as an empty reply."""
    functions = [{"name": call.name, "arguments": call.args} for call in reply.calls]
    if reply.fault == "malformed":
        functions = [{"name": COMMENT_TOOL, "arguments": '{"body": oops'}]
    return {
        "model": body["model"],
        "message": {"role": "assistant", "content": reply.text, "tool_calls": [{"function": f} for f in functions]},
        "done": True,
        "done_reason": "length" if reply.fault == "cut_off" else "stop",
        "prompt_eval_count": reply.input_tokens,
        "eval_count": OUTPUT_TOKENS,
    }


_ROUTES = {"gemini": r"/v1beta/models/.+:generateContent", "openai": r"/v1/chat/completions", "ollama": r"/api/chat"}
_WRITERS = {"gemini": _gemini, "openai": _openai, "ollama": _ollama}
