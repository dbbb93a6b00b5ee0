"""Gemini, on Google's own API or on Vertex AI."""

import json
import re
from base64 import urlsafe_b64decode
from collections.abc import Sequence
from typing import Any, Self

import httpx2
from google import genai
from google.genai import types
from google.oauth2 import service_account
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_google_genai import ChatGoogleGenerativeAI
from pydantic import SecretStr, model_validator

from agent.contract import ModelSettings
from agent.llm.capacity import capacity_of
from agent.llm.replies import Tools, history_for, receive
from agent.llm.transport import Transport

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_REGION = re.compile(r"//(?:([a-z0-9-]+)-aiplatform|aiplatform\.([a-z]+)\.rep)\.")
_NO_SIGNATURE = urlsafe_b64decode("skip_thought_signature_validator")  # Google's word for another model's call.
_MADE_UP_ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")  # A call that came with no id gets a UUID.


class ChatGeminiWithCallIds(ChatGoogleGenerativeAI):
    """Sends back the id that Gemini gave each call, with the call and with its result. LangChain drops both."""

    @model_validator(mode="after")
    def validate_environment(self) -> Self:
        """Keeps the client that it is given. LangChain's own would prefer a key in the environment on Vertex AI."""
        return self

    def _prepare_request(self, messages: list[BaseMessage], **options: Any) -> dict[str, Any]:
        request = super()._prepare_request(messages, **options)
        calls = (
            (call, "origin" in message.response_metadata and not _MADE_UP_ID.fullmatch(call["id"] or ""))
            for message in messages
            if isinstance(message, AIMessage)
            for call in message.tool_calls
        )
        results = (str(message.text) for message in messages if isinstance(message, ToolMessage))
        for turn, following in zip(request["contents"], request["contents"][1:], strict=False):
            if parts := [part for part in turn.parts if part.function_call]:
                if not isinstance(parts[0].thought_signature, bytes):
                    parts[0].thought_signature = _NO_SIGNATURE
                following.parts = []
            for part in parts:
                call, is_issued = next(calls)
                part.function_call.id = call["id"] if is_issued else None
                # By position: LangChain goes by id, and so gives a call the result of an earlier one with its id.
                result = {"id": part.function_call.id, "name": call["name"], "response": {"output": next(results)}}
                following.parts.append(types.Part(function_response=types.FunctionResponse.model_validate(result)))
        return request


class Gemini:
    def __init__(self, settings: ModelSettings, tools: Tools) -> None:
        is_vertex = settings.provider == "vertex"
        self.settings = settings
        self.model = ChatGeminiWithCallIds(
            model=settings.model_id,
            client=_vertex_client(settings) if is_vertex else _developer_client(settings),
            vertexai=is_vertex,
            api_key=SecretStr("unused"),
            use_interactions_api=False,
            output_version="v0",
            temperature=None,
            max_tokens=capacity_of(settings).output_tokens,
            retries=1,
            require_finish_signal=False,
        )
        declarations = [types.FunctionDeclaration.model_validate(tool) for tool in tools]
        for declaration in declarations:
            if declaration.parameters and not declaration.parameters.properties:  # Gemini refuses an empty object.
                declaration.parameters = None
        self.options: dict[str, Any] = {
            "tools": [types.Tool(function_declarations=declarations)],
            "automatic_function_calling": types.AutomaticFunctionCallingConfig(disable=True),
        }

    def __call__(self, messages: Sequence[BaseMessage], must_call: bool) -> AIMessage:
        history, choice = history_for(self.settings, messages), "any" if must_call else None
        return receive(self.model, self.settings, history, tool_choice=choice, **self.options)


def _options(settings: ModelSettings, default_url: str, version: str) -> types.HttpOptions:
    """With no timeout, which the library would send on as the server's limit on the whole reply."""
    return types.HttpOptions(
        base_url=settings.url.strip().rstrip("/") or default_url,
        api_version=version,
        httpx_client=httpx2.Client(transport=Transport(settings), follow_redirects=True),
    )


def _developer_client(settings: ModelSettings) -> genai.Client:
    if not (settings.api_key or settings.url.strip()):
        raise ValueError("it has no key" if settings.profile else "GOOGLE_API_KEY is not set")
    options = _options(settings, "https://generativelanguage.googleapis.com", "v1beta")
    return genai.Client(vertexai=False, api_key=settings.api_key or "none", http_options=options)


def _vertex_client(settings: ModelSettings) -> genai.Client:
    """Without credentials the library would look for the machine's own, and ask a metadata server. So it needs some."""
    key, options = settings.api_key.strip(), _options(settings, "https://aiplatform.googleapis.com", "v1beta1")
    if not key:
        raise ValueError("Vertex AI needs a key: a service account's JSON, or an API key")
    if not key.startswith("{"):
        return genai.Client(vertexai=True, api_key=key, http_options=options)
    try:
        account = json.loads(key, strict=False)
        project = account["project_id"]
        credentials = service_account.Credentials.from_service_account_info(account, scopes=_SCOPES)
    except (ValueError, KeyError):  # Their messages can quote the key.
        raise ValueError("its key is not a whole service account's JSON") from None
    region = _REGION.search(settings.url.lower())
    location = (region[1] or region[2]) if region else "global"
    return genai.Client(
        vertexai=True, credentials=credentials, project=project, location=location, http_options=options
    )
