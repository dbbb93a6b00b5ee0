"""Works out, from an address as people paste it, where an OpenAI client connects and which API it speaks."""

from dataclasses import dataclass
from urllib.parse import parse_qsl, quote, urlsplit

from agent.contract import ModelSettings

_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com", ".openai.azure.us")
_RESPONSES, _COMPLETIONS = "/responses", "/chat/completions"


@dataclass(frozen=True)
class Endpoint:
    base_url: str
    query: dict[str, str]
    uses_responses: bool
    is_azure: bool


def endpoint_of(settings: ModelSettings) -> Endpoint:
    """An address that ends in an API's route chooses it. Otherwise OpenAI and Azure's v1 get Responses."""
    provider, name = settings.provider, settings.model_id
    if provider == "azure" and not settings.url.strip():
        raise ValueError("Azure OpenAI needs the address of your resource")
    parts = urlsplit(settings.url.strip() or "https://api.openai.com")
    host, given, query = f".{parts.hostname}", parts.path.rstrip("/"), dict(parse_qsl(parts.query))
    path = given.removesuffix(_RESPONSES).removesuffix(_COMPLETIONS)
    is_azure = provider == "azure" or host.endswith(_AZURE_HOSTS) or "api-version" in query
    is_dated = query.get("api-version", "")[:1].isdigit()
    uses_responses = host.endswith(".api.openai.com") or (provider == "azure" and path.endswith("/v1"))
    if is_azure and given in ("", "/openai"):
        path = f"/openai/deployments/{quote(name, safe='')}" if is_dated else "/openai/v1"
        uses_responses = not is_dated
    elif given != path:
        uses_responses = given.endswith(_RESPONSES)
    return Endpoint(
        f"{parts.scheme}://{parts.netloc}{path if given or is_azure else '/v1'}", query, uses_responses, is_azure
    )
