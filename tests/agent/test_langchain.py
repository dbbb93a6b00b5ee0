"""What our subclasses make up for, shown on LangChain's own classes.

When an upgrade fails one of the first four, LangChain has mended that fault and the override can go.
"""

import inspect

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI
from langsmith import tracing_context

from agent.llm.prompts import TOOLS
from agent.llm.providers.anthropic import ChatAnthropicWithInputCounts
from agent.llm.providers.gemini import ChatGeminiWithCallIds
from agent.llm.providers.ollama import ChatOllamaVerbatim
from agent.llm.providers.openai import ChatOpenAIWithReasoning
from tests.support.model_server import Call, calls, comment, turns
from tests.support.model_server.ollama import THINKS

HELLO = [HumanMessage("Hello")]


def streamed(model, messages=HELLO):
    with tracing_context(enabled=False):
        return add_ai_message_chunks(*model.bind_tools(TOOLS).stream(messages))


def round_trip(server, model):
    server.script = turns(calls(Call("get_diff")))
    reply = streamed(model)
    streamed(model, [*HELLO, reply, ToolMessage("None.", tool_call_id=reply.tool_calls[0]["id"])])


def test_langchain_still_drops_geminis_call_ids(server):
    model = ChatGoogleGenerativeAI(model="gemini-3.8-flash", base_url=server.url, api_key="key", vertexai=False)
    with pytest.raises(Exception, match="lost its id"):
        round_trip(server, model)


def test_langchain_still_drops_reasoning_content(server):
    with pytest.raises(Exception, match="reasoning_content must be passed back"):
        round_trip(server, ChatOpenAI(model="wants-content", base_url=f"{server.url}/v1", api_key="key"))


def test_langchain_still_drops_the_count_that_opens_anthropics_stream(server):
    reply = streamed(ChatAnthropic(model="claude", base_url=server.url, api_key="key"))
    assert reply.usage_metadata["input_tokens"] == 0


def test_langchain_still_rewrites_ollamas_arguments_and_drops_its_thinking(server):
    server.script = turns(calls(comment("Hm.", suggestion="{'a': 1}")))
    reply = streamed(ChatOllama(model=THINKS, base_url=server.url))
    assert (reply.tool_calls[0]["args"]["suggestion"], reply.additional_kwargs) == ({"a": 1}, {})


@pytest.mark.parametrize(
    ("subclass", "method", "parameters"),
    [
        (ChatGeminiWithCallIds, "validate_environment", ""),
        (ChatGeminiWithCallIds, "_prepare_request", "messages"),
        (ChatOpenAIWithReasoning, "_get_request_payload", "input_"),
        (ChatOpenAIWithReasoning, "_create_chat_result", "response generation_info"),
        (
            ChatOpenAIWithReasoning,
            "_convert_chunk_to_generation_chunk",
            "chunk default_chunk_class base_generation_info",
        ),
        (ChatAnthropicWithInputCounts, "_make_message_chunk_from_anthropic_event", "event"),
        (ChatOllamaVerbatim, "_iterate_over_stream", "messages stop"),
        (ChatOllamaVerbatim, "_create_chat_stream", "messages stop"),
    ],
)
def test_langchain_still_has_the_methods_that_we_lean_on(subclass, method, parameters):
    theirs = inspect.signature(getattr(subclass.__base__, method)).parameters.values()
    assert [each.name for each in theirs if each.kind is each.POSITIONAL_OR_KEYWORD] == ["self", *parameters.split()]
