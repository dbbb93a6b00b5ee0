"""What each vendor asks of its callers. The fake answers 400 to whatever breaks its rules."""

import json
from dataclasses import replace
from itertools import permutations

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from agent.contract import ModelFailed, ModelSettings, Paused
from agent.llm import clients
from agent.llm.capacity import Capacity, capacity_of
from agent.llm.providers.openai_addresses import endpoint_of
from tests.agent.harness import Review
from tests.support.model_server import PROVIDERS, Call, Reply, calls, comment, turns
from tests.support.model_server.gemini import SIGNATURE_WITHOUT_IDS

HELLO = [HumanMessage("Hello")]
READS_THEN_COMMENTS = turns(
    Reply("First a look.", (Call("read_file", {"path": "app.txt"}), Call("get_ci_status")), cached_tokens=100),
    calls(comment("Why two?", path="app.txt", line=2)),
)


def finish_review(saver, server, model):
    server.script = READS_THEN_COMMENTS
    paused = Review(saver, model, {"app.txt": "one\ntwo\n"}).advance()
    assert isinstance(paused, Paused) and [finding.line for finding in paused.findings] == [2]
    assert paused.report.usage["input_tokens"] == sum(talk.tokens for talk in server.requests)
    assert paused.report.usage["cached_tokens"] == (0 if server.requests[0].provider == "ollama" else 100)
    assert "two" in server.requests[-1].said_by("tool")[0]
    return server.requests[-1]


@pytest.mark.parametrize(
    ("name", "address", "path"),
    [
        ("gemini-3.8-flash", "", "/v1beta/models/gemini-3.8-flash:generateContent"),
        ("vertex:gemini-3.8-flash", "", "/v1beta1/publishers/google/models/gemini-3.8-flash:generateContent"),
        ("openai:gpt-6", "/v1/responses", "/v1/responses"),
        ("openai:wants-content", "", "/v1/chat/completions"),
        ("openai:wants-details", "/v1/", "/v1/chat/completions"),
        ("azure:gpt-6", "/", "/openai/v1/responses"),
        ("azure:big", "?api-version=2024-10-21", "/openai/deployments/big/chat/completions?api-version=2024-10-21"),
        ("anthropic:claude", "/v1", "/v1/messages"),
        ("gemma4:e2b", "", "/api/chat"),
    ],
)
def test_each_client_finishes_a_review_with_tools(saver, server, monkeypatch, name, address, path):
    for variable in ("GOOGLE_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OLLAMA_API_KEY"):
        monkeypatch.setenv(variable, "another-programs")
    last = finish_review(saver, server, ModelSettings(name, server.url + address, "own-key"))
    assert last.path == path
    assert "own-key" in str(last.headers) and "another-programs" not in str(last.headers)


def test_vertex_signs_in_as_the_service_account_that_it_is_given(saver, server):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"project_id": "acme", "client_email": "bot", "private_key": key.decode()}
    given = json.dumps({**account, "token_uri": f"{server.url}/token"})
    last = finish_review(saver, server, ModelSettings("vertex:gemini-3.8-flash", server.url, given))
    assert last.path.startswith("/v1beta1/projects/acme/locations/global/")
    assert last.headers["authorization"] == "Bearer token-for-bot"


@pytest.mark.parametrize(("key", "cause"), [("", "needs a key"), ('{"private_key": "hidden"}', "not a whole service")])
def test_vertex_builds_no_client_without_credentials(server, monkeypatch, key, cause):
    monkeypatch.setattr("google.genai.Client", lambda **options: pytest.fail("A client was built."))
    with pytest.raises(ModelFailed, match=cause):
        clients.ask(ModelSettings("vertex:gemini-3.8-flash", server.url, key), HELLO)


@pytest.mark.parametrize(
    ("name", "url", "base_url", "uses_responses"),
    [
        ("openai:a", "", "https://api.openai.com/v1", True),
        ("openai:a", "https://eu.api.openai.com/v1/", "https://eu.api.openai.com/v1", True),
        ("openai:a", "https://api.openai.com/v1/chat/completions", "https://api.openai.com/v1", False),
        ("openai:a", "https://gateway.example/api/v1", "https://gateway.example/api/v1", False),
        ("openai:a", "https://x.openai.azure.com", "https://x.openai.azure.com/openai/v1", True),
        ("openai:a", "https://x.openai.azure.com/openai/v1/", "https://x.openai.azure.com/openai/v1", False),
        ("azure:a", "https://x.example/openai/v1/", "https://x.example/openai/v1", True),
        ("azure:a", "https://x.example/openai/responses?api-version=2025-04-01", "https://x.example/openai", True),
        (
            "openai:a",
            "https://x.example/openai/deployments/b/chat/completions?api-version=2024-10-21",
            "https://x.example/openai/deployments/b",
            False,
        ),
    ],
)
def test_an_address_is_read_as_people_paste_it(name, url, base_url, uses_responses):
    endpoint = endpoint_of(ModelSettings(name, url))
    assert (endpoint.base_url, endpoint.uses_responses) == (base_url, uses_responses)
    assert ("api-version" in endpoint.query) == ("api-version" in url)


def test_any_model_can_carry_on_anothers_conversation(server):
    server.script = turns(Reply("A look.", (Call("get_ci_status"), Call("get_diff"))))
    for first, second in permutations(PROVIDERS, 2):
        reply = clients.ask(server.settings(first), HELLO)
        results = [ToolMessage("None.", tool_call_id=call["id"]) for call in reply.tool_calls]
        assert clients.ask(server.settings(second), [*HELLO, reply, *results]).tool_calls[0]["name"] == "finish_review"


def test_a_thread_that_waited_through_the_upgrade_keeps_its_signature(server):
    stored = AIMessage(
        [{"type": "text", "text": "A look."}],
        tool_calls=[{"id": "a", "name": "get_diff", "args": {}}],
        additional_kwargs={"__gemini_function_call_thought_signatures__": {"a": SIGNATURE_WITHOUT_IDS}},
    )
    clients.ask(server.settings("gemini"), [*HELLO, stored, ToolMessage("None.", tool_call_id="a")])
    assert server.requests[0].body["contents"][1]["parts"][1]["thoughtSignature"] == SIGNATURE_WITHOUT_IDS


@pytest.mark.parametrize("provider", PROVIDERS)
def test_after_a_malformed_call_the_model_is_asked_again(server, provider):
    server.script = lambda talk: Reply(fault="malformed") if len(server.requests) == 1 else Reply("Mended.")
    assert clients.ask(server.settings(provider), HELLO).text == "Mended."


def test_the_check_makes_a_whole_round_trip(server):
    server.script = turns(calls(Call("get_ci_status")), Reply(fault=400))
    with pytest.raises(ModelFailed, match="HTTP 400"):
        clients.check_model(server.settings())


def test_budgets_follow_the_context_and_fit_the_fallback():
    small, large = ModelSettings("openai:a", context_tokens=32_768), ModelSettings("gemini-3.8-flash")
    assert capacity_of(small) == capacity_of(ModelSettings("gemma4:e2b")) == Capacity(20_000, 40_000, 8192)
    assert capacity_of(replace(large, context_tokens=1_000_000)) == capacity_of(large)
    assert capacity_of(replace(large, fallback=small)) == Capacity(20_000, 40_000, 32_768)


def test_a_prompt_may_use_the_room_that_was_kept_for_the_reply(server, monkeypatch):
    monkeypatch.setattr(server, "context_tokens", 32_768)
    assert clients.ask(server.settings(), [HumanMessage("words " * 12_000)]).tool_calls[0]["name"] == "finish_review"
    with pytest.raises(ModelFailed, match="too small a context"):
        clients.ask(server.settings(), [HumanMessage("words " * 20_000)])
