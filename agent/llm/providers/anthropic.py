"""Anthropic's Messages API."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import anthropic

from agent.contract import ModelSettings
from agent.llm.capacity import capacity_of
from agent.llm.providers.protocol import Call, Reply, Tools, Turn

_CACHED = {"cache_control": {"type": "ephemeral"}}  # Anthropic caches a prompt only up to a block that is so marked.


class Anthropic:
    def __init__(self, settings: ModelSettings, tools: Tools) -> None:
        url = settings.url.strip().rstrip("/").removesuffix("/messages").removesuffix("/v1")
        if not (settings.api_key or url):
            raise ValueError("it has no key" if settings.profile else "ANTHROPIC_API_KEY is not set")
        self.client = anthropic.Anthropic(
            base_url=url or "https://api.anthropic.com",
            api_key=settings.api_key or "none",
            timeout=settings.timeout,
            max_retries=0,
            open_telemetry=False,
        )
        self.request: dict[str, Any] = {
            "model": settings.model_id,
            "max_tokens": capacity_of(settings).output_tokens,
            "timeout": settings.timeout,
            "tools": [
                {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
                for tool in tools
            ],
        }

    def __call__(self, system: str, turns: Sequence[Turn], must_call: bool) -> Reply:
        request = {**self.request, "messages": [message for turn in turns for message in _messages(turn)]}
        if system:
            request["system"] = [{"type": "text", "text": system, **_CACHED}]
        if must_call:
            request["tool_choice"] = {"type": "any"}
        if len(turns) > 1:  # Writing to the cache costs extra, and many reviews end in one call.
            request["messages"][-1]["content"][-1] |= _CACHED
        message = self.client.messages.create(**request).to_dict(warnings=False)
        blocks, usage = message["content"], message.get("usage") or {}
        cached, written = (usage.get(f"cache_{kind}_input_tokens") or 0 for kind in ("read", "creation"))
        return Reply(
            text="".join(block["text"] for block in blocks if block["type"] == "text"),
            calls=[Call(each["id"], each["name"], each["input"]) for each in blocks if each["type"] == "tool_use"],
            end=message.get("stop_reason") or "",
            input_tokens=(usage.get("input_tokens") or 0) + cached + written,
            cached_tokens=cached,
            output_tokens=usage.get("output_tokens") or 0,
            # It refuses a blank text block, even its own.
            replay=[block for block in blocks if block["type"] != "text" or block["text"].strip()],
        )


def _messages(turn: Turn) -> Iterator[dict[str, Any]]:
    blocks = turn.replay or [
        *([{"type": "text", "text": turn.text}] if turn.text.strip() else []),
        *({"type": "tool_use", "id": _id_of(call), "name": call.name, "input": call.args} for call in turn.calls),
    ]
    yield {"role": turn.role, "content": blocks}
    issued = [block["id"] for block in blocks if block["type"] == "tool_use"]
    results = [
        {"type": "tool_result", "tool_use_id": call_id, "content": call.result}
        for call_id, call in zip(issued, turn.calls, strict=True)
    ]
    if results:
        yield {"role": "user", "content": results}


def _id_of(call: Call) -> str:
    """Another model's id for a call, in the only characters that Anthropic takes."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call.id)
