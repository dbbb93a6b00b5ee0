"""OpenAI's Responses API, and Chat Completions for the servers that copy it. Azure OpenAI speaks both."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import openai

from agent.contract import ModelSettings
from agent.llm.capacity import capacity_of
from agent.llm.faults import is_overflow
from agent.llm.providers.openai_addresses import endpoint_of
from agent.llm.providers.protocol import Call, Chat, Reply, Tools, Turn, arguments_from

_REASONING_FIELDS = ("reasoning_content", "reasoning_details", "reasoning")


def connect_openai(settings: ModelSettings, tools: Tools) -> Chat:
    endpoint, key = endpoint_of(settings), settings.api_key or "none"
    client = openai.OpenAI(
        base_url=endpoint.base_url,
        api_key=key,
        default_headers={"api-key": key} if endpoint.is_azure else None,
        default_query=endpoint.query,
        timeout=settings.timeout,
        max_retries=0,
    )
    return (Responses if endpoint.uses_responses else ChatCompletions)(client, settings, tools)


class Responses:
    """Has the server store nothing, so each request carries the model's earlier reasoning, encrypted."""

    def __init__(self, client: openai.OpenAI, settings: ModelSettings, tools: Tools) -> None:
        self.client, self.limit = client, capacity_of(settings).output_tokens
        self.request: dict[str, Any] = {
            "model": settings.model_id,
            "store": False,
            # Strict is the default here, and would make every optional argument a required one.
            "tools": [{"type": "function", "strict": False, **tool} for tool in tools],
            "include": ["reasoning.encrypted_content"],
        }

    def __call__(self, system: str, turns: Sequence[Turn], must_call: bool) -> Reply:
        opening = [{"role": "system", "content": system}] if system else []
        request = {**self.request, "input": [*opening, *(item for turn in turns for item in _items(turn))]}
        if must_call:
            request["tool_choice"] = "required"
        try:
            response = self.client.responses.create(**request, max_output_tokens=self.limit)
        except openai.BadRequestError as error:
            if error.param != "include":
                raise
            del request["include"]  # A model that does not reason refuses it.
            response = self.client.responses.create(**request, max_output_tokens=self.limit)
        return _from_response(_plain(response))


class ChatCompletions:
    def __init__(self, client: openai.OpenAI, settings: ModelSettings, tools: Tools) -> None:
        self.client, self.limit = client, capacity_of(settings).output_tokens
        self.request: dict[str, Any] = {
            "model": settings.model_id,
            "tools": [{"type": "function", "function": tool} for tool in tools],
        }

    def __call__(self, system: str, turns: Sequence[Turn], must_call: bool) -> Reply:
        opening = [{"role": "system", "content": system}] if system else []
        request = {**self.request, "messages": [*opening, *(each for turn in turns for each in _messages(turn))]}
        if must_call:
            request["tool_choice"] = "required"
        try:
            completion = self.client.chat.completions.create(**request, max_completion_tokens=self.limit)
        except openai.BadRequestError as error:
            if not is_overflow(error):
                raise
            # vLLM counts the limit against the context. Without one, the reply gets whatever room is left.
            completion = self.client.chat.completions.create(**request)
        return _from_completion(_plain(completion))


def _plain(answer: object) -> dict[str, Any]:
    """The server's own JSON. The library hands over anything else, such as a proxy's page, as text."""
    if not isinstance(answer, openai.BaseModel):
        raise ValueError(f"its answer is not a JSON object: {answer!r}")
    return answer.to_dict(warnings=False)


def _items(turn: Turn) -> Iterator[dict[str, Any]]:
    items = turn.replay or [
        *([{"role": turn.role, "content": turn.text}] if turn.text else []),
        *({"type": "function_call", "call_id": call.id, **_function(call)} for call in turn.calls),
    ]
    yield from items
    issued = [item["call_id"] for item in items if item.get("type") == "function_call"]
    for call_id, call in zip(issued, turn.calls, strict=True):
        yield {"type": "function_call_output", "call_id": call_id, "output": call.result}


def _from_response(response: dict[str, Any]) -> Reply:
    if error := response.get("error"):
        raise ValueError(error)
    output, usage = response.get("output") or [], response.get("usage") or {}
    blocks = [block for item in output if item["type"] == "message" for block in item["content"]]
    is_refused = any(block["type"] == "refusal" for block in blocks)
    calls = [item for item in output if item["type"] == "function_call"]
    end = (response.get("incomplete_details") or {}).get("reason") or response.get("status") or ""
    return Reply(
        text="".join(block.get("text") or "" for block in blocks),
        calls=[Call(call["call_id"], call["name"], arguments_from(call.get("arguments"))) for call in calls],
        end="refusal" if is_refused else end,
        input_tokens=usage.get("input_tokens") or 0,
        cached_tokens=(usage.get("input_tokens_details") or {}).get("cached_tokens") or 0,
        output_tokens=usage.get("output_tokens") or 0,
        replay=[item for item in map(_replayable, output) if item],
    )


def _replayable(item: dict[str, Any]) -> dict[str, Any] | None:
    """An output item as input. The server looks up an id that comes without encrypted content, and has stored none."""
    if item["type"] == "reasoning":
        return (
            {name: value for name, value in item.items() if name != "status"} if item.get("encrypted_content") else None
        )
    return {name: value for name, value in item.items() if name not in ("id", "status") and value is not None}


def _function(call: Call) -> dict[str, str]:
    return {"name": call.name, "arguments": json.dumps(call.args, ensure_ascii=False)}


def _messages(turn: Turn) -> Iterator[dict[str, Any]]:
    replay = turn.replay or {}
    message: dict[str, Any] = {"role": turn.role, "content": turn.text or None, **replay.get("message", {})}
    if turn.calls:
        extras = replay.get("calls") or [{}] * len(turn.calls)
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": _function(call), **extra}
            for call, extra in zip(turn.calls, extras, strict=True)
        ]
    yield message
    for call in turn.calls:
        yield {"role": "tool", "tool_call_id": call.id, "content": call.result}


def _from_completion(completion: dict[str, Any]) -> Reply:
    if not completion.get("choices"):  # Some gateways report an error with status 200.
        raise ValueError(completion.get("error") or "its answer has no choices")
    choice, usage = completion["choices"][0], completion.get("usage") or {}
    message = choice.get("message") or {}
    calls, content = message.get("tool_calls") or [], message.get("content") or ""
    reasoning = {name: message[name] for name in _REASONING_FIELDS if message.get(name) is not None}
    # Gemini's compatible interface signs a call in `extra_content`.
    extras = [{"extra_content": call["extra_content"]} if call.get("extra_content") else {} for call in calls]
    return Reply(
        text=content if isinstance(content, str) else "".join(block.get("text") or "" for block in content),
        calls=[
            Call(call.get("id") or "", call["function"]["name"], arguments_from(call["function"].get("arguments")))
            for call in calls
        ],
        end="refusal" if message.get("refusal") else choice.get("finish_reason") or "",
        input_tokens=usage.get("prompt_tokens") or 0,
        cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
        output_tokens=usage.get("completion_tokens") or 0,
        replay={"message": reasoning, "calls": extras} if reasoning or any(extras) else None,
    )
