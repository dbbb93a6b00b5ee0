"""Pausing, deciding and recovering, on PostgreSQL."""

import threading
from dataclasses import replace

import psycopg
import pytest
from pydantic import ValidationError

from agent.contract import MAX_REDRAFTS, Answer, Earlier, Finding, Finished, Paused, ReviewFailed, SentBack
from agent.llm import prompts
from agent.llm.conversation import MAX_QUESTIONS
from agent.run import saver_for
from tests.support.model_server import PROVIDERS, Call, calls, comment, finish, question, turns

TWO_FILES = {"a.txt": "first\n", "b.txt": "second\n"}


class Outage(Exception):
    pass


def fail(*args):
    raise Outage


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_comment_pauses_once_and_is_published_only_after_approval(review, server, provider):
    job = review(provider=provider)
    paused = job.advance()
    assert [(f.path, f.line, f.body) for f in paused.findings] == [
        ("app.txt", 1, "Please check this change to app.txt.")
    ]
    sent = sum(talk.tokens for talk in server.requests)
    assert paused.report.usage == {"input_tokens": sent, "cached_tokens": 0, "output_tokens": 20, "calls": 2}
    assert paused.report.prompt_version == prompts.VERSION
    assert job.published == 0

    assert job.answer(paused, publish=True) == Finished(paused.report)
    assert job.advance() == Finished(paused.report)
    assert (job.published, len(server.requests)) == (1, 2)


def test_a_model_that_only_reads_causes_no_pause(review):
    job = review(script=turns(calls(Call("get_diff"), Call("get_ci_status"))))
    assert isinstance(job.advance(), Finished)
    assert job.published == 0


def test_rejecting_publishes_nothing_and_asks_the_model_no_more(review, server):
    job = review()
    assert isinstance(job.answer(job.advance(), publish=False), Finished)
    assert (job.published, len(server.requests)) == (0, 2)


def test_a_repeated_start_leaves_the_pause_as_it_is(review, server):
    job = review()
    assert job.advance() == job.advance(brief=fail)
    assert len(server.requests) == 2


def test_a_repeated_resume_does_not_answer_a_later_pause(review):
    job = review()
    first = job.advance()
    second = job.answer(first, publish=True, sent_back=[SentBack(first.findings[0], "Shorter")])
    assert second.interrupt_id != first.interrupt_id
    assert job.advance() == second
    assert job.published == 0


def test_a_failed_publish_is_tried_again_without_the_brief_or_the_model(review):
    job = review()
    job.answers[job.advance().interrupt_id] = Answer(publish=True)
    with pytest.raises(Outage):
        job.advance(publish=fail, brief=fail)
    assert isinstance(job.advance(brief=fail, model=None), Finished)
    assert job.published == 1


def test_a_bad_answer_does_not_wedge_the_thread(review):
    job = review()
    paused = job.advance()
    with pytest.raises(ValidationError):
        job.answer(paused, publish="perhaps")
    assert isinstance(job.answer(paused, publish=True), Finished)


@pytest.mark.parametrize("broken", ["brief", "progress"])
def test_the_portals_own_errors_pass_through_and_a_later_call_goes_on(review, broken):
    job = review()
    with pytest.raises(Outage):
        job.advance(**{broken: fail})
    assert isinstance(job.advance(), Paused)


def test_a_host_outage_in_a_tool_is_not_shown_to_the_model(review, server, monkeypatch):
    job = review(script=turns(calls(Call("list_files"))))
    with monkeypatch.context() as patch, pytest.raises(Outage):
        patch.setattr(job.files, "list_files", fail)
        job.advance()
    assert isinstance(job.advance(), Finished)
    assert [talk.said_by("tool") for talk in server.requests] == [[], ["app.txt"]]


@pytest.mark.parametrize("write", ["put", "put_writes"])
def test_a_crash_at_any_write_loses_nothing(review, saver, monkeypatch, write):
    real = getattr(saver, write)
    for fatal in range(1, 30):
        seen = []

        def dying(*args, fatal=fatal, seen=seen, **kwargs):
            seen.append(1)
            return fail() if len(seen) >= fatal else real(*args, **kwargs)

        job = review()
        with monkeypatch.context() as patch:
            patch.setattr(saver, write, dying)
            try:
                job.answer(job.advance(), publish=True)
                break
            except Outage:
                pass
        outcome = job.advance()
        if isinstance(outcome, Paused):
            assert (len(outcome.findings), job.published) == (1, 0)
            outcome = job.answer(outcome, publish=True)
        assert outcome.report.usage["calls"] == 2
        assert job.published >= 1
    assert 5 < fatal < 29


def test_the_portal_is_only_called_on_its_own_thread(review):
    job = review({f"{number}.txt": "text\n" for number in range(90)})
    threads = set()

    def noting(result):
        return lambda *args: threads.add(threading.get_ident()) or result

    hooks = {"brief": noting(job.brief), "progress": noting(None), "publish": noting(None)}
    job.answers[job.advance(**hooks).interrupt_id] = Answer(publish=True)
    job.advance(**hooks)
    assert threads == {threading.get_ident()}


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_question_pauses_alone_and_its_answer_is_the_tools_result(review, server, provider):
    script = turns(calls(comment("Early.", path="app.txt", line=1), question("Is it public?"), question("And?")))
    job = review(script=script, provider=provider)
    asked = job.advance()
    assert (asked.question, asked.findings, len(server.requests)) == ("Is it public?", (), 1)

    paused = job.answer(asked, reply="Yes\x00, since May.")
    assert "since May" in server.requests[-1].said_by("tool")[1]
    assert server.requests[-1].said_by("tool")[2] == prompts.NOTES["no_questions"]
    assert [finding.body for finding in paused.findings] == ["Early."]


def test_questions_can_be_declined_and_are_bounded(review, server):
    job = review(script=turns(*[calls(question("Why?"))] * (MAX_QUESTIONS + 1)))
    outcome = job.advance()
    for _ in range(MAX_QUESTIONS):
        outcome = job.answer(outcome, reply=None)
    assert isinstance(outcome, Finished)
    expected = [prompts.NOTES["declined"]] * MAX_QUESTIONS + [prompts.NOTES["no_questions"]]
    assert server.requests[-1].said_by("tool") == expected


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_sent_back_draft_is_redrafted_alone(review, server, provider):
    job = review({**TWO_FILES, "c.txt": "<<<<<<< HEAD\n"}, provider=provider)
    first = job.advance()
    draft = next(finding for finding in first.findings if finding.path == "b.txt")
    job.brief = replace(job.brief, earlier=[Earlier(draft, "rejected")])

    second = job.answer(first, publish=True, sent_back=[SentBack(draft, "Say what breaks.")])
    assert "Say what breaks." in server.requests[-1].text
    assert [finding.body for finding in second.findings] == ["Redraft 1 for b.txt."]
    assert job.published == 0
    job.answer(second, publish=True)
    assert job.published == 1


def test_a_redraft_does_not_bring_back_the_comments_already_decided(review):
    both = calls(comment("One.", path="a.txt", line=1), comment("Two.", path="b.txt", line=1))
    job = review(TWO_FILES, script=lambda talk: calls(*both.calls, finish()))
    first = job.advance()
    second = job.answer(first, sent_back=[SentBack(first.findings[1], "Sure?")])
    assert [finding.body for finding in second.findings] == ["Two."]
    assert [held.finding.body for held in second.report.held_back] == ["One."]


@pytest.mark.parametrize("approved", [True, False])
def test_a_redraft_with_nothing_new_publishes_what_was_approved_before(review, approved):
    job = review(script=turns(calls(comment("One."), comment("Another matter."))))
    first = job.advance()
    assert isinstance(job.answer(first, publish=approved, sent_back=[SentBack(first.findings[0], "No")]), Finished)
    assert job.published == approved


def test_sending_back_is_bounded(review):
    job = review()
    paused = job.advance()
    for _ in range(MAX_REDRAFTS):
        assert paused.can_redraft
        paused = job.answer(paused, sent_back=[SentBack(paused.findings[0], "Again")])
    assert not paused.can_redraft
    assert isinstance(job.answer(paused, sent_back=[SentBack(paused.findings[0], "Again")]), Finished)


def test_a_redraft_fails_clearly_once_the_model_is_gone(review):
    job = review()
    paused = job.advance()
    job.answers[paused.interrupt_id] = Answer(sent_back=[SentBack(paused.findings[0], "Again")])
    with pytest.raises(ReviewFailed, match="none is configured"):
        job.advance(model=None)


def test_a_follow_up_proposes_only_what_was_restored_or_uploaded(review, server):
    restored = Finding("Brought back, &lt;as it was>.", path="a.py", line=1, fingerprint="abc")
    uploaded = Finding("From CI.", source="pylint", path="/ci/work/a.py", line=1)
    job = review(
        {"a.py": "eval(x)\n"},
        follow_up=True,
        restored=[restored],
        uploaded=[uploaded],
        earlier=[Earlier(restored, "rejected")],
    )
    paused = job.advance()
    assert [paused.findings[0], paused.findings[1].path, len(paused.findings)] == [restored, "a.py", 2]
    assert (paused.can_redraft, server.requests, job.files.requests) == (False, [], [])


def test_a_connection_that_would_lose_checkpoints_is_refused(postgres_url):
    with psycopg.connect(postgres_url) as connection, pytest.raises(ValueError, match="autocommit"):
        saver_for(connection)
