"""The real clients, against the loopback server."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import HumanMessage

from agent.contract import ModelSettings, Paused, ReviewFailed
from agent.llm import clients
from agent.llm.conversation import MAX_STEPS, MAX_TOKENS
from tests.support.model_server import (
    PROVIDERS,
    SIGNATURE,
    Call,
    ModelServer,
    Reply,
    calls,
    comment,
    comment_on_each_file,
    turns,
)

HELLO = [HumanMessage("Hello")]
each_provider = pytest.mark.parametrize("provider", PROVIDERS)


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        (" Gemini-3.8-flash", ("gemini", "gemini-3.8-flash")),
        ("openai:org/Model:8b", ("openai", "org/Model:8b")),
        ("Anthropic: claude", ("anthropic", "claude")),
        ("gemma4:e2b", ("ollama", "gemma4:e2b")),
    ],
)
def test_the_name_chooses_the_provider(name, meant):
    model = ModelSettings(name)
    assert (model.provider, model.model_id) == meant


@each_provider
@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(), "empty reply"),
        (Reply(fault="safety"), "blocked|empty reply"),
        (Reply(fault="blocked"), "blocked|empty reply"),
        (Reply(fault="malformed"), "malformed"),
        (Reply("I found that", fault="cut_off"), "cut off"),
        (Reply("Bad key loopback-key", fault=401), r"refused the API key \(HTTP 401\): Bad key \[redacted\][^{}]*$"),
    ],
)
def test_a_bad_reply_fails_with_its_cause_and_can_be_retried(review, server, provider, reply, cause):
    job = review(script=turns(reply), provider=provider)
    with pytest.raises(ReviewFailed, match=cause):
        job.advance()
    is_empty = reply == Reply() or (provider == "ollama" and reply.fault in ("safety", "blocked"))
    assert len(server.requests) == (clients.MAX_MALFORMED if reply.fault == "malformed" else 1 + is_empty)
    server.script = comment_on_each_file
    assert isinstance(job.advance(), Paused)


@pytest.mark.parametrize("provider", ["openai", "ollama"])
def test_a_server_that_drops_part_of_the_prompt_fails_the_review(review, server, provider):
    """As Ollama 0.24 does, on both of its interfaces, when the prompt is longer than the model's context."""
    change = {"app.txt": "".join(f"total_{n} = price * {n}\n" for n in range(600))}
    job = review(change, script=turns(Reply("Nothing to report.", input_tokens=729)), provider=provider)
    with pytest.raises(ReviewFailed, match=r"read only 729 tokens .* has not seen the whole change"):
        job.advance()
    server.script = comment_on_each_file
    assert isinstance(job.advance(), Paused)


@pytest.mark.parametrize("provider", ["openai", "ollama"])
def test_a_server_that_counts_no_tokens_is_believed(review, provider):
    script = turns(Reply(calls=(comment("Hm."),), input_tokens=0))
    assert isinstance(review(script=script, provider=provider).advance(), Paused)


def test_a_block_is_a_failure_even_after_comments(review):
    with pytest.raises(ReviewFailed, match="safety"):
        review(script=turns(calls(comment("Hm.")), Reply(fault="safety")), provider="gemini").advance()


@pytest.mark.parametrize("bad", [comment(" "), comment(["Hm."]), Call("merge")])
def test_a_bad_call_may_be_mended_but_never_passes_for_nothing_found(review, server, bad):
    assert isinstance(review(script=turns(calls(bad), calls(comment("Mended.")))).advance(), Paused)
    assert server.requests[1].said_by("tool")[0].startswith("Error: ")
    with pytest.raises(ReviewFailed, match="malformed tool call"):
        review(script=turns(calls(bad))).advance()


@pytest.mark.parametrize("bad", [Call("post_review_comment", {"text": "Lost."}), Call("comment", {"body": "Lost."})])
def test_a_comment_that_cannot_be_read_is_not_lost_behind_a_valid_one(review, bad):
    first = calls(comment("Valid."), bad)
    assert len(review(script=turns(first, calls(comment("Mended.")))).advance().findings) == 2
    with pytest.raises(ReviewFailed, match="did not mend it"):
        review(script=turns(first)).advance()


@pytest.mark.parametrize("bad", [comment(" "), Call("merge")])
def test_a_bad_call_that_says_nothing_does_not_cost_the_valid_ones(review, bad):
    assert len(review(script=turns(calls(comment("Valid."), bad))).advance().findings) == 1


@pytest.mark.parametrize(
    ("loose", "read"),
    [
        ({"line": "1-3"}, (1, 3, "minor")),
        ({"line": "L2", "severity": "error"}, (None, 2, "major")),
        ({"line": [1, 2], "severity": "warning"}, (1, 2, "minor")),
        ({"line": 2, "severity": "spicy", "category": ["bug"], "why": 7}, (None, 2, "minor")),
        ({"line": "the loop"}, (None, None, "minor")),
        ({"line": -1}, (None, None, "minor")),
        ({"line": 2, "start_line": "top"}, (None, None, "minor")),
        ({"line": 2, "side": "up"}, (None, None, "minor")),
    ],
)
def test_a_comment_with_a_body_is_kept_whatever_its_other_arguments(review, loose, read):
    paused = review(script=turns(calls(comment("Valid."), comment("Loose.", path="app.txt", **loose)))).advance()
    (finding,) = [each for each in paused.findings if each.body.endswith("Loose.")]
    assert (finding.start_line, finding.line, finding.severity) == read


def test_arguments_are_read_as_models_write_them(review):
    loose = comment("A\x00\ud800.", path="app.txt", line="2", side="RIGHT", severity="High", suggestion="", x=10**30)
    (finding,) = review(script=turns(calls(loose))).advance().findings
    assert (finding.body, finding.line, finding.side, finding.severity) == ("A\ufffd\ufffd.", 2, "new", "major")


def test_a_model_that_only_ever_reads_is_stopped(review, server):
    with pytest.raises(ReviewFailed, match="limit on steps"):
        review(script=lambda talk: calls(Call("get_ci_status"))).advance()
    assert len(server.requests) == MAX_STEPS
    assert "almost out of steps" in server.requests[-1].text


def test_a_model_that_repeats_a_comment_for_ever_is_capped_and_merged(review, server):
    paused = review(script=lambda talk: calls(comment("Again.", path="app.txt", line=1))).advance()
    assert (len(paused.findings), len(server.requests)) == (1, MAX_STEPS)
    assert "limit on steps" in paused.report.coverage[0].reason


def test_tokens_are_capped(review):
    paused = review(script=lambda talk: Reply(calls=(comment("Hm."),), input_tokens=MAX_TOKENS // 4)).advance()
    assert paused.report.usage["calls"] == 3


@each_provider
@pytest.mark.parametrize("fault", [429, 503, "drop"])
def test_a_passing_error_is_retried_a_few_times(server, provider, fault):
    server.script = lambda talk: Reply(fault=fault) if len(server.requests) < 3 else Reply("ready")
    assert clients.ask(server.settings(provider), HELLO).text == "ready"
    server.script, server.requests = turns(Reply(fault=fault)), []
    with pytest.raises(ReviewFailed, match="could not be reached" if fault == "drop" else f"HTTP {fault}"):
        clients.ask(server.settings(provider), HELLO)
    assert len(server.requests) == len(clients.RETRY_WAITS) + 1


@each_provider
def test_a_wait_that_the_server_asks_for_is_kept(server, provider, monkeypatch):
    waits = []
    monkeypatch.setattr(clients, "sleep", waits.append)
    server.script = lambda talk: Reply("ready") if waits else Reply(fault=429, headers={"Retry-After": 7})
    clients.ask(server.settings(provider), HELLO)
    assert waits == [7]


@each_provider
def test_a_silent_server_times_out(provider, monkeypatch):
    """On a server of its own, since a request that was given up on may arrive after the test."""
    monkeypatch.setattr(clients, "RETRY_WAITS", (0, 0, 0))
    with ModelServer(turns(Reply("Late.", delay=60))) as silent, pytest.raises(ReviewFailed, match="timed out"):
        clients.check_model(silent.settings(provider, timeout=0.2))


@each_provider
def test_one_connection_serves_call_after_call(server, provider):
    for _ in range(3):
        clients.check_model(server.settings(provider))
    assert len({talk.client_port for talk in server.requests}) == 1


def test_calls_at_once_are_capped_across_the_process(server):
    inside, peaks, pair = [], [], threading.Barrier(2)

    def script(talk):
        inside.append(talk)
        pair.wait(30)
        time.sleep(0.05)
        peaks.append(len(inside))
        inside.pop()
        return Reply("ready")

    server.script = script
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(clients.check_model, [server.settings(max_calls=2)] * 6))
    assert max(peaks) == 2


def test_geminis_thought_signatures_go_back_to_it(review, server):
    review(provider="gemini").advance()
    assert server.requests[1].body["contents"][1]["parts"][0]["thoughtSignature"] == SIGNATURE


def test_nothing_is_traced_even_when_the_environment_asks(review, server, monkeypatch):
    from langchain_core.tracers import langchain
    from langsmith.utils import get_env_var

    tracers = []
    monkeypatch.setenv("LANGSMITH_TRACING", "true")
    monkeypatch.setenv("LANGSMITH_ENDPOINT", server.url)
    monkeypatch.setattr(langchain.LangChainTracer, "__init__", lambda *args, **kwargs: tracers.append(args) or 1 / 0)
    get_env_var.cache_clear()
    try:
        clients.check_model(server.settings())
        review({f"{number}.txt": "text\n" for number in range(41)}).advance()
    finally:
        get_env_var.cache_clear()
    assert tracers == []


def test_what_web_processes_import_leaves_out_the_graph_libraries():
    modules = "agent.findings.check, agent.findings.sarif, agent.files.ignore, agent.diff.parse, agent.llm.capacity"
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in loaded if name.startswith(("lang", "django"))] == []


@pytest.mark.slow
def test_a_providers_library_is_loaded_only_when_it_is_called():
    code = "import sys, agent.run, agent.advice; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"openai", "anthropic", "ollama", "google.genai", "tiktoken"} & set(loaded)
