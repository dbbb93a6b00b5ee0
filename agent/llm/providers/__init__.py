"""LangChain's chat model for each provider, with what it must be told and what it would drop.

Every address and credential is explicit, so that no other program's variable can send the code elsewhere.
"""

import os

from agent.contract import ModelSettings
from agent.llm.replies import Chat, Tools

# The vendors' libraries send these to any server, even in place of its own key, and have no switch to stop that.
_HEADER_VARIABLES = (
    "OPENAI_ORG_ID",
    "OPENAI_ORGANIZATION",
    "OPENAI_PROJECT_ID",
    "OPENAI_CUSTOM_HEADERS",
    "ANTHROPIC_CUSTOM_HEADERS",
)


def connect(settings: ModelSettings, tools: Tools) -> Chat:
    """Builds the model's client. Each library is imported on first use, which takes a second or more."""
    for name in _HEADER_VARIABLES:
        os.environ.pop(name, None)
    if settings.provider in ("gemini", "vertex"):
        from agent.llm.providers.gemini import Gemini

        return Gemini(settings, tools)
    if settings.provider in ("openai", "azure"):
        from agent.llm.providers.openai import OpenAI

        return OpenAI(settings, tools)
    if settings.provider == "anthropic":
        from agent.llm.providers.anthropic import Anthropic

        return Anthropic(settings, tools)
    from agent.llm.providers.ollama import Ollama

    return Ollama(settings, tools)
