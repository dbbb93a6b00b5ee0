"""Signed and encrypted reasoning goes back to the model that wrote it, for as long as that model will take it."""

from dataclasses import replace
from hashlib import sha256

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from agent.contract import Check, Earlier, ModelSettings, SentBack
from agent.llm import clients
from agent.llm.conversation import MAX_STEPS
from tests.support.model_server import SIGNATURE, Call, calls, comment, question, turns
from tests.support.model_server.anthropic import REFUSES_THINKING
from tests.support.model_server.completions import REASONING
from tests.support.model_server.ollama import THINKS


def thinking_in(talk):
    """For each of the model's earlier turns, whether its thinking was sent back."""
    said = [turn["content"] for turn in talk.body["messages"] if turn["role"] == "assistant"]
    return [blocks[0]["type"] == "thinking" for blocks in said if not isinstance(blocks, str)]


def test_a_draft_goes_back_to_claude_after_another_was_decided(review, server):
    job = review({"a.txt": "one\n", "b.txt": "two\n"}, provider="anthropic")
    paused = job.advance()
    decided, returned = paused.findings
    job.brief = replace(job.brief, earlier=[Earlier(decided, "approved")])
    redrafted = job.answer(paused, sent_back=[SentBack(returned, "Say why.")])
    assert [finding.body for finding in redrafted.findings] == ["Redraft 1 for b.txt."]
    assert [thinking_in(talk) for talk in server.requests] == [[], [True], [False, False], [False, False, True]]
    assert server.refusals == []


def test_claude_keeps_the_thinking_that_came_before_a_result_that_has_changed(review, server, monkeypatch):
    monkeypatch.setattr("agent.turns.opening_message", lambda *args: "The diff.")
    script = turns(calls(Call("get_ci_status")), calls(question("Why?")), calls(comment("Hm.")))
    job = review(script=script, provider="anthropic", checks=[Check("tests", "pending")])
    paused = job.advance()
    job.brief = replace(job.brief, checks=[Check("tests", "passed")])
    assert [finding.body for finding in job.answer(paused, reply="Because.").findings] == ["Hm."]
    assert (thinking_in(server.requests[-1]), server.refusals) == ([True, False, True], [])


def test_a_warning_about_steps_stays_where_it_was_given(review, server):
    review(script=lambda talk: calls(comment("Again.")), provider="anthropic").advance()
    assert (thinking_in(server.requests[-1]), server.refusals) == ([True] * (MAX_STEPS - 1), [])


def test_thinking_that_is_refused_for_a_cause_unseen_is_left_out(review, server):
    assert review().advance(model=server.settings(name=f"anthropic:{REFUSES_THINKING}")).findings
    assert (thinking_in(server.requests[-1]), len(server.refusals)) == ([False], 1)


GEMINIS = [{"function_call": {"id": "issued", "name": "get_diff", "args": {}}, "thought_signature": SIGNATURE}]
ENCRYPTED = {"id": "rs_0", "summary": [], "type": "reasoning", "encrypted_content": "gAAAA-sealed"}
CALLED = {"arguments": "{}", "call_id": "call_issued_0", "name": "get_diff", "type": "function_call"}


@pytest.mark.parametrize(
    ("name", "data", "sent_back"),
    [
        ("gemini-3.8-flash", GEMINIS, SIGNATURE),
        ("openai:wants-content", {"message": REASONING["wants-content"], "calls": [{}]}, "Let me look."),
        ("openai:wants-details", {"message": REASONING["wants-details"], "calls": [{}]}, "c2VhbGVk"),
        ("azure:loopback", [ENCRYPTED, CALLED], "gAAAA-sealed"),
        ("anthropic:loopback", [{"type": "thinking", "thinking": "Hm.", "signature": "c2VhbGVk"}], "tool_use"),
        (THINKS, "Let me look.", "Let me look."),
    ],
)
def test_a_reply_that_was_stored_in_its_vendors_own_format_goes_back(server, name, data, sent_back):
    origin = sha256(f"{name} {server.url}".encode()).hexdigest()[:16]
    stored = AIMessage(
        "",
        tool_calls=[{"id": "call_issued_0", "name": "get_diff", "args": {}}],
        additional_kwargs={"replay": {"from": origin, "data": data}},
    )
    messages = [HumanMessage("Hello"), stored, *clients.answers_to(stored, ["None."])]
    clients.ask(ModelSettings(name, server.url, "key"), messages)
    assert sent_back in str(server.requests[0].body) and server.refusals == []
