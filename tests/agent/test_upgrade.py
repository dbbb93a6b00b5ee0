"""A thread that was waiting before an upgrade still resumes after it."""

import pytest

from agent.contract import Finished, ReviewFailed, SentBack
from tests.agent.stored_threads import FOLDER, record, waiting_review


@pytest.fixture(params=[*sorted(path.name for path in FOLDER.glob("*.jsonl")), "this version"])
def waiting(request, saver, server):
    rows = record(saver) if request.param == "this version" else (FOLDER / request.param).read_text()
    return waiting_review(saver, server.settings("gemini"), rows)


def test_it_is_published_without_the_model(waiting, server):
    paused = waiting.advance()
    assert [finding.source for finding in paused.findings] == ["ruff", "model"]
    assert isinstance(waiting.answer(paused, publish=True), Finished)
    assert (waiting.published, server.requests) == (1, [])


def test_its_conversation_goes_on_when_a_draft_is_sent_back(waiting):
    paused = waiting.advance()
    redrafted = waiting.answer(paused, sent_back=[SentBack(paused.findings[1], "Say why.")])
    assert [finding.body for finding in redrafted.findings] == ["Redraft 1 for app.py."]


def test_a_thread_at_an_unknown_node_fails_instead_of_passing_for_finished(saver):
    rows = (FOLDER / "0.1.0.jsonl").read_text().replace("human_review", "gate")
    with pytest.raises(ReviewFailed, match="step that this version does not have"):
        waiting_review(saver, None, rows).advance()
