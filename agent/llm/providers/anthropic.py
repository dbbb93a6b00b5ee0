"""Anthropic's Messages API."""

import json
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import anthropic
import httpx2
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, SystemMessage
from pydantic import SecretStr

from agent.contract import ModelSettings
from agent.llm.capacity import capacity_of
from agent.llm.replies import SENT_AGAIN, Tools, history_for, receive
from agent.llm.transport import Transport, longest_reply

_CACHED = {"cache_control": {"type": "ephemeral"}}  # Anthropic caches a prompt only up to a block that is so marked.
_THINKING = ("thinking", "redacted_thinking")


class ChatAnthropicWithInputCounts(ChatAnthropic):
    """Keeps the count of input tokens that opens a stream. LangChain reads only the last, which may leave it out."""

    def _make_message_chunk_from_anthropic_event(self, event: Any, **options: Any) -> tuple[AIMessageChunk | None, Any]:
        chunk, block = super()._make_message_chunk_from_anthropic_event(event, **options)
        if chunk and event.type == "message_start" and (usage := event.message.usage):
            cached, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
            read = (usage.input_tokens or 0) + cached + written
            chunk.usage_metadata = {
                "input_tokens": read,
                "output_tokens": 0,
                "total_tokens": read,
                "input_token_details": {"cache_read": cached, "cache_creation": written},
            }
        return chunk, block


class Anthropic:
    def __init__(self, settings: ModelSettings, tools: Tools) -> None:
        url = settings.url.strip().rstrip("/").removesuffix("/messages").removesuffix("/v1")
        if not (settings.api_key or url):
            raise ValueError("it has no key" if settings.profile else "ANTHROPIC_API_KEY is not set")
        client = anthropic.Anthropic(
            base_url=url or "https://api.anthropic.com",
            api_key=settings.api_key or "none",
            http_client=httpx2.Client(transport=Transport(settings), follow_redirects=True),
            timeout=longest_reply(settings),
            max_retries=0,
            open_telemetry=False,
        )
        self.settings = settings
        self.model = ChatAnthropicWithInputCounts(
            model_name=settings.model_id,
            client=client,
            base_url=str(client.base_url),
            api_key=SecretStr("unused"),
            max_tokens_to_sample=capacity_of(settings).output_tokens,
            output_version="v0",
            timeout=None,  # The client has its own.
            stop=None,
            require_finish_signal=False,
        )
        self.tools = [
            {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
            for tool in tools
        ]
        self.tools_digest = sha256(json.dumps(self.tools).encode())

    def __call__(self, messages: Sequence[BaseMessage], must_call: bool) -> AIMessage:
        history = history_for(self.settings, messages)
        try:
            return self._ask(history, must_call)
        except anthropic.BadRequestError as error:
            if "signature" not in str(error):
                raise
            # A signature can also fail for what we cannot see, such as a gateway that edits the prompt.
            return self._ask([_without_thinking(message) for message in history], must_call)

    def _ask(self, history: Sequence[BaseMessage], must_call: bool) -> AIMessage:
        sent, prefix = self._with_valid_thinking(history)
        # Writing to the cache costs extra, and many reviews end in one call.
        goes_on = any(isinstance(each, AIMessage) for each in sent)
        for at, each in enumerate(sent):
            is_shared = isinstance(each, SystemMessage) or each.response_metadata.get(SENT_AGAIN)
            if is_shared or (goes_on and at == len(sent) - 1):
                sent[at] = _cached(each)
        choice = {"type": "any"} if must_call else None
        reply = receive(self.model, self.settings, sent, tools=self.tools, tool_choice=choice)
        reply.response_metadata["prefix"] = prefix
        return reply

    def _with_valid_thinking(self, history: Sequence[BaseMessage]) -> tuple[list[BaseMessage], str]:
        """The messages to send, and their digest.

        Anthropic refuses thinking unless all that came before it is unchanged. Our prompt is built anew for each call,
        and changes when a draft is decided or CI ends, so each reply keeps the digest of what it answered.
        """
        sent, digest = [], self.tools_digest.copy()
        for message in history:
            if message.response_metadata.get("prefix") != digest.hexdigest():
                message = _without_thinking(message)
            sent.append(message)
            digest.update(json.dumps([message.type, message.content], sort_keys=True).encode())
        return sent, digest.hexdigest()


def _without_thinking(message: BaseMessage) -> BaseMessage:
    if isinstance(message.content, str):
        return message
    kept = [block for block in message.content if isinstance(block, str) or block["type"] not in _THINKING]
    return message.model_copy(update={"content": kept})


def _cached(message: BaseMessage) -> BaseMessage:
    block: dict[str, Any] = {"type": "text", "text": message.content}
    if call_id := getattr(message, "tool_call_id", None):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": message.content}
    return message.model_copy(update={"content": [block | _CACHED]})
