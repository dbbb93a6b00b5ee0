"""Our own rules and zizmor."""

import pytest

from agent.analysers import analysis, protocol
from agent.analysers.rules.loading import RULE_FILES, rules_for
from agent.analysers.rules.matching import scan
from agent.contract import SEVERITIES
from benchmarks import alarms

RULES = [pytest.param(name, rule, id=f"{name}-{rule.id}") for name in RULE_FILES for rule in rules_for(name).rules]
QUERY = 'function find(name) {\n  const sql = "SELECT * FROM users WHERE name = \'" + name + "\'";\n}\n'
WORKFLOW = """on: issues
jobs:
  greet:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: |
          echo start
          echo "${{ github.event.issue.title }}"
"""


@pytest.fixture
def analysed(review):
    def run(head, base=None):
        outcome = review(head, base, provider=None).advance()
        findings = sorted((f.source, f.path, f.line, f.category) for f in getattr(outcome, "findings", ()))
        return findings, {file.path: file for file in outcome.report.coverage}

    return run


@pytest.mark.parametrize(("language", "rule"), RULES)
def test_a_rule_matches_its_bad_examples_and_no_rule_matches_its_good_ones(language, rule):
    assert rule.bad and rule.good and rule.severity in SEVERITIES
    for example in rule.bad:
        assert [hit.rule for hit in scan(f"{example}\n", language).hits] == [rule.id], example
    for example in rule.good:
        assert scan(f"{example}\n", language).hits == [], example


def test_a_fault_is_found_on_its_line_in_each_language_and_not_in_tests(analysed):
    head = {
        "a.ts": "// 在庫\r\n" + QUERY.replace("(name)", "(name: string)").replace("\n", "\r\n"),
        "a.test.ts": QUERY,
        "a.php": "<p>It's\n<?php $x = '?>'; // It's done. ?>\n<b><?= $_GET['q'] ?></b>\n",
        "bin/fetch": "#!/usr/bin/env bash\ncurl -k https://example.com\n",
        "main.tf": 'resource "aws_s3_bucket" "a" {\n  acl = "public-read"\n}\n',
    }
    findings, coverage = analysed(head)
    assert findings == [
        ("code-rules", "a.php", 3, "html-injection"),
        ("code-rules", "a.ts", 3, "sql-injection"),
        ("code-rules", "bin/fetch", 2, "tls-unverified"),
        ("code-rules", "main.tf", 2, "public-storage"),
    ]
    assert coverage["a.ts"].reason == "no model; checked by code-rules and the secret and conflict-marker scans"


def test_only_what_the_change_adds_is_reported(analysed):
    built = 'function ping(host) {\n  const line = "ping " + host;\n  log(line);\n}\n'
    head = {"old.js": QUERY + "done();\n", "run.js": built.replace("log", "exec")}
    assert analysed(head, {"old.js": QUERY, "run.js": built})[0] == [("code-rules", "run.js", 3, "shell-injection")]


def test_a_file_past_the_size_limit_is_not_called_checked(analysed, monkeypatch):
    monkeypatch.setattr(analysis, "MAX_FILE_CHARS", 20)
    findings, coverage = analysed({"a.js": QUERY})
    assert (findings, coverage["a.js"].is_analysed) == ([], False)
    assert coverage["a.js"].reason.endswith("code-rules did not run: the file has over 20 characters")


def test_a_change_past_the_time_limit_is_not_called_checked(analysed, monkeypatch):
    monkeypatch.setattr(protocol, "SECONDS_FOR_CHANGE", 0)
    findings, coverage = analysed({"a.js": QUERY})
    assert (findings, coverage["a.js"].is_analysed) == ([], False)


@pytest.mark.slow
def test_a_file_that_stalls_the_rules_costs_only_itself(analysed, monkeypatch):
    monkeypatch.setattr(protocol, "SECONDS_FOR_BATCH", 2)
    findings, coverage = analysed({"a.js": "x = " + '" or " + ' * 100_000 + "1;\n", "b.js": QUERY})
    assert findings == [("code-rules", "b.js", 2, "sql-injection")]
    assert "code-rules did not run" in coverage["a.js"].reason


def test_zizmor_reports_holes_whatever_the_changes_own_configuration_says(analysed):
    silence = "rules:\n  template-injection:\n    disable: true\n"
    head = {
        ".github/workflows/greet.yml": WORKFLOW,
        ".github/workflows/bad.yml": "a: [\n",
        ".github/zizmor.yml": silence,
    }
    findings, coverage = analysed(head)
    assert findings == [("zizmor", ".github/workflows/greet.yml", 9, "template-injection")]
    assert [path for path, file in coverage.items() if file.is_analysed] == [".github/workflows/greet.yml"]
    assert "zizmor did not run: it could not read this file" in coverage[".github/workflows/bad.yml"].reason


def test_zizmor_reads_an_actions_own_definition(analysed):
    step = "    - shell: bash\n      run: echo ${{ github.event.issue.body }}\n"
    action = f"name: a\ndescription: b\nruns:\n  using: composite\n  steps:\n{step}"
    assert analysed({"tools/action.yaml": action})[0] == [("zizmor", "tools/action.yaml", 7, "template-injection")]


def test_the_benchmark_lists_alarms_and_counts_lines(tmp_path, capsys):
    (tmp_path / "a.js").write_text(QUERY)
    alarms.main([str(tmp_path)])
    rows = capsys.readouterr().out.splitlines()
    assert rows[0].startswith(f"{tmp_path}/a.js:2: sql-injection: const sql")
    assert rows[-1].split() == ["all", "3", "0", "1"]
