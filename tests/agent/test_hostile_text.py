"""Diffs, reports and Markdown, both random and built to be costly, under a cap on time and memory."""

import json
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.contract import MAX_COMMENT_CHARS, Brief, Coverage, Dialect, Earlier, Finding, Report
from agent.diff import parse
from agent.diff.comparing import differences
from agent.diff.hunks import hunks_between
from agent.diff.parse import parse_diff
from agent.findings.check import check_findings
from agent.findings.locating import locate
from agent.findings.placing import fit
from agent.findings.reports import read_report
from agent.findings.sarif import parse_sarif
from reviews.web.markdown import render_markdown
from tests.agent.test_failed_linters import BRIEF, notified
from tests.agent.test_markdown import PIECES
from tests.agent.test_reports import LINES, XML
from tests.support.caps import capped

HEADER = "diff --git a/f b/f\n"
seeded = settings(max_examples=150, derandomize=True, deadline=None)


def added(lines):
    return parse_diff(HEADER + hunks_between("", "".join(f"{line}\n" for line in lines)))[0]


ROWS = [
    *(HEADER[:-1], 'diff --git "a/\\303" "b/\\', "diff --git ", "--- /dev/null", "+++ b/f", '+++ "', "rename to g"),
    *(
        "deleted file mode 100644",
        "new file mode 120000",
        "new file mode 160000",
        "old mode 100644",
        "index 1..2 120000",
    ),
    *("@@ -1,2 +0,0 @@", "@@ -0,0 +1 @@", "@@ -9999999999,9999999999 +0,9999999999 @@", "@@ x", "Binary files a"),
    *("+a", "+", "-b", " c", "", "\\ No newline", "+\0\ud800\r"),
    f"{HEADER}deleted file mode 100644\n@@ -1 +0,0 @@\n-a\n{HEADER[:-1]}",
]


@seeded
@given(st.lists(st.sampled_from(ROWS), max_size=25))
def test_any_diff_gives_files_that_parse_again_and_take_comments(rows):
    with capped():
        files = parse_diff(HEADER + "\n".join(rows))
        for file in files:
            assert parse_diff(file.patch) == [file]
            assert file.added == sum(line.kind == "added" for line in file.lines())
        findings = [Finding("Hm.", path=file.path, line=1) for file in files]
        assert check_findings(findings, Brief("", "", files)).proposed


def test_a_file_of_too_many_separate_edits_costs_only_itself_and_counts_as_unread(monkeypatch):
    monkeypatch.setattr(parse, "MAX_RUNS", 100)
    first, second = parse_diff(f"{HEADER}@@ -1,60 +1,60 @@\n" + "-\n+\n" * 60 + added("a").patch)
    assert (first.hunks, first.added, second.added) == ((), 60, 1)
    assert Report([Coverage(first.path, False, first.unreadable)]).is_unread


@seeded
@given(*[st.lists(st.sampled_from(["", *"abcdefghijklmn"]), max_size=40)] * 2)
def test_the_hunks_between_two_texts_turn_one_into_the_other(old, new):
    with capped():
        (file,) = parse_diff(HEADER + hunks_between(*("".join(f"{line}\n" for line in each) for each in (old, new))))
    removed = {line.old for line in file.lines() if line.kind == "removed"}
    kept = [text for number, text in enumerate(old, 1) if number not in removed]
    for line in file.lines():
        assert line.old is None or old[line.old - 1] == line.text
        assert line.new is None or new[line.new - 1] == line.text
        if line.kind == "added":
            kept.insert(line.new - 1, line.text)
    assert kept == new


def test_many_small_edits_are_told_apart_quickly():
    before, after = added(range(10_000)), added(number if number % 2 else "x" for number in range(10_000))
    with capped():
        assert len(differences(before, after)) == 5000


def findings_in(data):
    return locate(parse_sarif(read_report(data, "lint")), ["a.js"])


REPORTS = [XML, json.dumps(notified()), json.dumps({"diagnostics": LINES}), "\n".join(map(json.dumps, LINES))]
SPLICES = ["", "[", "{}", '"', "null", "-1", "9" * 30, "1e999", "\\u0000", "\\ud800", "../", "<a>", "&a;", "\xff"]


@seeded
@given(
    st.sampled_from(REPORTS),
    st.lists(st.tuples(st.integers(0, 400), st.integers(0, 6), st.sampled_from(SPLICES)), max_size=2),
    st.sampled_from(["utf-8", "utf-16", "latin-1"]),
)
def test_a_damaged_report_is_read_or_refused(report, edits, encoding):
    for at, length, splice in edits:
        report = report[:at] + splice + report[at + length :]
    findings = []
    with capped():
        with suppress(ValueError):
            findings = findings_in(report.encode(encoding))
        checked = check_findings(findings, BRIEF)
    assert all(b"\0" not in f"{each.body}{each.path}".encode() for each in (*findings, *checked.proposed))


def sharing(count, rule=None, base="", **message):
    def result(number):
        place = {"physicalLocation": {"artifactLocation": {"uri": f"{number}.js", "uriBaseId": "B"}}}
        return {"ruleIndex": 0, "message": message, "locations": [place]}

    run = {"tool": {"driver": {"name": "t", "rules": [rule or {}]}}, "originalUriBaseIds": {"B": {"uri": base}}}
    return json.dumps({"runs": [{**run, "results": [*map(result, range(count))]}]})


SWELLING = {
    "messages come to over": lambda: sharing(
        2000, {"messageStrings": {"a": {"text": "{0}" * 5000}}}, id="a", arguments=["x" * 500]
    ),
    "very long and deep": lambda: sharing(2000, base="/a" * 2000, text="m"),
    "objects and lists": lambda: "[" + "[]," * 6_000_000 + "[]]",
    "attributes": lambda: "<checkstyle " + 'a="" ' * 800_000 + "/>",
}


@pytest.mark.parametrize("cause", SWELLING)
def test_a_report_that_would_swell_is_refused(cause):
    data = SWELLING[cause]().encode()
    with capped(10), pytest.raises(ValueError, match=cause):
        findings_in(data)


def test_many_deep_paths_are_located_in_little_memory():
    findings = [Finding("Hm.", "lint", f"/{'folder/' * 100}{number}.js") for number in range(2000)]
    with capped(10, megabytes=60):
        assert locate(findings, ["folder/7.js"])[7].path == "folder/7.js"


def test_findings_on_a_file_of_equal_lines_are_compared_quickly():
    brief = Brief("", "", [added(["x"] * 20_000)], max_findings=100)
    findings = [Finding(f"Point {number}", path="f", line=200 * number + 1) for number in range(100)]
    with capped(10):
        earlier = [Earlier(each, "rejected") for each in check_findings(findings, brief).proposed]
        assert len(check_findings(findings, replace(brief, earlier=earlier)).held_back) == 100


@settings(seeded, max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from([*PIECES, "|a", "\n|-", "[a]", "_", "www."]), st.integers(1, 400)), max_size=5)
)
def test_long_runs_of_markdown_stay_small(runs):
    text = "".join(piece * times for piece, times in runs)
    with capped():
        assert len(fit(text, MAX_COMMENT_CHARS, Dialect(quick_actions=True))) <= MAX_COMMENT_CHARS
        html = render_markdown(text)
    assert len(html) < 100 * len(text) + 3_000_000
    assert "<img" not in html


@pytest.mark.parametrize(
    "text",
    [
        ("|a" * 200 + "\n" + "|-" * 200 + "\n" + "a\n" * 320 + "\n") * 11,
        f"[a]: https://example.com/{'x' * 8000}\n\n{'[a] ' * 2000}",
        "```suggestion\n```\n" * 800,
    ],
    ids=["padded tables", "a defined link", "suggestions"],
)
def test_markdown_that_would_swell_is_shown_as_typed(text):
    with capped():
        assert render_markdown(text, ["code"] * 1000) == f"<pre><code>{text}</code></pre>"
