"""OpenAI's Responses API, and Chat Completions for the servers that copy it. Azure OpenAI speaks both."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

import httpx2
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from agent.contract import ModelSettings
from agent.llm import faults
from agent.llm.capacity import capacity_of
from agent.llm.replies import Tools, history_for, receive
from agent.llm.transport import Transport, longest_reply

_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com", ".openai.azure.us")
_RESPONSES, _COMPLETIONS = "/responses", "/chat/completions"
_DEPLOYMENT = re.compile(r"(.*/openai)/deployments/([^/]+)")
_REASONING_TEXTS = ("reasoning_content", "reasoning")


@dataclass(frozen=True)
class Endpoint:
    base_url: str
    query: dict[str, str]
    uses_responses: bool
    is_azure: bool


def endpoint_of(settings: ModelSettings) -> Endpoint:
    """Reads an address as people paste it. Its route chooses the API, or else OpenAI and Azure's v1 get Responses."""
    is_named_azure = settings.provider == "azure"
    if is_named_azure and not settings.url.strip():
        raise ValueError("Azure OpenAI needs the address of your resource")
    parts = urlsplit(settings.url.strip() or "https://api.openai.com")
    host, given, query = f".{parts.hostname}", parts.path.rstrip("/"), dict(parse_qsl(parts.query))
    path = given.removesuffix(_RESPONSES).removesuffix(_COMPLETIONS)
    is_azure = is_named_azure or host.endswith(_AZURE_HOSTS) or "api-version" in query
    is_dated = query.get("api-version", "")[:1].isdigit()
    uses_responses = host.endswith(".api.openai.com") or (is_named_azure and path.endswith("/v1"))
    if is_azure and given in ("", "/openai"):
        path = f"/openai/deployments/{quote(settings.model_id, safe='')}" if is_dated else "/openai/v1"
        uses_responses = not is_dated
    elif given != path:
        uses_responses = given.endswith(_RESPONSES)
    return Endpoint(
        f"{parts.scheme}://{parts.netloc}{path if given or is_azure else '/v1'}", query, uses_responses, is_azure
    )


class ChatOpenAIWithReasoning(ChatOpenAI):
    """Keeps the reasoning that compatible servers add to Chat Completions, and sends it back. LangChain drops it."""

    def _convert_chunk_to_generation_chunk(self, chunk: dict[str, Any], *args: Any) -> ChatGenerationChunk | None:
        delta = (chunk.get("choices") or [{}])[0].get("delta") or {}
        for function in (call.get("function") or {} for call in delta.get("tool_calls") or ()):
            if isinstance(function.get("arguments"), dict):  # As some versions of llama.cpp send them.
                function["arguments"] = json.dumps(function["arguments"])
        if generation := super()._convert_chunk_to_generation_chunk(chunk, *args):
            generation.message.additional_kwargs |= _reasoning_in(delta)
        return generation

    def _create_chat_result(self, response: Any, generation_info: dict[str, Any] | None = None) -> ChatResult:
        result = super()._create_chat_result(response, generation_info)
        for generation, choice in zip(result.generations, response.choices, strict=True):
            generation.message.additional_kwargs = _reasoning_in(choice.message.model_dump(warnings=False))
        return result

    def _get_request_payload(self, input_: Any, **options: Any) -> dict[str, Any]:
        payload = super()._get_request_payload(input_, **options)
        for message, sent in zip(input_, payload["messages"], strict=True):
            kept = message.additional_kwargs
            sent |= {name: kept[name] for name in (*_REASONING_TEXTS, "reasoning_details") if name in kept}
            if "reasoning_pieces" in kept:
                sent["reasoning_details"] = _details_from(kept["reasoning_pieces"])
            for call, extra in zip(sent.get("tool_calls", ()), kept.get("call_extras", ()), strict=False):
                call |= extra
        return payload


class OpenAI:
    """Servers differ in what they refuse, so this gives way where it can, and remembers what then worked."""

    def __init__(self, settings: ModelSettings, tools: Tools) -> None:
        self.tools = [{"type": "function", "function": tool} for tool in tools]
        self.connected = settings, _chat_model(settings)

    def __call__(self, messages: Sequence[BaseMessage], must_call: bool) -> AIMessage:
        settings, model = self.connected
        options: dict[str, Any] = {"max_completion_tokens": capacity_of(settings).output_tokens, "tools": self.tools}
        if must_call:
            options["tool_choice"] = "required"
        while True:
            uses_responses, history = bool(model.use_responses_api), history_for(settings, messages)
            if uses_responses:
                history = [_as_input(message) for message in history]
            try:
                reply = receive(model, settings, history, **options)
            except Exception as error:
                refusal = str(error) if faults.is_bad_request(error) else ""
                if not uses_responses and "/v1/responses" in refusal:  # GPT-5.6 and later take tools only there.
                    settings = _on_responses(settings)
                    model = _chat_model(settings)
                elif model.include and getattr(error, "param", None) == "include":  # The model does not reason.
                    model = model.model_copy(update={"include": None})
                elif not model.disable_streaming and _cannot_stream(error, refusal):
                    model = model.model_copy(update={"disable_streaming": True})
                elif not uses_responses and faults.is_overflow(error) and "max_completion_tokens" in options:
                    del options["max_completion_tokens"]  # vLLM counts it against the context.
                else:
                    raise
            else:
                self.connected = settings, model
                return reply


def _chat_model(settings: ModelSettings) -> ChatOpenAI:
    endpoint, key = endpoint_of(settings), settings.api_key or "none"
    shared: dict[str, Any] = {
        "model": settings.model_id,
        "base_url": endpoint.base_url,
        "api_key": SecretStr(key),
        "default_headers": {"api-key": key} if endpoint.is_azure else None,
        "default_query": endpoint.query,
        "openai_proxy": None,
        "http_client": httpx2.Client(transport=Transport(settings), follow_redirects=True),
        "http_socket_options": (),
        "timeout": longest_reply(settings),
        "max_retries": 0,
        "require_finish_signal": False,
        "use_responses_api": endpoint.uses_responses,
    }
    if endpoint.uses_responses:  # The server stores nothing, so each request carries the earlier reasoning, encrypted.
        return ChatOpenAI(**shared, store=False, include=["reasoning.encrypted_content"], output_version="responses/v1")
    return ChatOpenAIWithReasoning(**shared, stream_usage=True, output_version="v0")


def _on_responses(settings: ModelSettings) -> ModelSettings:
    """The same model, on the same server's Responses API. Azure has that under v1, and not under a deployment."""
    endpoint = endpoint_of(settings)
    if dated := _DEPLOYMENT.fullmatch(endpoint.base_url):
        return replace(settings, name=f"azure:{unquote(dated[2])}", url=f"{dated[1]}/v1{_RESPONSES}")
    return replace(settings, url=f"{endpoint.base_url}{_RESPONSES}?{urlencode(endpoint.query)}")


def _cannot_stream(error: Exception, refusal: str) -> bool:
    """Whether the server refused to stream, or answered with something that is no stream."""
    return bool(re.search(r"\bstream", refusal, re.I)) or "No generation chunks" in str(error)


def _as_input(message: BaseMessage) -> BaseMessage:
    """A reply as Responses takes it back. The server would look up an item's id, and has stored nothing."""
    if not isinstance(message, AIMessage):
        return message
    blocks: list[Any] = []
    for block in [message.content] if isinstance(message.content, str) else message.content:
        if isinstance(block, dict):
            dropped = ("status",) if block["type"] == "reasoning" else ("status", "id")
            blocks.append({name: value for name, value in block.items() if name not in dropped})
        elif block:
            blocks.append({"type": "text", "text": block})
    return message.model_copy(update={"content": blocks})


def _reasoning_in(said: Mapping[str, Any]) -> dict[str, Any]:
    """What must go back of a message, or of one piece of it, in a form that LangChain can add up."""
    kept = {name: said[name] for name in _REASONING_TEXTS if said.get(name) is not None}
    if details := said.get("reasoning_details"):  # Wrapped, or pieces with one index would have every field joined.
        kept["reasoning_pieces"] = [{"piece": detail} for detail in details]
    if calls := [call for call in said.get("tool_calls") or () if (call.get("function") or {}).get("name")]:
        # Gemini's compatible interface signs a call in `extra_content`.
        kept["call_extras"] = [{name: call[name] for name in ["extra_content"] if call.get(name)} for call in calls]
    return kept


def _details_from(pieces: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """OpenRouter streams a block of reasoning in pieces, and its signature holds only for the whole."""
    details: list[dict[str, Any]] = []
    for piece in (each["piece"] for each in pieces):
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type"))
        last = details[-1] if details else {}
        if field and all(last.get(name) == piece.get(name) for name in ("type", "index")):
            text = (last.get(field) or "") + (piece.get(field) or "")
            last |= {name: value for name, value in piece.items() if value} | {field: text}
        else:
            details.append(dict(piece))
    return details
