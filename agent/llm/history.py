"""Translates between the messages that the agent keeps and the turns that an adapter takes."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from agent.contract import ModelSettings
from agent.llm.providers.protocol import Call, Reply, Turn
from reviews.text import clean_all

REPLAY = "replay"  # In a stored reply's `additional_kwargs`.
_OLD_SIGNATURES = "__gemini_function_call_thought_signatures__"  # As the first release stored them, by call id.


def as_message(settings: ModelSettings, reply: Reply, discarded: Sequence[Reply] = ()) -> AIMessage:
    """The reply as plain data. Replies that were discarded on the way to it were paid for, so their tokens count."""
    paid = [*discarded, reply]
    read, written = sum(each.input_tokens for each in paid), sum(each.output_tokens for each in paid)
    has_replay = reply.replay and (reply.calls or reply.text.strip())
    fields = {
        "content": reply.text,
        "tool_calls": [{"id": call.id or uuid4().hex, "name": call.name, "args": call.args} for call in reply.calls],
        "additional_kwargs": {REPLAY: {"from": _origin(settings), "data": reply.replay}} if has_replay else {},
        "usage_metadata": {
            "input_tokens": read,
            "output_tokens": written,
            "total_tokens": read + written,
            "input_token_details": {"cache_read": sum(each.cached_tokens for each in paid)},
        },
    }
    return AIMessage(**clean_all(fields))


def tokens_of(reply: AIMessage) -> dict[str, int]:
    """Each of TOKEN_COUNTS, for a reply from `as_message`."""
    counted: Any = reply.usage_metadata
    cached = counted["input_token_details"]["cache_read"]
    return {"input_tokens": counted["input_tokens"], "cached_tokens": cached, "output_tokens": counted["output_tokens"]}


def as_turns(settings: ModelSettings, messages: Sequence[BaseMessage]) -> Iterator[Turn]:
    """Leaves out system messages. A reply's results are the tool messages that follow it, in order."""
    for index, message in enumerate(messages):
        if isinstance(message, HumanMessage):
            yield Turn("user", str(message.text))
        elif isinstance(message, AIMessage):
            results = messages[index + 1 : index + 1 + len(message.tool_calls)]
            calls = [
                Call(call["id"] or "", call["name"], call["args"], str(result.text))
                for call, result in zip(message.tool_calls, results, strict=True)
                if isinstance(result, ToolMessage)
            ]
            yield Turn("assistant", str(message.text), calls, _replay_in(message, settings))


def _origin(settings: ModelSettings) -> str:
    """Tells one model and server from another, without storing an address that may hold a password."""
    return sha256(f"{settings.name.strip()} {settings.url.strip()}".encode()).hexdigest()[:16]


def _replay_in(message: AIMessage, settings: ModelSettings) -> Any:
    """Signed or encrypted reasoning goes back only to the model that wrote it. Any other would refuse it."""
    if replay := message.additional_kwargs.get(REPLAY):
        return replay["data"] if replay["from"] == _origin(settings) else None
    signatures = message.additional_kwargs.get(_OLD_SIGNATURES)
    if not signatures or settings.profile or settings.provider != "gemini":
        return None
    calls = [
        {"function_call": {"name": call["name"], "args": call["args"]}, "thought_signature": signatures.get(call["id"])}
        for call in message.tool_calls
    ]
    return [{"text": str(message.text)}, *calls] if message.text else calls
