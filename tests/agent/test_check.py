"""Anchors, text, ranking and never-repeat."""

from dataclasses import replace

import pytest

from agent.contract import MAX_COMMENT_CHARS, Dialect, Earlier, Finding
from agent.findings.check import MAX_SUMMARY_CHARS, check_findings
from tests.agent.harness import AWS_KEY, brief_of, numbered

BASE = {"a.py": numbered(120)}
HEAD = {"a.py": numbered(120).replace("_5 = 5\n", "_5 = risky()\n").replace("_50 = 50\n", "_50 = other()\n")}
ON_FIVE = Finding("This call can raise, and nothing catches it.", path="a.py", line=5, category="bug")


def check(*findings, head=HEAD, base=BASE, **fields):
    return check_findings(findings, brief_of(head, base, **fields))


def only(finding, **fields):
    (proposed,) = check(finding, **fields).proposed
    return proposed


@pytest.mark.parametrize(
    ("place", "words"),
    [
        ({"line": 108}, "In `a.py`, line 108:"),
        ({"start_line": 5, "line": 50}, "In `a.py`, lines 5 to 50:"),
        ({"line": 108, "side": "old"}, "In `a.py`, line 108 of the old version:"),
        ({"line": None}, "In `a.py`:"),
        ({"path": "`@team`.py"}, "In `` `@team`.py ``, line 5:"),
    ],
)
def test_a_missed_anchor_moves_to_the_summary_with_its_place_in_words(place, words):
    moved = only(replace(ON_FIVE, **place))
    assert (moved.path, moved.line, moved.start_line, moved.body) == (None, None, None, f"{words}\n\n{ON_FIVE.body}")


@pytest.mark.parametrize("path", ["./a.py", "b/a.py", " a.py", "/a.py"])
def test_a_path_is_understood_as_models_write_it(path):
    assert only(replace(ON_FIVE, path=path)).path == "a.py"


@pytest.mark.parametrize("source", ["model", "semgrep"])
def test_a_finding_in_a_file_too_large_for_the_host_moves_to_the_summary(source):
    finding = replace(ON_FIVE, source=source)
    moved = only(finding, dialect=Dialect(max_patch_bytes=100))
    assert (moved.path, moved.body) == (None, f"In `a.py`, line 5:\n\n{ON_FIVE.body}")
    assert only(finding, dialect=Dialect(max_patch_bytes=10_000)).line == 5


def test_a_range_is_kept_or_said_in_words():
    backwards = replace(ON_FIVE, start_line=6, line=4)
    assert (only(backwards).start_line, only(backwards).line) == (4, 6)
    single = only(backwards, dialect=Dialect(ranges=False))
    assert (single.start_line, single.line, single.body) == (None, 6, f"Lines 4 to 6:\n\n{ON_FIVE.body}")


@pytest.mark.parametrize(
    ("style", "change", "block"),
    [
        ("github", {}, "```suggestion\nsafe()\n```"),
        ("gitlab", {"start_line": 4}, "```suggestion:-1+0\nsafe()\n```"),
        ("diff", {}, "```diff\n-value_5 = risky()\n+safe()\n```"),
        ("github", {"side": "old"}, "```diff\n-value_5 = 5\n+safe()\n```"),
        ("github", {"line": 108}, "```\nsafe()\n```"),
        ("github", {"suggestion": "a = '```'"}, "````suggestion\na = '```'\n````"),
        ("github", {"suggestion": f"a = '{AWS_KEY}'"}, "```diff\n-value_5 = risky()\n+a = '[redacted]'\n```"),
    ],
)
def test_a_suggestion_is_written_in_the_hosts_syntax(style, change, block):
    checked = only(replace(ON_FIVE, **{"suggestion": "safe()\n", **change}), dialect=Dialect(style))
    assert checked.body.endswith(f"catches it.\n\n{block}")
    assert checked.suggestion is None


def test_a_secret_is_redacted_even_when_quoted_alone():
    head = {"a.py": "password = 'k8Jq2mZp0x'\n"}
    checked = only(Finding(f"Remove k8Jq2mZp0x and {AWS_KEY}.", why=AWS_KEY), head=head, base={})
    assert (checked.body, checked.why) == ("Remove [redacted] and [redacted].", "[redacted]")


@pytest.mark.parametrize("filler", ["word ", "<b>", "\u202e", "```\n", "@a "])
def test_a_long_body_is_cut_to_the_limit(filler):
    checked = only(replace(ON_FIVE, body=filler * 20_000, line=108, suggestion="x\n" * 100))
    assert MAX_COMMENT_CHARS // 2 < len(checked.body) <= MAX_COMMENT_CHARS


def test_the_summary_stays_within_what_a_host_takes():
    checked = check(*(Finding(f"Point{number} " * 2000) for number in range(6)))
    assert 0 < sum(len(finding.body) for finding in checked.proposed) <= MAX_SUMMARY_CHARS
    assert {held.reason for held in checked.held_back} == {"The review's summary is full"}


def test_copies_are_merged_but_different_points_on_a_line_are_not():
    near = replace(ON_FIVE, body="This call can raise and nothing catches it!")
    names = [replace(ON_FIVE, body=f"The variable `{name}` is read before it has been given a value.") for name in "xy"]
    checked = check(ON_FIVE, replace(ON_FIVE, severity="major"), near, *names, replace(ON_FIVE, line=50))
    assert [finding.severity for finding in checked.proposed] == ["major", "minor", "minor", "minor"]
    assert [(held.finding.body, held.reason) for held in checked.held_back] == [
        (near.body, "Says the same as another finding")
    ]


def test_findings_are_ranked_and_capped_and_the_rest_are_ready_to_restore():
    findings = [replace(ON_FIVE, body=f"@team {level}", severity=level) for level in ("nit", "critical", "minor")]
    checked = check(*findings, max_findings=2)
    assert [finding.severity for finding in checked.proposed] == ["critical", "minor"]
    (held,) = checked.held_back
    assert (held.finding, held.reason) == (only(findings[0]), "Over the limit of 2 findings")


def test_a_talkative_linter_does_not_crowd_out_the_model():
    lint = [Finding(f"Rule {number}", "pylint", "a.py", 5) for number in range(20)]
    assert "model" in {finding.source for finding in check(*lint, ON_FIVE).proposed}


def test_an_uploaded_finding_counts_only_on_changed_lines():
    upload = Finding("Unsafe.", "semgrep", "/home/runner/work/app/a.py", 5)
    elsewhere = [replace(upload, line=4), replace(upload, line=None), replace(upload, path="untouched.py")]
    checked = check(upload, replace(upload, start_line=40, line=90), *elsewhere)
    assert [(finding.path, finding.line) for finding in checked.proposed] == [("a.py", 5), ("a.py", 50)]
    assert [held.reason for held in checked.held_back] == ["Not on a line that this pull request changes"] * 2


def test_a_late_upload_does_not_repeat_what_is_pending():
    upload = Finding("Unsafe. (`S307`)", "ruff", "a.py", 5, category="S307")
    checked = check(upload, earlier=[Earlier(only(upload), "approved")])
    assert (checked.proposed, checked.held_back[0].reason) == ([], "Already proposed in this review")


PUSHED = {"a.py": "import os\n" * 7 + HEAD["a.py"]}


@pytest.mark.parametrize("outcome", ["rejected", "posted"])
@pytest.mark.parametrize(
    ("head", "again"),
    [
        (PUSHED, {"line": 12}),
        (PUSHED, {"line": 12, "body": "This call can raise: wrap it in a try block."}),
        (PUSHED, {"start_line": 11, "line": 13, "body": "Nothing catches errors.", "category": ""}),
        (PUSHED, {"line": 12, "body": "Nothing catches what this call may raise.", "category": "tests"}),
        (PUSHED, {"line": 12, "body": "This call can raise: wrap it in a try block.", "category": "maintainability"}),
        (
            PUSHED,
            {
                "line": 12,
                "body": "This call can raise: wrap it in a try block.",
                "category": "",
                "severity": "critical",
            },
        ),
        (PUSHED, {"line": 13}),
        (PUSHED, {"line": 9, "body": "Nothing catches what this call may raise."}),
        ({"a.py": HEAD["a.py"].replace("risky()\n", "risky()\nlog()\n")}, {"line": 6}),
        ({"a.py": HEAD["a.py"].replace("value_5 = risky()", "if ready:\n    value_5 = risky()")}, {"line": 6}),
        ({**BASE, "renamed.py": HEAD["a.py"]}, {"path": "renamed.py"}),
    ],
)
def test_a_decided_finding_does_not_come_back(head, again, outcome):
    checked = check(replace(ON_FIVE, **again), head=head, earlier=[Earlier(only(ON_FIVE), outcome)])
    assert (checked.proposed, checked.held_back[0].reason) == ([], f"Already {outcome} on this pull request")


@pytest.mark.parametrize(
    ("head", "different"),
    [
        (HEAD, {"body": "The input reaches a shell.", "line": 6}),
        (HEAD, {"body": "The result is stored in cents, but read as euros."}),
        (PUSHED, {"body": "This call sends the password to the log.", "line": 12}),
        (HEAD, {"body": "Undefined name.", "source": "ruff"}),
        (HEAD, {"line": 50}),
        ({"a.py": HEAD["a.py"].replace("risky", "riskier")}, {}),
        ({"a.py": HEAD["a.py"] + "value_5 = risky()\n"}, {"line": 121}),
        ({**HEAD, "b.py": HEAD["a.py"]}, {"path": "b.py"}),
    ],
)
def test_a_different_finding_is_not_taken_for_a_repeat(head, different):
    checked = check(replace(ON_FIVE, **different), head=head, earlier=[Earlier(only(ON_FIVE), "rejected")])
    assert (len(checked.proposed), checked.held_back) == (1, [])


def test_an_analyser_may_report_the_next_line_and_another_rule():
    head = {"a.py": "one = eval(a)\ntwo = eval(b)\n"}
    first = Finding("Unsafe.", "ruff", "a.py", 1, category="S307")
    others = [replace(first, line=2), replace(first, body="Undefined name.", category="F821")]
    checked = check(first, *others, head=head, base={}, earlier=[Earlier(only(first, head=head, base={}), "rejected")])
    assert [(finding.line, finding.category) for finding in checked.proposed] == [(2, "S307"), (1, "F821")]


LOGIN = {"head": {"a.sh": "read -r user host port\n"}, "base": {}}


def unused(name, source="shellcheck"):
    body = f"{name} appears unused. Verify use (or export if used externally). (`SC2034`)"
    return Finding(body, source, "a.sh", 1, category="SC2034")


@pytest.mark.parametrize("source", ["shellcheck", "model"])
def test_one_sentence_about_two_names_on_a_line_makes_two_findings(source):
    user, host = unused("user", source), unused("host", source)
    assert [finding.body for finding in check(user, host, **LOGIN).proposed] == [user.body, host.body]

    checked = check(user, host, earlier=[Earlier(only(user, **LOGIN), "rejected")], **LOGIN)
    assert [finding.body for finding in checked.proposed] == [host.body]
    assert [held.finding.body for held in checked.held_back] == [user.body]


@pytest.mark.parametrize(
    ("decided", "again", "is_new"),
    [
        ("It is too complex (11 > 10).", "It is too complex (12 > 10).", False),
        ("Magic number 3.", "Magic number 5.", True),
        ("Missing argument size.", "Missing argument colour.", True),
    ],
)
def test_an_analysers_measure_may_move_but_what_it_names_may_not(decided, again, is_new):
    change = {"head": {"a.py": "def draw(x=3, y=5):\n"}, "base": {}}
    first = Finding(decided, "lint", "a.py", 1, category="R1")
    checked = check(replace(first, body=again), earlier=[Earlier(only(first, **change), "rejected")], **change)
    assert len(checked.proposed) == is_new


def test_quoting_the_same_code_does_not_make_two_faults_one():
    change = {"head": {"a.py": "run(query + order.customer.name)\n"}, "base": {}}
    first = Finding("order.customer.name can be None.", path="a.py", line=1)
    second = replace(first, body="order.customer.name allows injection.")
    assert len(check(second, earlier=[Earlier(only(first, **change), "posted")], **change).proposed) == 1


def test_a_summary_comment_is_recognised_by_its_words():
    earlier = [Earlier(only(Finding("The retry logic has no tests.")), "rejected")]
    checked = check(
        Finding("Please add tests for the retry logic."), Finding("The changelog is stale."), earlier=earlier
    )
    assert [finding.body for finding in checked.proposed] == ["The changelog is stale."]
