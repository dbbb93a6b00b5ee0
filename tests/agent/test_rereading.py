"""What the model is given after a push, and where its undecided drafts go."""

from dataclasses import replace

import pytest

from agent.contract import Dialect, LastRead, SentBack
from tests.agent.harness import AWS_KEY, numbered
from tests.support.model_server import calls, comment, finish

LONG = numbered(200)
TWINS = "start\n" + "try\nrisk\nend\n" * 3


@pytest.fixture
def push(review, server):
    """Reviews `before`, whose drafts nobody decides, and gives the review of `after` with what it sent the model."""

    def push(before, after, *drafts, last=None, **fields):
        first = review(before, script=lambda talk: calls(*drafts, finish()), **fields)
        outcome = first.advance()
        findings = getattr(outcome, "findings", ())
        read = LastRead("c0ffee00", first.run.model.name, outcome.report.prompt_version, first.brief.files, findings)
        server.requests.clear()
        job = review(after, script=lambda talk: calls(finish()), last_read=replace(read, **last or {}), **fields)
        return job, job.advance(), "\n".join(talk.said_by("user")[0] for talk in server.requests)

    return push


def test_only_the_edited_lines_are_sent_with_what_they_replace(push):
    before = {"a.txt": LONG.replace("value_100 = 100", f"key = {AWS_KEY}"), "b.txt": "same\n"}
    after = {"a.txt": LONG.replace("value_150 = 150\n", ""), "b.txt": "same\n", "c.txt": "new\n"}
    _, outcome, sent = push(before, after, last={"drafts": ()})
    assert "look here first: line 100." in sent
    assert "> 100 +key = [redacted]" in sent
    assert "> 150 +value_150 = 150" in sent
    assert ("\n90 +" in sent, "\n89 +" in sent, "+same" in sent, "\n1 +new" in sent) == (True, False, False, True)
    assert [(file.reviewed, file.checked_by[0], file.reason) for file in outcome.report.coverage] == [
        (True, "model", "only what changed since c0ffee00"),
        (True, "model", "unchanged since the model read it at c0ffee00"),
        (True, "model", ""),
    ]


def test_a_line_that_moves_and_a_file_that_is_taken_out_are_changes(push):
    assert "look here first" in push({"a.txt": "lock\nwrite\n"}, {"a.txt": "write\nlock\n"})[2]
    assert "> 1 +helper" in push({"a.txt": "uses\n", "b.txt": "helper\n"}, {"a.txt": "uses\n"})[2]


@pytest.mark.parametrize("last", [{"model": "another"}, {"prompt_version": "older"}, {"files": []}])
def test_another_model_or_prompt_or_a_lost_diff_means_a_whole_reading_that_keeps_the_drafts(push, last):
    draft = comment("Hm.", path="a.txt", line=5)
    _, paused, sent = push({"a.txt": LONG}, {"a.txt": "top\n" + LONG}, draft, last=last)
    assert ("\n201 +" in sent, paused.report.read_since) == (True, "")
    assert [finding.line for finding in paused.findings] == [6]


@pytest.mark.parametrize("ranges", [True, False])
def test_drafts_follow_their_own_lines_and_one_on_edited_code_goes_back_to_the_model(push, ranges):
    drafts = [
        comment("Second twin.", path="a.txt", line=6),
        comment("Kept range.", path="b.txt", start_line=10, line=12, suggestion="x = 1"),
        comment("Edited range.", path="b.txt", start_line=100, line=102),
        comment("No test covers any of it."),
    ]
    after = {"a.txt": "1\n2\n3\n" + TWINS, "b.txt": "top\n" + LONG.replace("= 101", "= 0")}
    _, paused, sent = push({"a.txt": TWINS, "b.txt": LONG}, after, *drafts, dialect=Dialect("github", ranges))
    twin, kept, summary = paused.findings
    assert (twin.line, kept.line, summary.body) == (9, 13, "No test covers any of it.")
    assert (kept.start_line, kept.body[:15]) == ((11, "Kept range.\n\n``") if ranges else (None, "Lines 11 to 13:"))
    assert twin.why == "Carried over from the review of c0ffee00."
    assert "Edited range." in sent.partition("if it still holds")[2]
    assert "\n102 +value_101 = 0" in sent


def test_a_draft_that_cost_no_call_can_still_be_sent_back(push, server):
    job, paused, sent = push({"a.txt": "one\n"}, {"a.txt": "one\n"}, comment("Hm.", path="a.txt", line=1))
    assert (sent, paused.can_redraft) == ("", True)
    server.script = lambda talk: calls(comment("Better.", path="a.txt", line=1), finish())
    again = job.answer(paused, sent_back=[SentBack(paused.findings[0], "Say more.")])
    assert [finding.body for finding in again.findings] == ["Better."]
    assert "Say more." in server.requests[0].text
