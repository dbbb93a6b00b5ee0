"""What each vendor asks of its callers. The fake answers 400 to whatever breaks its rules."""

import json
from dataclasses import replace
from itertools import permutations
from uuid import uuid4

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from agent.contract import ModelFailed, ModelSettings, Paused
from agent.llm import clients
from agent.llm.capacity import Capacity, capacity_of
from agent.llm.providers.openai import endpoint_of
from tests.agent.harness import Review
from tests.support.model_server import PROVIDERS, Call, Reply, calls, comment, turns
from tests.support.model_server.gemini import SIGNATURE_WITHOUT_IDS

HELLO = [HumanMessage("Hello")]
READS_THEN_COMMENTS = turns(
    Reply("First a look.", (Call("read_file", {"path": "app.txt"}), Call("get_ci_status")), cached_tokens=100),
    calls(comment("Why two?", path="app.txt", line=2)),
)


@pytest.fixture
def another_programs_variables(server, monkeypatch):
    """Keys, addresses and switches that the libraries read. The addresses lead to routes that the server lacks."""
    keys = "GOOGLE_API_KEY GEMINI_API_KEY OPENAI_API_KEY OPENAI_ADMIN_KEY ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN"
    for name in (*keys.split(), "OLLAMA_API_KEY", "LANGSMITH_GATEWAY_API_KEY"):
        monkeypatch.setenv(name, "another-programs")
    for name in ("OPENAI_ORG_ID", "OPENAI_ORGANIZATION", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "another-programs")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Gateway-Key: another-programs")
    addresses = "GOOGLE_GEMINI_BASE_URL OPENAI_API_BASE OPENAI_BASE_URL OPENAI_PROXY ANTHROPIC_BASE_URL ANTHROPIC_PROXY"
    for name in (*addresses.split(), "OLLAMA_HOST", "LANGSMITH_GATEWAY"):
        monkeypatch.setenv(name, f"{server.url}/elsewhere")
    monkeypatch.setenv("LANGCHAIN_GOOGLE_USE_INTERACTIONS_API", "true")
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    monkeypatch.setenv("LC_OUTPUT_VERSION", "v1")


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
        ("gemini-3.8-flash", "", "/v1beta/models/gemini-3.8-flash:streamGenerateContent?alt=sse"),
        (
            "vertex:gemini-3.8-flash",
            "",
            "/v1beta1/publishers/google/models/gemini-3.8-flash:streamGenerateContent?alt=sse",
        ),
        ("openai:gpt-6", "/v1/responses", "/v1/responses"),
        ("openai:wants-content", "", "/v1/chat/completions"),
        ("openai:wants-details", "/v1/", "/v1/chat/completions"),
        ("openai:signs-calls", "", "/v1/chat/completions"),
        ("azure:does-not-reason", "", "/openai/v1/responses"),
        ("azure:gpt-6", "/", "/openai/v1/responses"),
        ("azure:big", "?api-version=2024-10-21", "/openai/deployments/big/chat/completions?api-version=2024-10-21"),
        ("anthropic:claude", "/v1", "/v1/messages"),
        ("gemma4:e2b", "", "/api/chat"),
        ("thinks", "", "/api/chat"),
    ],
)
def test_each_client_finishes_a_review_with_tools(saver, server, another_programs_variables, name, address, path):
    last = finish_review(saver, server, ModelSettings(name, server.url + address, "own-key"))
    assert last.path == path
    assert "own-key" in str(last.headers) and "another-programs" not in str(last.headers)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_model_with_no_key_borrows_none(server, another_programs_variables, provider):
    clients.ask(server.settings(provider, api_key=""), HELLO)
    headers = server.requests[0].headers
    assert "another-programs" not in str(headers) and (provider != "ollama" or "authorization" not in headers)


@pytest.mark.parametrize(
    ("provider", "signed"),
    [("gemini", "issued-0-0"), ("responses", "gAAAA-sealed"), ("anthropic", "Let me look.")],
)
def test_a_model_gets_its_own_turns_back_as_it_signed_them(saver, server, provider, signed):
    assert signed in str(finish_review(saver, server, server.settings(provider)).body)
    assert server.refusals == []


def test_gemini_gets_each_calls_own_result_even_if_ids_repeat(server):
    server.script = lambda talk: calls(Call("get_diff"))
    reply = clients.ask(server.settings("gemini"), HELLO)
    results = [clients.answers_to(reply, [result])[0] for result in ("1", '{"a": 2}')]
    clients.ask(server.settings("gemini"), [*HELLO, reply, results[0], reply, results[1]])
    assert server.requests[-1].said_by("tool") == ["1", '{"a": 2}']


def test_anthropic_is_asked_to_cache_the_conversation_from_the_second_call_on(saver, server):
    finish_review(saver, server, server.settings("anthropic"))
    first, second = (talk.body for talk in server.requests[:2])
    assert "cache_control" in first["system"][0] and "cache_control" not in str(first["messages"])
    assert "cache_control" in second["messages"][-1]["content"][-1]


@pytest.mark.parametrize(
    ("name", "address", "path", "model"),
    [
        ("openai:gpt-5.6", "", "/v1/responses", "gpt-5.6"),
        ("openai:gpt-5.6", "/v1/chat/completions", "/v1/responses", "gpt-5.6"),
        ("azure:gpt-5.6", "?api-version=2024-10-21", "/openai/v1/responses", "gpt-5.6"),
        (
            "openai:a",
            "/openai/deployments/gpt-6/chat/completions?api-version=2024-10-21",
            "/openai/v1/responses",
            "gpt-6",
        ),
    ],
)
def test_a_model_that_takes_tools_only_on_responses_is_called_there(saver, server, name, address, path, model):
    last = finish_review(saver, server, ModelSettings(name, server.url + address, "own-key"))
    assert (last.path, last.body["model"], len(server.refusals)) == (path, model, 1)
    assert "gAAAA-sealed" in str(last.body)


def test_ollama_refuses_a_prompt_that_is_too_long_instead_of_dropping_the_diff(review, server, monkeypatch):
    monkeypatch.setattr(server, "context_tokens", 1000)
    with pytest.raises(ModelFailed, match="too small a context"):
        review(provider="ollama").advance()
    assert server.requests == []


def test_ollama_is_reached_with_the_login_in_its_address(server):
    clients.ask(ModelSettings("gemma4:e2b", server.url.replace("//", "//me:p%40ss@")), HELLO)
    assert server.requests[0].headers["authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.parametrize("provider", PROVIDERS)
def test_code_that_looks_like_data_arrives_as_it_was_written(server, provider):
    server.script = turns(calls(comment("[1,2]", suggestion="{'a': True}")))
    (call,) = clients.ask(server.settings(provider), HELLO).tool_calls
    assert call["args"] == {"body": "[1,2]", "suggestion": "{'a': True}"}


def test_each_try_of_a_call_asks_whether_it_may_be_made(server):
    server.script = lambda talk: Reply(fault=503)
    with pytest.raises(ModelFailed, match="The budget is spent") as failure:
        clients.ask(server.settings(refusal=lambda: "The budget is spent." if server.requests else ""), HELLO)
    assert (len(server.requests), failure.value.is_passing) == (1, False)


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
    made_up = str(uuid4())
    stored = AIMessage(
        [{"type": "text", "text": "A look."}],
        tool_calls=[{"id": made_up, "name": "get_diff", "args": {}}],
        additional_kwargs={"__gemini_function_call_thought_signatures__": {made_up: SIGNATURE_WITHOUT_IDS}},
    )
    clients.ask(server.settings("gemini"), [*HELLO, stored, ToolMessage("None.", tool_call_id=made_up)])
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
