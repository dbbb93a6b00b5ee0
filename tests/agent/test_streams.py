"""Replies arrive as streams, which can stall, break or never end."""

import pytest
from langchain_core.messages import HumanMessage

from agent.contract import ModelFailed, ModelSettings
from agent.llm import clients, transport
from tests.support.model_server import MODEL_NAMES, OUTPUT_TOKENS, PROVIDERS, ModelServer, Reply, calls, comment, turns
from tests.support.model_server.completions import IGNORES_STREAMS, REFUSES_STREAMS, REPEATS_ITSELF
from tests.support.model_server.server import WIRES
from tests.support.sick_server import DRIPPING_BODY, DRIPPING_HEADERS, SickServer
from tests.support.stack import wait_for

HELLO = [HumanMessage("Hello, " * 30)]
each_provider = pytest.mark.parametrize("provider", PROVIDERS)


def metered(server, provider, **fields):
    used = []
    return server.settings(provider, on_usage=lambda model, tokens: used.append(tokens), **fields), used


@each_provider
def test_a_reply_is_streamed_and_may_take_longer_than_the_timeout(server, provider, monkeypatch):
    limits, deadline = [], transport.deadline
    monkeypatch.setattr(transport, "deadline", lambda limit: limits.append(limit) or deadline(limit))
    server.script = turns(Reply("One, two.", (comment("Why?"), comment("How?"))))
    reply = clients.ask(server.settings(provider, timeout=120), HELLO)
    assert (reply.text, [call["args"]["body"] for call in reply.tool_calls]) == ("One, two.", ["Why?", "How?"])
    (talk,) = server.requests
    assert WIRES[provider].streams(talk.body, talk.path)
    assert limits == [1200] and "x-server-timeout" not in talk.headers


@each_provider
def test_a_stream_that_falls_silent_times_out(provider, monkeypatch):
    monkeypatch.setattr(transport, "TIMEOUTS_IN_REPLY", 3000)  # So that only the silence can end it.
    with ModelServer(turns(Reply("Half.", fault="stalled"))) as stalling, pytest.raises(ModelFailed) as failure:
        clients.check_model(stalling.settings(provider, timeout=0.2))
    assert failure.value.is_passing and "silent for 0.2 seconds" in str(failure.value)


@each_provider
@pytest.mark.parametrize("opening", [DRIPPING_HEADERS, DRIPPING_BODY], ids=["headers", "body"])
def test_a_server_that_drips_for_ever_is_cut_off(provider, opening, monkeypatch):
    monkeypatch.setattr(transport, "TIMEOUTS_IN_REPLY", 0.2 / 600)  # So that no silence can be what ends it.
    with SickServer(opening) as server:
        with pytest.raises(ModelFailed, match=r"did not finish its reply within 0\.2 seconds"):
            clients.check_model(ModelSettings(MODEL_NAMES[provider], server.url, "key", timeout=600))
        wait_for(lambda: not server.open, "the client to hang up")


def test_a_reply_has_a_limit_on_its_size(server, monkeypatch):
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 100)
    with pytest.raises(ModelFailed, match="larger than 100 bytes"):
        clients.ask(server.settings("gemini"), HELLO)


@each_provider
@pytest.mark.parametrize("fault", ["broken", "overloaded", "unfinished"])
def test_half_a_reply_is_never_used_and_is_counted_as_spent(server, provider, fault):
    said = (comment("First."), comment("Second."))
    server.script = lambda talk: Reply(calls=said, fault=fault if len(server.requests) == 1 else None)
    model, used = metered(server, provider)
    assert [call["args"]["body"] for call in clients.ask(model, HELLO).tool_calls] == ["First.", "Second."]
    assert len(server.requests) == len(used) == 2
    assert used[0]["input_tokens"] > 0 and used[0]["output_tokens"] > 0


@each_provider
def test_a_model_that_keeps_breaking_off_is_an_outage(server, provider):
    server.script = turns(Reply("One, two.", fault="broken"))
    with pytest.raises(ModelFailed, match="broke off its reply") as failure:
        clients.ask(server.settings(provider), HELLO)
    assert failure.value.is_passing


@each_provider
def test_a_streams_tokens_are_counted_once(server, provider):
    server.script = turns(Reply("One, two.", input_tokens=1000, cached_tokens=300, cache_write_tokens=200))
    model, used = metered(server, provider)
    clients.ask(model, HELLO)
    cached, written = {"ollama": (0, 0), "gemini": (300, 0)}.get(provider, (300, 200))
    assert used == [
        {"input_tokens": 1000, "cached_tokens": cached, "cache_write_tokens": written, "output_tokens": OUTPUT_TOKENS}
    ]


def test_a_gateway_may_repeat_its_counts_and_its_reason_for_stopping(server):
    server.script = turns(Reply("One, two.", input_tokens=1000))
    model, used = metered(server, "openai", name=f"openai:{REPEATS_ITSELF}")
    assert clients.ask(model, HELLO).text == "One, two."
    assert (used[0]["input_tokens"], used[0]["output_tokens"]) == (1000, OUTPUT_TOKENS)


@pytest.mark.parametrize("name", [REFUSES_STREAMS, IGNORES_STREAMS])
def test_a_server_that_does_not_stream_is_asked_to_only_once(server, name):
    server.script = turns(calls(comment("Why?")))
    for _ in range(2):
        assert clients.ask(server.settings(name=f"openai:{name}"), HELLO).tool_calls[0]["args"] == {"body": "Why?"}
    assert len(server.refusals) + len(server.requests) == 3
