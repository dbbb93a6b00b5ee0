"""How a model ends a review, and what does not count as an ending."""

import pytest

from agent.contract import WITHOUT_MODEL, Finished, ModelFailed, ReviewFailed, SentBack
from agent.llm import prompts
from agent.llm.conversation import MAX_TOKENS
from tests.agent.harness import AWS_KEY
from tests.support.model_server import PROVIDERS, Call, Reply, calls, comment, finish, turns
from tests.support.model_server.anthropic import CAN_BE_FORCED

FIRST, SECOND = comment("One.", path="app.txt", line=1), comment("Another matter.", path="app.txt", line=3)
CALL_AS_TEXT = Reply("call:read_file{path:a.txt}")
REMINDER = prompts.NOTES["no_call"]


def is_reminded(talk):
    return talk.messages[-1].text.endswith(REMINDER)


@pytest.mark.parametrize("text", [CALL_AS_TEXT.text, "No problems found.", "Ich lese zuerst app.txt.", ""])
def test_a_reply_that_calls_no_tool_is_asked_for_once_more_and_then_fails(review, server, text):
    with pytest.raises(ModelFailed, match="did not finish its review"):
        review(script=lambda talk: Reply(text)).advance()
    assert [talk.must_call for talk in server.requests] == [False, True]


@pytest.mark.parametrize(
    ("provider", "name", "is_forced"),
    [
        ("gemini", None, True),
        ("openai", None, True),
        ("responses", None, True),
        ("anthropic", f"anthropic:{CAN_BE_FORCED}", True),
        ("anthropic", None, False),
        ("openai", "openai:wants-content", False),
        ("ollama", None, False),
    ],
)
def test_the_second_request_forces_a_call_where_the_server_can(review, server, provider, name, is_forced):
    def script(talk):
        return calls(finish()) if talk.turn else calls(FIRST) if is_reminded(talk) else CALL_AS_TEXT

    model = server.settings(provider, **({"name": name} if name else {}))
    paused = review(script=script).advance(model=model)

    assert [finding.body for finding in paused.findings] == ["One."]
    assert [talk.must_call for talk in server.requests] == [False, is_forced, False]
    assert paused.report.usage["input_tokens"] == sum(talk.tokens for talk in server.requests)
    _, second, third = server.requests
    assert third.messages[: len(second.messages)] == second.messages
    assert CALL_AS_TEXT.text not in third.text


def test_staged_comments_do_not_show_that_the_model_has_read_everything(review):
    job = review(script=turns(calls(FIRST), Reply("Done.")))
    with pytest.raises(ModelFailed, match="did not finish its review") as failure:
        job.advance()
    paused = job.advance(model_gap=str(failure.value))
    assert [finding.body for finding in paused.findings] == ["One."]
    assert (paused.report.is_unread, paused.report.coverage[0].reason) == (True, WITHOUT_MODEL)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_review_can_end_in_one_call_and_go_on_when_a_draft_is_sent_back(review, server, provider):
    redraft = calls(comment("Better.", path="app.txt", line=1), finish())
    first = calls(finish(f"It adds totals for {AWS_KEY}."), FIRST)
    job = review(script=lambda talk: redraft if talk.sent_back else first, provider=provider)
    paused = job.advance()
    assert (len(server.requests), paused.report.account) == (1, "It adds totals for [redacted].")
    assert paused.report.coverage[0].reviewed

    again = job.answer(paused, sent_back=[SentBack(paused.findings[0], "Shorter.")])
    assert [(finding.body, finding.why) for finding in again.findings] == [("Better.", "")]
    assert (len(server.requests), again.report.account) == (2, paused.report.account)


@pytest.mark.parametrize("other", [comment(["Lost."]), Call("get_diff"), Call("mark_fixed", {"finding": 9})])
def test_finishing_waits_for_a_call_that_was_refused_or_must_be_read(review, server, other):
    paused = review(script=turns(calls(FIRST, other, finish("Early.")), calls(SECOND, finish("Late.")))).advance()
    assert server.requests[1].said_by("tool")[2] == prompts.NOTES["not_finished"]
    assert (len(paused.findings), paused.report.account, len(server.requests)) == (2, "Late.", 2)


def test_finishing_loses_no_comment_and_passes_no_prose_for_nothing_found(review):
    assert review(script=turns(calls(finish()))).advance().report.usage["calls"] == 1
    with pytest.raises(ReviewFailed, match="did not mend it"):
        review(script=turns(calls(FIRST, comment(["Lost."]), finish()), calls(finish()))).advance()
    for prose in ("It divides by zero. " * 30, "call:post_review_comment{body:It divides by zero.}"):
        assert (
            len(review(script=turns(Reply(prose, calls=(finish(),)), calls(FIRST, finish()))).advance().findings) == 1
        )


def test_a_few_words_beside_a_clean_finish_cost_no_call_and_reach_the_lead(review):
    report = (
        review(script=turns(Reply("<think>Hm.</think>It looks right.", calls=(finish("It adds."),)))).advance().report
    )
    assert (report.usage["calls"], report.account) == (1, "It adds.\n\nIt looks right.")


def test_a_draft_that_was_sent_back_is_not_dropped_by_a_model_that_does_not_finish(review, server):
    job = review(script=turns(calls(FIRST, SECOND, finish())))
    first = job.advance()
    server.script = lambda talk: Reply("Done.")
    with pytest.raises(ModelFailed, match="did not finish its review"):
        job.answer(first, sent_back=[SentBack(each, "Shorter.") for each in first.findings])

    server.script = lambda talk: Reply(calls=(comment("Short.", path="app.txt", line=1),), input_tokens=MAX_TOKENS)
    assert [finding.body for finding in job.advance().findings] == ["Short.", "Another matter."]


@pytest.mark.parametrize(
    ("answer", "bodies"),
    [
        (Reply("Yes, the cron job calls it. I'll check nothing else:"), ["One.", "Another matter."]),
        (calls(finish("Yes, the cron job calls it.")), ["One.", "Another matter."]),
        (
            Reply("Yes, the cron job calls it.", calls=(comment("Reworded.", path="app.txt", line=3), finish())),
            ["Reworded.", "One."],
        ),
    ],
)
def test_the_lead_reads_an_answer_in_prose_before_anything_is_posted(review, answer, bodies):
    def script(talk):
        if not talk.sent_back:
            return calls(FIRST, SECOND, comment("Third."), finish())
        return calls(finish()) if is_reminded(talk) else answer

    job = review(script=script)
    first = job.advance()
    second = job.answer(first, publish=True, sent_back=[SentBack(each, "Is it used?") for each in first.findings[:2]])
    assert [finding.body for finding in second.findings] == bodies
    assert all("answers your note: Yes, the cron job calls it." in finding.why for finding in second.findings)
    assert job.published == 0
    assert isinstance(job.answer(second, publish=True), Finished)
    assert job.published == 1
