"""Gemini's generateContent, on Google's own API or on Vertex AI."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from google import genai
from google.genai import types
from google.oauth2 import service_account

from agent.contract import ModelSettings
from agent.llm.capacity import capacity_of
from agent.llm.providers.protocol import Call, Reply, Tools, Turn

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_REGION = re.compile(r"//(?:([a-z0-9-]+)-aiplatform|aiplatform\.([a-z]+)\.rep)\.")
_NO_SIGNATURE = "skip_thought_signature_validator"  # Google's word for a call that another model made.


class Gemini:
    def __init__(self, settings: ModelSettings, tools: Tools) -> None:
        provider, self.model = settings.provider, settings.model_id
        self.client = _vertex_client(settings) if provider == "vertex" else _developer_client(settings)
        declarations = [types.FunctionDeclaration.model_validate(tool) for tool in tools]
        for declaration in declarations:
            if declaration.parameters and not declaration.parameters.properties:  # Gemini refuses an empty object.
                declaration.parameters = None
        self.config = types.GenerateContentConfig(
            tools=[types.Tool(function_declarations=declarations)],
            max_output_tokens=capacity_of(settings).output_tokens,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        )

    def __call__(self, system: str, turns: Sequence[Turn], must_call: bool) -> Reply:
        contents: Any = [content for turn in turns for content in _contents(turn)]
        config = self.config.model_copy(update={"system_instruction": system or None})
        if must_call:
            calling = types.FunctionCallingConfig(mode=types.FunctionCallingConfigMode.ANY)
            config.tool_config = types.ToolConfig(function_calling_config=calling)
        return _reply(self.client.models.generate_content(model=self.model, contents=contents, config=config))


def _options(settings: ModelSettings, default_url: str, version: str) -> types.HttpOptions:
    return types.HttpOptions(
        base_url=settings.url.strip().rstrip("/") or default_url,
        api_version=version,
        timeout=int(settings.timeout * 1000),
        retry_options=types.HttpRetryOptions(attempts=1),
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


def _contents(turn: Turn) -> Iterator[types.Content]:
    if turn.role == "user":
        yield types.Content(role="user", parts=[types.Part(text=turn.text)])
        return
    parts = [types.Part.model_validate_json(json.dumps(part)) for part in turn.replay or _unsigned_parts(turn)]
    yield types.Content(role="model", parts=parts)
    issued = [part.function_call.id for part in parts if part.function_call]
    results = [
        types.FunctionResponse(id=call_id, name=call.name, response={"output": call.result})
        for call_id, call in zip(issued, turn.calls, strict=True)
    ]
    if results:
        yield types.Content(role="user", parts=[types.Part(function_response=result) for result in results])


def _unsigned_parts(turn: Turn) -> list[dict[str, Any]]:
    calls: list[dict[str, Any]] = [{"function_call": {"name": call.name, "args": call.args}} for call in turn.calls]
    if calls:
        calls[0]["thought_signature"] = _NO_SIGNATURE
    return [{"text": turn.text}, *calls] if turn.text else calls


def _reply(response: types.GenerateContentResponse) -> Reply:
    candidate = response.candidates[0] if response.candidates else types.Candidate()
    parts = (candidate.content.parts if candidate.content else None) or []
    calls = [part.function_call for part in parts if part.function_call]
    usage = response.usage_metadata or types.GenerateContentResponseUsageMetadata()
    block = response.prompt_feedback.block_reason if response.prompt_feedback else None
    return Reply(
        text="".join(part.text or "" for part in parts if not part.thought),
        calls=[Call(call.id or "", call.name or "", call.args or {}) for call in calls],
        end=candidate.finish_reason.name if candidate.finish_reason else "",
        blocked=block.name if block else "",
        input_tokens=usage.prompt_token_count or 0,
        cached_tokens=usage.cached_content_token_count or 0,
        output_tokens=(usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0),
        replay=[part.model_dump(mode="json", exclude_none=True) for part in parts],
    )
