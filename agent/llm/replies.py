"""A model's reply: how it is received, what is stored of it, and what goes back with the next request."""

import json
from base64 import b64encode, urlsafe_b64decode
from collections.abc import Callable, Mapping, Sequence
from hashlib import sha256
from typing import Any
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolMessage
from langchain_core.messages.ai import add_ai_message_chunks
from langsmith import tracing_context

from agent.contract import ModelSettings
from agent.llm.capacity import CHARS_PER_TOKEN
from reviews.text import clean_all

SIGNATURES = "__gemini_function_call_thought_signatures__"  # LangChain's key. They are kept by call id.
SENT_AGAIN = "is_sent_again"  # In a message's metadata: other conversations will begin with all up to here.

Tools = Sequence[Mapping[str, Any]]  # Each has a name, a description and the JSON schema of its parameters.
Chat = Callable[[Sequence[BaseMessage], bool], AIMessage]  # Takes the conversation, and whether to force a tool call.


class BrokenOff(Exception):
    """A reply began and did not end. What the model had read and written is still paid for."""

    def __init__(self, tokens: Mapping[str, int]) -> None:
        super().__init__("its reply stopped before its end")
        self.tokens = tokens


def receive(
    model: BaseChatModel, settings: ModelSettings, messages: Sequence[BaseMessage], **options: Any
) -> AIMessage:
    """Streams one reply. A stream that gives no reason for stopping has been broken off."""
    pieces: list[AIMessage] = []
    try:
        with tracing_context(enabled=False):
            for piece in model.stream(messages, **options):
                pieces.append(piece)
    except Exception as error:
        if pieces:
            raise BrokenOff(_estimate(_joined(pieces, settings), messages)) from error
        raise
    reply = _joined(pieces, settings)
    if not (reply.response_metadata["end"] or reply.response_metadata["blocked"] or model.disable_streaming):
        raise BrokenOff(_estimate(reply, messages))
    return reply


def tokens_of(reply: AIMessage) -> dict[str, int]:
    """Each of TOKEN_COUNTS, and `cache_write_tokens`, which are also among the input tokens."""
    counted: dict[str, int] = reply.response_metadata["tokens"]
    return counted


def storable(reply: AIMessage) -> dict[str, Any]:
    """Plain data, from which `AIMessage(**stored)` has all that its provider wants sent back."""
    kept = {name: reply.response_metadata.get(name) for name in ("model_provider", "origin", "prefix")}
    return {
        "content": reply.content,
        "tool_calls": [{"id": call["id"], "name": call["name"], "args": call["args"]} for call in reply.tool_calls],
        "additional_kwargs": reply.additional_kwargs,
        "response_metadata": {name: value for name, value in kept.items() if value},
    }


def history_for(settings: ModelSettings, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The conversation as this model may be sent it. A reply's results are the tool messages after it, in order.

    Signed or encrypted reasoning goes back only to the model that wrote it. Any other would refuse it.
    """
    history: list[BaseMessage] = []
    unanswered: list[Any] = []
    for message in messages:
        if isinstance(message, AIMessage):
            message = _as_own(message, settings) or _as_anothers(message, len(history))
            unanswered = list(message.tool_calls)
        elif isinstance(message, ToolMessage):
            call = unanswered.pop(0)
            message = ToolMessage(message.content, tool_call_id=call["id"])
        history.append(message)
    return history


def _joined(pieces: Sequence[AIMessage], settings: ModelSettings) -> AIMessage:
    """The pieces as one message. Its metadata has its `origin`, `tokens`, `end`, and why the prompt was `blocked`."""
    # Adding the chunks would run together a reason that a gateway gives twice.
    said = {name: value for piece in pieces for name, value in piece.response_metadata.items() if value}
    chunks = [piece for piece in pieces if isinstance(piece, AIMessageChunk)]
    whole = add_ai_message_chunks(*chunks) if chunks else pieces[0]
    made: Sequence[Mapping[str, Any]]
    made = (
        whole.tool_call_chunks if isinstance(whole, AIMessageChunk) else [*whole.tool_calls, *whole.invalid_tool_calls]
    )
    calls = [
        {"id": call["id"] or uuid4().hex, "name": call["name"] or "", "args": _arguments(call["args"])} for call in made
    ]
    fields = {
        "content": whole.content,
        "tool_calls": [call for call in calls if isinstance(call["args"], dict)],
        "invalid_tool_calls": [{**call, "args": ""} for call in calls if not isinstance(call["args"], dict)],
        "additional_kwargs": {
            name: value for name, value in whole.additional_kwargs.items() if name != "function_call"
        },
        "response_metadata": {
            "model_provider": said.get("model_provider"),
            "origin": _origin(settings),
            "tokens": _tokens(pieces, settings),
            "end": _end(said),
            "blocked": getattr(said.get("prompt_feedback", {}).get("block_reason"), "name", ""),
        },
    }
    return AIMessage(**clean_all(fields))


def _arguments(written: object) -> object:
    """Read strictly: LangChain completes JSON that was cut short, which would pass half a comment for a whole one."""
    if written is None or written == "":
        return {}
    try:
        return json.loads(written, strict=False) if isinstance(written, str) else written
    except (ValueError, RecursionError):
        return written


def _end(said: Mapping[str, Any]) -> str:
    """Why it stopped, in the vendor's word."""
    reason = said.get("finish_reason") or said.get("stop_reason") or said.get("done_reason") or ""
    if said.get("normalized_finish_reason") == "refusal" and reason in ("stop", "completed"):
        return "refusal"
    return str(said.get("incomplete_details", {}).get("reason") or reason)


def _tokens(pieces: Sequence[AIMessage], settings: ModelSettings) -> dict[str, int]:
    """LangChain turns Gemini's counts into differences. Other servers give the count so far, some with each piece."""
    counts = [_counts(piece.usage_metadata or {}) for piece in pieces]
    total: Callable[[list[int]], int] = sum if settings.provider in ("gemini", "vertex") else max
    return {name: total([each[name] for each in counts]) for name in counts[0]}


def _counts(usage: Mapping[str, Any]) -> dict[str, int]:
    """The names of the details also say OpenAI's tier of service, or how long Anthropic's cache lasts."""
    details = usage.get("input_token_details", {}).items()
    return {
        "input_tokens": usage.get("input_tokens", 0),
        "cached_tokens": sum(count for name, count in details if name.endswith("cache_read")),
        "cache_write_tokens": sum(count for name, count in details if "cache_creation" in name or "ephemeral" in name),
        "output_tokens": usage.get("output_tokens", 0),
    }


def _estimate(part: AIMessage, messages: Sequence[BaseMessage]) -> dict[str, int]:
    """Most servers count tokens only at the end of a reply, so without it they are judged by size."""
    counted = tokens_of(part)
    read = sum(len(message.text) for message in messages) // CHARS_PER_TOKEN
    written = len(str([part.content, part.tool_calls, part.additional_kwargs])) // CHARS_PER_TOKEN
    return counted | {
        "input_tokens": counted["input_tokens"] or read,
        "output_tokens": max(counted["output_tokens"], written),
    }


def _origin(settings: ModelSettings) -> str:
    """Tells one model and server from another, without storing an address that may hold a password."""
    return sha256(f"{settings.name.strip()} {settings.url.strip()}".encode()).hexdigest()[:16]


def _as_anothers(reply: AIMessage, position: int) -> AIMessage:
    """Its text and calls alone. Their ids become unique, and take a form that every server accepts."""
    calls = [{**call, "id": f"c{position:04}{number:04}"} for number, call in enumerate(reply.tool_calls)]
    return AIMessage(str(reply.text), tool_calls=calls)


def _as_own(reply: AIMessage, settings: ModelSettings) -> AIMessage | None:
    """The reply with its reasoning, if this model wrote it. Threads that wait may hold it in either earlier form."""
    origin = _origin(settings)
    if "origin" in reply.response_metadata:
        return reply if reply.response_metadata["origin"] == origin else None
    if replay := reply.additional_kwargs.get("replay"):
        fields = _from_replay(reply, replay["data"], settings) if replay["from"] == origin else None
    elif SIGNATURES in reply.additional_kwargs and settings.provider == "gemini" and not settings.profile:
        fields = {"additional_kwargs": {SIGNATURES: reply.additional_kwargs[SIGNATURES]}}
    else:
        fields = None
    if fields is None:
        return None
    plain = AIMessage(str(reply.text), tool_calls=reply.tool_calls, response_metadata={"origin": origin})
    return plain.model_copy(update=fields)


def _from_replay(reply: AIMessage, data: Any, settings: ModelSettings) -> dict[str, Any] | None:
    """A message's fields, from a reply that was stored in its vendor's own wire format."""
    if settings.provider == "anthropic":  # What its thinking was bound to is not known.
        return None
    if settings.provider == "ollama":
        return {"additional_kwargs": {"reasoning_content": data}}
    if isinstance(data, dict):
        return {"additional_kwargs": {**data["message"], "call_extras": data["calls"]}}
    if settings.provider in ("openai", "azure"):
        return {"content": [*(item for item in data if item["type"] == "reasoning"), *_text_blocks(reply)]}
    parts = [part for part in data if "function_call" in part]
    calls = [
        {**call, "id": part["function_call"].get("id") or call["id"]}
        for call, part in zip(reply.tool_calls, parts, strict=True)
    ]
    signatures = {
        call["id"]: b64encode(urlsafe_b64decode(part["thought_signature"])).decode()
        for call, part in zip(calls, parts, strict=True)
        if part.get("thought_signature")
    }
    return {"tool_calls": calls, "additional_kwargs": {SIGNATURES: signatures}}


def _text_blocks(reply: AIMessage) -> list[dict[str, str]]:
    return [{"type": "text", "text": str(reply.text)}] if reply.text else []
