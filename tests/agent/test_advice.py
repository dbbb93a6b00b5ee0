"""A drafted answer, or the answer to a lead's question, when the model fails."""

from dataclasses import replace

import pytest

from agent.advice import MAX_STEPS, answer_question, draft_reply
from agent.contract import Finding, ModelFailed, OpenFinding, ReviewFailed
from tests.support.model_server import Call, Reply, calls

THREAD = OpenFinding(1, Finding("Why two?", path="app.txt", line=2))


@pytest.fixture
def run(review, server):
    return replace(review().run, model=server.settings("gemini", fallback=server.settings("anthropic")))


@pytest.mark.parametrize("failure", [Reply(fault=503), Reply(fault=401), Reply()], ids=["outage", "key", "empty"])
@pytest.mark.parametrize(
    "advise", [lambda run: draft_reply(run, THREAD), lambda run: answer_question(run, "Why?", None, "", None)]
)
def test_the_fallback_carries_on_where_the_model_failed(run, server, advise, failure):
    def script(talk):
        if talk.turn == 0:
            return calls(Call("read_file", {"path": "app.txt"}))
        return failure if talk.provider == "gemini" else Reply("It is needed.")

    server.script = script
    advice = advise(run)
    assert (advice.text, advice.model) == ("It is needed.", run.model.fallback.name)
    (carried_on,) = [talk for talk in server.requests if talk.provider == "anthropic"]
    assert "two" in carried_on.said_by("tool")[0]


def test_a_fallback_that_may_not_be_called_is_sent_nothing(run, server):
    server.script = lambda talk: Reply(fault=503)
    model = replace(run.model, fallback=replace(run.model.fallback, fault="Its key is lost."))
    with pytest.raises(ModelFailed, match="HTTP 503"):
        draft_reply(replace(run, model=model), THREAD)
    assert {talk.provider for talk in server.requests} == {"gemini"}


def test_a_model_that_only_ever_reads_is_stopped(run, server):
    server.script = lambda talk: calls(Call("get_ci_status"))
    with pytest.raises(ReviewFailed, match="kept calling tools"):
        draft_reply(run, THREAD)
    assert len(server.requests) == MAX_STEPS
