"""A file that defeats a parser costs only itself, and is never called checked."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from agent import redaction
from agent.analysers import protocol, python
from agent.analysers.analysis import runs_rule
from agent.diff.notebooks import without_outputs
from agent.files.coverage import gaps_in
from agent.redaction import REDACTED, redact
from agent.symbols.parsing import Definition, definitions_at
from tests.agent.harness import AWS_KEY
from tests.agent.test_analysers import RANDOM
from tests.agent.test_rules import QUERY, WORKFLOW
from tests.support.caps import capped
from tests.support.model_server import Call, calls, turns

pytestmark = pytest.mark.slow

KOTLIN = "fun total() = 1\n"
NESTED_STRINGS = "val s = " + '"${' * 520 + "1" + '}"' * 520 + "\n"
LONG_SUM = "x = " + "+".join(["1"] * 30_000) + "\n"
UNDEFINED = "print(missing)\n"


@pytest.fixture
def analysed(review):
    """The path and rule of each finding, and the gaps in each file that has any."""

    def run(head, base=None):
        outcome = review(head, base, provider=None).advance()
        gaps = {file.path: notes for file in outcome.report.coverage if (notes := gaps_in(file.reason))}
        for file in outcome.report.coverage:
            assert not {note.split()[0] for note in gaps.get(file.path, ())}.intersection(file.checked_by)
        return sorted((each.path, each.category) for each in getattr(outcome, "findings", ())), gaps

    return run


def test_strings_that_crash_the_parser_leave_the_model_the_other_files_symbols(review, server):
    base = {"Deep.kt": KOTLIN, "Cart.kt": "fun pay() {\n    total()\n}\n"}
    head = {"Deep.kt": KOTLIN + NESTED_STRINGS, "Cart.kt": base["Cart.kt"].replace("total()", "total() + 1")}
    report = review(head, base, script=turns(calls(Call("find_symbol", {"name": "total"})))).advance().report
    assert [file.reviewed for file in report.coverage] == [True, True]
    assert "@@ in pay" in server.requests[0].text and NESTED_STRINGS.strip() in server.requests[0].text
    (result,) = server.requests[-1].said_by("tool")
    assert "Cart.kt:2" in result and "1 more files that hold this word" in result


def test_an_expression_that_overflows_ruff_leaves_the_rest_of_its_batch_checked(analysed):
    assert analysed({"a.py": UNDEFINED, "sum.py": LONG_SUM, "z.py": UNDEFINED}) == (
        [("a.py", "F821"), ("z.py", "F821")],
        {"sum.py": ["ruff did not run: it failed on this file"]},
    )


def test_many_such_files_stop_costing_time_once_the_allowance_is_spent(analysed, monkeypatch):
    monkeypatch.setattr(protocol, "SECONDS_FOR_CHANGE", 1e-6)
    _, gaps = analysed({f"{number}.py": LONG_SUM for number in range(5)})
    assert list(gaps.values()) == [["ruff did not run: other files used up the time"]] * 5


@pytest.mark.parametrize(
    ("lead_in", "cause"),
    [("a || " * 50_000, "it failed on this file"), ("+* ", "it could not parse an expression")],
    ids=["too long", "not valid"],
)
def test_a_workflow_that_defeats_zizmor_leaves_the_others_checked(analysed, lead_in, cause):
    odd, plain = ".github/workflows/odd.yml", ".github/workflows/plain.yml"
    assert analysed({odd: WORKFLOW.replace("{{ ", "{{ " + lead_in), plain: WORKFLOW}) == (
        [(plain, "template-injection")],
        {odd: [f"zizmor did not run: {cause}"]},
    )


def test_a_flood_of_findings_is_cut_short_and_that_is_said(analysed, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_FINDINGS_IN_FILE", 2)
    monkeypatch.setattr(protocol, "MAX_FINDINGS_IN_CHANGE", 2)
    _, gaps = analysed({"a.js": QUERY * 3, "b.js": QUERY})
    assert gaps == {
        "a.js": ["code-rules did not run: it stopped at 2 findings"],
        "b.js": ["code-rules did not run: other files had 2 findings"],
    }


@pytest.mark.parametrize(
    ("path", "before", "after", "gap"),
    [
        ("a.py", "", UNDEFINED + "def broken(:\n", "ruff did not run: the file has a syntax error"),
        ("a.py", "def broken(:\n\n", "def broken(:\n\n" + UNDEFINED, "ruff did not run: the file has a syntax error"),
        ("a.py", "", "# ruff: noqa\n" + UNDEFINED, "ruff did not run: the file switches it off"),
        ("a.py", "", "# ruff: noqa: E501\nx = 1\n", None),
        ("a.js", "", "a();\nfunction broken( {\n", "code-rules did not run: it could not parse the new lines"),
        ("a.js", "a(1 2);\n", "a(1 2);\nb();\n", None),
    ],
)
def test_a_file_is_checked_only_if_the_rules_ran_on_its_new_lines(analysed, path, before, after, gap):
    _, gaps = analysed({path: after}, {path: before} if before else None)
    assert gaps == ({path: [gap]} if gap else {})


def test_a_rule_that_fired_where_it_is_unwanted_is_told_from_one_that_did_not_fire(review):
    base = {"ruff.toml": "ignore = ['F821']\n"}
    head = {"a.py": UNDEFINED, "a.test.js": QUERY, "b.py": "b = 1\n", **base}
    coverage = review(head, base, provider=None).advance().report.coverage
    silenced = {file.path: list(file.silenced) for file in coverage}
    assert silenced == {"a.py": ["F821"], "a.test.js": ["sql-injection"], "b.py": []}


def test_a_ruff_that_ends_badly_has_checked_nothing(analysed, monkeypatch):
    monkeypatch.setattr(python, "_RULES", "NONE999")
    assert analysed({"a.py": UNDEFINED}) == ([], {"a.py": ["ruff did not run: it ended with status 2"]})


@pytest.mark.parametrize(
    "settings",
    ["a" + ".a" * 16_000 + " = 1", "exclude = ['" + ("{" + "a," * 98 + "a}") + "{" + "b," * 500_000 + "b}']"],
    ids=["one dotted key", "many alternatives"],
)
def test_ruff_settings_that_pass_a_limit_silence_nothing(analysed, settings):
    base = {"ruff.toml": f"ignore = ['F821']\n{settings}\n"}
    with capped():
        assert analysed({"a.py": UNDEFINED, **base}, base) == ([("a.py", "F821")], {})


def test_our_own_rules_are_told_from_those_of_an_upload_with_the_same_name():
    ours = [("ruff", "F821"), ("ruff", "E722"), ("code-rules", "sql-injection"), ("zizmor", "template-injection")]
    others = [("ruff", "F401"), ("ruff", "E501"), ("ruff", "SIM101"), ("zizmor", "unpinned-uses"), ("eslint", "F821")]
    assert [each for each in (*ours, *others) if runs_rule(*each)] == ours


def test_deeply_nested_definitions_are_looked_up_in_linear_time():
    nested = [Definition(f"f{depth}", "function", depth, 100_000 - depth, depth, None) for depth in range(1, 50_000)]
    with capped():
        assert [each.name for each in definitions_at(nested, [2, 99_997, 99_999])] == ["f2", "f3", "f1"]


def test_a_notebooks_odd_lines_are_kept_and_cost_little():
    spaces = " " * 500_000 + "x"
    cell = {"cell_type": "code", "source": ["run()"]}
    with capped():
        assert without_outputs(spaces) == spaces
    with capped(megabytes=60):
        packed = json.dumps({"cells": [cell]})[:-3] + ', "outputs": [' + "[]," * 1_500_000 + "[]]}]}"
        assert json.loads(without_outputs(packed)) == {"cells": [cell]}


PIECES = [
    *("token", "password", "key", "_pwd", "value", "server=", "Bearer ", "://", "eyJ", "glpat-", "sk-ant-", "a1", "A"),
    *("-----BEGIN PRIVATE KEY-----", *"=: \"'\\\n-.@<>(,;{"),
]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=4), st.booleans())
@example(["key", "="], False)
def test_redaction_is_quick_on_any_repeated_text_and_keeps_its_lines(pieces, only_the_last):
    start, unit = ("".join(pieces[:-1]), pieces[-1]) if only_the_last else ("", "".join(pieces))
    text = start + unit * (49_000 // len(unit))
    with capped():
        assert redact(text).count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "form", ['token = "{}"', "API_KEY={}", "https://aws:{}@pkg.internal/", "Server=db;Password={};", "--token {} -v"]
)
def test_a_very_long_secret_is_hidden_to_its_end(form):
    assert redact(form.format(RANDOM * 40)) == form.format(REDACTED)


def test_a_long_text_is_searched_like_a_short_one():
    filler = "nothing here\n" * 10_000
    assert redact(f"{filler}{AWS_KEY}\n") == f"{filler}{REDACTED}\n"


def test_a_text_that_cannot_be_searched_for_secrets_is_hidden_whole_and_not_called_checked(review, server, monkeypatch):
    monkeypatch.setattr(redaction, "_SECONDS_FOR_LONG_TEXT", 0.001)
    monkeypatch.setattr(redaction, "_SECONDS_PER_CHAR", 0)
    slow = f"{AWS_KEY}\n" + ("key:" * 250 + "\n") * 55
    assert redact(slow) == f"{REDACTED}\n" * 56
    report = review({"fine.txt": "plain words\n", "slow.txt": slow}, script=turns()).advance().report
    sent = "".join(request.text for request in server.requests)
    assert "plain words" in sent and AWS_KEY not in sent
    assert [gaps_in(file.reason) for file in report.coverage] == [[], ["secrets did not run: it took too long"]]
