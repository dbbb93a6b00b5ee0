"""A report that says that its tool failed is not a clean one."""

import json

import pytest

from agent.findings.check import check_findings
from agent.findings.locating import locate
from agent.findings.reports import read_report
from agent.findings.sarif import NOT_CHECKED, parse_sarif
from agent.findings.shortlist import MAX_SHORTLISTED, shortlist
from tests.agent.harness import brief_of, numbered

BRIEF = brief_of({"a.js": numbered(40).replace("_2 = 2\n", "_2 = {\n")}, {"a.js": numbered(40)})
UNPARSED = "Parsing error: Unexpected token"


def sarif(**run):
    return {"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "ESLint"}}, "results": [], **run}]}


def at(path, line):
    return [{"physicalLocation": {"artifactLocation": {"uri": f"file:///ci/{path}"}, "region": {"startLine": line}}}]


def notified(path="a.js", line=40, level="error", kind="toolConfigurationNotifications"):
    note = {"descriptor": {"id": "ESL0999"}, "level": level, "message": {"text": UNPARSED}}
    note["locations"] = at(path, line) if path else []
    return sarif(invocations=[{"executionSuccessful": level != "error", kind: [note]}])


def findings_in(report):
    data = report if isinstance(report, str) else json.dumps(report)
    return locate(parse_sarif(read_report(data.encode(), "ESLint")), ["a.js", "other.js"])


def checkstyle(inside):
    return f'<checkstyle><file name="/ci/a.js">{inside}</file></checkstyle>'


FILE, RUN = "ESLint could not check this file.", "ESLint could not check all of this change."
IN_SUMMARY = (None, f"In `a.js`, line 40:\n\n{FILE} {UNPARSED}")


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (notified(), IN_SUMMARY),
        (notified(line=2), (2, f"{FILE} {UNPARSED}")),
        (notified(kind="toolExecutionNotifications"), IN_SUMMARY),
        (notified(path=None), (None, f"{RUN} {UNPARSED}")),
        (sarif(invocations=[{"executionSuccessful": False}]), (None, f"{RUN} Its report says that the run failed.")),
        (sarif(results=None), (None, f"{RUN} Its report has no list of results.")),
        (checkstyle(f'<error line="40" severity="error" message="{UNPARSED}" source=""/>'), IN_SUMMARY),
        (checkstyle("<exception>Trace</exception>"), (None, f"In `a.js`:\n\n{FILE} It stopped with an exception.")),
        ({"message": UNPARSED, "location": {"path": "a.js", "range": {"start": {"line": 40}}}}, IN_SUMMARY),
        (
            sarif(results=[{"ruleId": "invalid-syntax", "message": {"text": "No }."}, "locations": at("a.js", 40)}]),
            (None, f"In `a.js`, line 40:\n\n{FILE} No }}. (`invalid-syntax`)"),
        ),
    ],
)
def test_a_failure_is_proposed_wherever_in_the_file_it_was_noticed(report, expected):
    (finding,) = check_findings(findings_in(report), BRIEF).proposed
    assert ((finding.line, finding.body), finding.severity, finding.category) == (expected, "major", NOT_CHECKED)


def test_an_error_that_names_no_file_goes_in_the_summary():
    (finding,) = check_findings(findings_in({"message": "No config.", "severity": "ERROR"}), BRIEF).proposed
    assert (finding.path, finding.body) == (None, "No config.")


@pytest.mark.parametrize(
    "report",
    [
        sarif(),
        sarif(results=None, invocations=[{"executionSuccessful": True}]),
        notified(level="warning"),
        notified(path="other.js"),
    ],
)
def test_a_run_that_checked_the_whole_change_is_clean(report):
    assert check_findings(findings_in(report), BRIEF).proposed == []


def test_a_large_report_does_not_crowd_out_a_failure():
    report = notified()
    report["runs"][0]["results"] = [{"level": "error", "message": {"text": "Old."}, "locations": at("a.js", 30)}] * 600
    report["runs"] += notified(path=None)["runs"]
    kept = shortlist(findings_in(report), {"a.js"}, lambda path: BRIEF.files[0])
    assert len(kept) == MAX_SHORTLISTED
    assert [finding.path for finding in kept if finding.category == NOT_CHECKED] == ["a.js", None]
