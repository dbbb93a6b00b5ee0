"""The second look, and the specialists of a deep review."""

import json
import threading
from collections import Counter

import pytest

from agent.contract import EVERY_PATH, PASSES, SECOND_LOOK, SPECIALISTS, Finished, LastRead, ModelFailed, SentBack
from agent.llm.conversation import MAX_PASS_STEPS
from tests.agent.harness import diff_of, numbered
from tests.support.model_server import (
    PROVIDERS,
    Call,
    Reply,
    calls,
    comment,
    comment_on_each_file,
    finish,
    question,
)

LARGE = {"app.txt": numbered(101)}
TWO_PARTS = {f"{folder}/app.txt": numbered(1500) for folder in ("auth", "docs")}
POINTS = {
    "": "The total overflows for a long order.",
    SECOND_LOOK: "A discount is applied twice.",
    "security": "Any visitor may read another's cart.",
    "failure_paths": "A timeout leaves the file open.",
    "concurrency": "Two checkouts both take the last item.",
    "data": "Stored prices lose their cents.",
    "contracts": "Callers still pass a list.",
}


def one_point_each(talk):
    return calls(comment(POINTS[talk.pass_name], path="app.txt", line=1), finish("It adds totals."))


def asked(server):
    return Counter(talk.pass_name for talk in server.requests)


def bodies(paused):
    return {finding.body for finding in paused.findings}


@pytest.mark.parametrize(
    ("lines", "fields", "expected"),
    [
        (100, {}, [""]),
        (101, {}, ["", SECOND_LOOK]),
        (101, {"second_look": False}, [""]),
        (3, {"deep": EVERY_PATH}, ["", *SPECIALISTS]),
        (101, {"deep": "*.txt"}, ["", *PASSES]),
        (3, {"deep": "auth/"}, [""]),
    ],
)
def test_the_size_and_the_settings_decide_the_passes(review, server, lines, fields, expected):
    paused = review({"app.txt": numbered(lines)}, script=one_point_each, **fields).advance()
    assert asked(server) == Counter(expected)
    assert bodies(paused) == {POINTS[name] for name in expected}
    report = paused.report
    assert (report.passes, bool(report.deep_scope)) == (dict.fromkeys(expected[1:], True), "security" in expected)
    assert (report.usage["calls"], report.account, report.is_unread) == (len(expected), "It adds totals.", False)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_pass_begins_with_the_first_prompt_and_is_shown_what_is_staged(review, server, provider):
    review(LARGE, script=one_point_each, provider=provider).advance()
    first, second = server.requests
    assert (second.messages[: len(first.messages)], second.body["tools"]) == (first.messages, first.body["tools"])
    assert f"app.txt:1: {POINTS['']}" in second.messages[-1].text
    assert server.refusals == []


@pytest.mark.parametrize(("lines", "is_kept"), [(100, False), (101, True)])
def test_anthropic_is_asked_to_keep_the_first_message_only_if_a_pass_will_follow(review, server, lines, is_kept):
    review({"app.txt": numbered(lines)}, script=one_point_each, provider="anthropic").advance()
    assert {"cache_control" in json.dumps(talk.body["messages"][0]) for talk in server.requests} == {is_kept}


def test_the_specialists_run_at_the_same_time(review):
    together = threading.Barrier(len(SPECIALISTS), timeout=60)

    def script(talk):
        if talk.pass_name:
            together.wait()
        return one_point_each(talk)

    assert len(review(script=script, deep=EVERY_PATH).advance().findings) == 1 + len(SPECIALISTS)


def test_only_the_parts_that_hold_a_deep_path_get_the_specialists(review, server):
    paused = review(TWO_PARTS, deep="auth/").advance()
    read = {(talk.pass_name, path) for talk in server.requests for path in talk.added_lines}
    everywhere = {(name, path) for name in ("", SECOND_LOOK) for path in TWO_PARTS}
    assert read == everywhere | {(name, "auth/app.txt") for name in SPECIALISTS}
    assert paused.report.passes == dict.fromkeys(PASSES, True)


def test_one_point_in_several_passes_is_proposed_once_and_the_quoted_one_is_kept(review):
    quoted = [{"path": "app.txt", "line": 2, "quote": "value_2 = 2"}]
    said = {
        "": comment("An empty basket divides by zero when the average is taken.", path="app.txt", line=2),
        "failure_paths": comment("The average divides by zero if the basket is empty.", path="app.txt", line=3),
        "data": comment("With an empty basket, this divides by zero.", path="app.txt", line=2, evidence=quoted),
        "security": comment(POINTS["security"], path="app.txt", line=2),
    }
    paused = review(
        {"app.txt": numbered(5)},
        script=lambda talk: calls(*filter(None, [said.get(talk.pass_name)]), finish()),
        deep=EVERY_PATH,
    ).advance()
    assert [each.found_in for each in paused.findings if each.line == 2] == ["data", "security"]
    assert paused.findings[0].why == "From the pass for data and migrations."
    assert [each.finding.found_in for each in paused.report.held_back][:1] == [""]


def test_a_pass_may_read_but_never_asks_the_lead(review, server):
    def script(talk):
        if talk.pass_name and not talk.said_by("tool"):
            return calls(Call("read_file", {"path": "app.txt", "end_line": 1}), question("Is this meant?"))
        return one_point_each(talk)

    paused = review(LARGE, script=script).advance()
    assert (paused.question, bodies(paused)) == (None, {POINTS[""], POINTS[SECOND_LOOK]})
    assert server.requests[-1].said_by("tool")[0] == "1 value_1 = 1"


def test_a_pass_is_told_what_the_lead_has_answered(review, server):
    large = review(LARGE, script=lambda talk: one_point_each(talk) if talk.turn else calls(question("Is this meant?")))
    large.answer(large.advance(), reply="Yes, until May.")
    note = server.requests[-1].messages[-1].text
    assert note.startswith("You asked the lead: Is this meant?\nThe lead answers: Yes, until May.\n\nThese comments")


def test_no_question_is_asked_where_there_is_no_lead(review):
    script = lambda talk: one_point_each(talk) if talk.turn else calls(question("Is this meant?"))  # noqa: E731
    assert bodies(review(script=script, may_ask=False).advance()) == {POINTS[""]}


def test_a_specialists_draft_can_be_sent_back_and_no_pass_runs_again(review, server):
    deep = review(script=one_point_each, deep=EVERY_PATH)
    paused = deep.advance()
    server.script, server.requests = comment_on_each_file, []
    draft = next(each for each in paused.findings if each.found_in == "security")
    again = deep.answer(paused, sent_back=[SentBack(draft, "Say how.")])
    assert (bodies(again), set(asked(server))) == ({"Redraft 1 for app.txt."}, {""})
    assert again.report.passes == dict.fromkeys(SPECIALISTS, True)


def failing(name):
    """The others need two turns, so they are still at work when this pass fails."""

    def script(talk):
        if talk.pass_name == name:
            return Reply(fault=400)
        return one_point_each(talk) if talk.said_by("tool") else calls(Call("get_ci_status"))

    return script


@pytest.mark.parametrize("head", [None, TWO_PARTS], ids=["one part", "two parts"])
def test_after_a_failure_only_the_failed_pass_is_made_again(review, server, head):
    deep = review(head, script=failing("data"), deep=EVERY_PATH)
    with pytest.raises(ModelFailed, match=r"^The pass for data and migrations did not finish\. The model"):
        deep.advance()
    server.script, server.requests = one_point_each, []
    paused = deep.advance()
    assert asked(server) == {"data": len(head or "1")}
    assert all(paused.report.passes.values()) and not paused.report.is_unread


def test_a_pass_that_stays_failed_is_said_and_its_files_do_not_count_as_read(review, server):
    deep = review(script=failing("security"), deep=EVERY_PATH)
    with pytest.raises(ModelFailed) as failure:
        deep.advance()
    server.requests = []
    paused = deep.advance(model_gap=str(failure.value))
    report = paused.report
    assert bodies(paused) == {POINTS[name] for name in ("", *SPECIALISTS) if name != "security"}
    assert [name for name, has_finished in report.passes.items() if not has_finished] == ["security"]
    assert [(each.reviewed, each.reason) for each in report.coverage] == [
        (False, "the review went on without the model in the pass for security")
    ]
    assert (report.is_unread, server.requests) == (True, [])


def test_a_failed_pass_with_nothing_found_is_never_a_clean_review(review, server):
    large = review(LARGE, script=lambda talk: Reply("Looks fine.") if talk.pass_name else calls(finish()))
    for gap in ("", "The second look did not finish."):
        with pytest.raises(ModelFailed, match="The second look did not finish"):
            large.advance(model_gap=gap)
    server.script = lambda talk: calls(finish())
    assert large.advance().report.passes == {SECOND_LOOK: True}


def test_a_pass_that_runs_out_of_steps_has_not_read_the_change(review, server):
    ended = review(LARGE, script=lambda talk: calls(Call("get_ci_status") if talk.pass_name else finish())).advance()
    assert isinstance(ended, Finished) and ended.report.is_unread
    assert (ended.report.passes, asked(server)[SECOND_LOOK]) == ({SECOND_LOOK: False}, MAX_PASS_STEPS)


def test_a_review_that_is_no_longer_wanted_stops_between_passes(review, server):
    deep = review({f"{number}.txt": numbered(1500) for number in range(4)}, deep=EVERY_PATH)

    def progress(note):
        if asked(server)["security"]:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        deep.advance(progress=progress)
    assert asked(server)["security"] < 4


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [("*", "*.txt", 6), ("*.txt", "*.txt", 6), ("*", "", 1), ("", "*", 7), ("*.txt", "*", 7)],
)
def test_a_small_push_gets_no_second_look_unless_all_must_be_read_more_deeply(review, server, before, now, expected):
    first = review(LARGE, script=one_point_each, deep=before)
    report = first.advance().report
    last = LastRead("c" * 40, first.run.model.name, report.prompt_version, diff_of(LARGE), deep_scope=report.deep_scope)
    server.requests = []
    pushed = review({"app.txt": LARGE["app.txt"].replace("= 50\n", "= 500\n")}, deep=now, last_read=last)
    assert (bool(pushed.advance().report.read_since), len(server.requests)) == (expected < 7, expected)


def test_a_fault_that_a_pass_finds_in_a_copy_of_the_code_is_no_repeat(review):
    copied = "open()\nwrite()\nclose()\n"
    lines = {"": 2, SECOND_LOOK: 106}
    paused = review(
        {"app.txt": copied + numbered(101) + copied},
        script=lambda talk: calls(
            comment(POINTS["failure_paths"], path="app.txt", line=lines[talk.pass_name]), finish()
        ),
    ).advance()
    assert [each.line for each in paused.findings] == [2, 106]
