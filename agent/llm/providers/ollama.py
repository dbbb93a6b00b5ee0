"""Ollama's own chat API, which alone lets a caller set the size of the context."""

import json
from base64 import b64encode
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote, urlsplit
from uuid import uuid4

import httpx
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_ollama import ChatOllama

from agent.contract import ModelSettings
from agent.llm.capacity import OLLAMA_CONTEXT_TOKENS, capacity_of
from agent.llm.replies import Tools, history_for, receive
from agent.llm.transport import Transport

_NO_KEY = "none"  # Never sent. Without a header, the library would take a key from OLLAMA_API_KEY.


class ChatOllamaVerbatim(ChatOllama):
    """Passes on a reply as it was written.

    LangChain parses any argument that looks like a list or a dict, which rewrites suggested code, and it drops
    thinking that it did not ask for.
    """

    def _iterate_over_stream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, **options: Any
    ) -> Iterator[ChatGenerationChunk]:
        part: Any
        for part in self._create_chat_stream(messages, stop, **options):
            said, read, written = part.message, part.prompt_eval_count or 0, part.eval_count or 0
            calls = [call.function for call in said.tool_calls or ()]
            chunk = AIMessageChunk(
                content=said.content or "",
                tool_calls=[{"id": uuid4().hex, "name": call.name, "args": dict(call.arguments)} for call in calls],
                additional_kwargs={"reasoning_content": said.thinking} if said.thinking else {},
                usage_metadata={"input_tokens": read, "output_tokens": written, "total_tokens": read + written},
                response_metadata={"done_reason": part.done_reason or "stop"} if part.done else {},
            )
            yield ChatGenerationChunk(message=chunk)


class _OllamaTransport(Transport):
    """Adds what the libraries have no way to say."""

    response_class = httpx.Response

    def handle_request(self, request: Any) -> Any:
        # Otherwise Ollama makes a long prompt fit by dropping its oldest message, which is the diff.
        body = json.loads(request.read()) | {"truncate": False}
        names: list[str] = []
        for message in body["messages"]:
            if message["role"] == "tool":
                message["tool_name"] = names.pop(0)
            else:
                names = [call["function"]["name"] for call in message.get("tool_calls", ())]
        headers = {name: value for name, value in request.headers.items() if name != "content-length"}
        if headers.get("authorization") == _NO_KEY:
            del headers["authorization"]
        return super().handle_request(httpx.Request(request.method, request.url, headers=headers, json=body))


class Ollama:
    def __init__(self, settings: ModelSettings, tools: Tools) -> None:
        self.settings, key = settings, _authorization(settings)
        self.model = ChatOllamaVerbatim(
            model=settings.model_id,
            base_url=settings.url.strip().rstrip("/") or "http://127.0.0.1:11434",
            num_ctx=settings.context_tokens or OLLAMA_CONTEXT_TOKENS,
            num_predict=capacity_of(settings).output_tokens,
            output_version="v0",
            require_finish_signal=False,
            sync_client_kwargs={"transport": _OllamaTransport(settings), "headers": {"authorization": key}},
        )
        self.tools = [{"type": "function", "function": tool} for tool in tools]

    def __call__(self, messages: Sequence[BaseMessage], must_call: bool) -> AIMessage:
        """Ollama has no way to make a model call a tool."""
        history = history_for(self.settings, messages)
        return receive(self.model, self.settings, history, tools=self.tools)


def _authorization(settings: ModelSettings) -> str:
    """The user and password of a proxy in front of Ollama, or else the key."""
    parts = urlsplit(settings.url.strip())
    if parts.username:
        return "Basic " + b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
    return f"Bearer {settings.api_key}" if settings.api_key else _NO_KEY
