"""Ollama's own chat API, which alone lets a caller set the size of the context."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

import ollama

from agent.contract import ModelSettings
from agent.llm.capacity import OLLAMA_CONTEXT_TOKENS, capacity_of
from agent.llm.providers.protocol import Call, Reply, Tools, Turn


class Ollama:
    def __init__(self, settings: ModelSettings, tools: Tools) -> None:
        self.client = ollama.Client(
            settings.url.strip().rstrip("/") or "http://127.0.0.1:11434",
            timeout=settings.timeout,
            headers={"Authorization": f"Bearer {settings.api_key}"} if settings.api_key else {},
            auth=_login_in(settings.url),
        )
        self.request: dict[str, Any] = {
            "model": settings.model_id,
            "tools": [ollama.Tool.model_validate({"function": tool}) for tool in tools],
            "options": {
                "num_ctx": settings.context_tokens or OLLAMA_CONTEXT_TOKENS,
                "num_predict": capacity_of(settings).output_tokens,
            },
        }

    def __call__(self, system: str, turns: Sequence[Turn], must_call: bool) -> Reply:
        """Ollama has no way to make a model call a tool."""
        opening = [{"role": "system", "content": system}] if system else []
        messages = [*opening, *(message for turn in turns for message in _messages(turn))]
        response = self.client.chat(**self.request, messages=messages, stream=False)
        message = response.message
        return Reply(
            text=message.content or "",
            calls=[Call("", call.function.name, dict(call.function.arguments)) for call in message.tool_calls or ()],
            end=response.done_reason or "",
            input_tokens=response.prompt_eval_count or 0,
            output_tokens=response.eval_count or 0,
            replay=message.thinking or None,
        )


def _login_in(url: str) -> tuple[str, str] | None:
    """The user and password of a proxy in front of Ollama. The client drops them from its address."""
    parts = urlsplit(url.strip())
    return (unquote(parts.username), unquote(parts.password or "")) if parts.username else None


def _messages(turn: Turn) -> Iterator[dict[str, Any]]:
    calls = [{"function": {"name": call.name, "arguments": call.args}} for call in turn.calls]
    yield {"role": turn.role, "content": turn.text, "thinking": turn.replay, "tool_calls": calls}
    for call in turn.calls:
        yield {"role": "tool", "tool_name": call.name, "content": call.result}
