"""One adapter for each wire format, on its vendor's own client.

LangChain's adapters drop things that servers want sent back, such as Gemini's call ids and `reasoning_content`.
Every address and credential is explicit, so that no other program's variable can send the code elsewhere.
"""

from agent.contract import ModelSettings
from agent.llm.providers.protocol import Chat, Tools


def connect(settings: ModelSettings, tools: Tools) -> Chat:
    """Builds the model's client. Each library is imported on first use, which takes about a second."""
    provider = settings.provider
    if provider in ("gemini", "vertex"):
        from agent.llm.providers.gemini import Gemini

        return Gemini(settings, tools)
    if provider in ("openai", "azure"):
        from agent.llm.providers.openai import connect_openai

        return connect_openai(settings, tools)
    if provider == "anthropic":
        from agent.llm.providers.anthropic import Anthropic

        return Anthropic(settings, tools)
    from agent.llm.providers.ollama import Ollama

    return Ollama(settings, tools)
