"""A finding's quotes and its other places, checked against the commit."""

import json

import pytest

from agent.contract import Citation, LastRead
from agent.findings.citations import Commit
from agent.redaction import redact
from agent.tools.arguments import finding_from
from reviews.web.review.evidence import Evidence
from tests.agent.harness import AWS_KEY, brief_of, diff_of, numbered
from tests.support.model_server import calls, comment, finish, turns

CART = (
    "def total(items):\r\n    if not items:\r\n        return 10\r\n" + numbered(20) + "rate = lookup(region, year)\n"
)
BASE = {"cart.py": "def total(items):\r\n    check_owner(items)\n", "tax.py": numbered(3, "rate")}
HEAD = {**BASE, "cart.py": CART}


def checked(**arguments):
    files = {file.path: file for file in brief_of(HEAD, BASE).files}
    return Commit(files, HEAD.get).checked(finding_from({"body": "Wrong.", "path": "cart.py", "line": 3, **arguments}))


@pytest.mark.parametrize(
    "evidence",
    [
        [{"path": "cart.py", "line": 3, "quote": "        return 10"}],
        [{"path": "./cart.py", "line": "3", "quote": "return   10"}],
        [{"path": "b/cart.py", "line": 5, "quote": "`return 10`"}],
        [{"path": "cart.py", "line": "3-3", "quote": "3 +        return 10"}],
        [{"line": 3, "quote": "```python\nreturn 10\n```"}],
        {"path": "cart.py", "line": 3, "quote": "return ..."},
        json.dumps([{"path": "cart.py", "line": 3, "quote": "return 10"}]),
        ["cart.py:3: return 10"],
        ["return 10"],
        [{"path": "cart.py", "line": 3, "quote": "... return 10"}],
    ],
)
def test_a_true_quote_is_found_however_it_is_written(evidence):
    finding = checked(evidence=evidence)
    assert (finding.evidence, finding.support) == (
        (Citation("cart.py", 3, "        return 10", is_found=True),),
        "checked",
    )


@pytest.mark.parametrize(
    ("path", "line", "quote", "expected"),
    [
        ("cart.py", 2, "if not items: return 10", ("new", 2, "    if not items:\n        return 10")),
        ("cart.py", 2, "check_owner(items)", ("old", 2, "    check_owner(items)")),
        ("cart.py", 1, "rate = lookup(region, year)", ("new", 24, "rate = lookup(region, year)")),
        ("tax.py", 2, "rate_2", ("new", 2, "rate_2 = 2")),
        ("tax.py", None, "rate_2", ("new", 2, "rate_2 = 2")),
        ("cart.py", None, "items", ("new", 2, "    if not items:")),
        ("cart.py", 24, "rate = lookup(..., year)", ("new", 24, "rate = lookup(region, year)")),
        ("cart.py", 24, "rate = look… year)", ("new", 24, "rate = lookup(region, year)")),
        ("tax.py", 3, "rate_1 = 1\n# ...\nrate_3 = 3", ("new", 1, "rate_1 = 1\nrate_2 = 2\nrate_3 = 3")),
        ("tax.py", 1, "1 rate_1 = 1\n...\n3 rate_3 = 3", ("new", 1, "rate_1 = 1\nrate_2 = 2\nrate_3 = 3")),
    ],
)
def test_the_card_gets_the_commits_own_lines_and_numbers(path, line, quote, expected):
    (cited,) = checked(evidence=[{"path": path, "line": line, "quote": quote}]).evidence
    assert (cited.is_found, (cited.side, cited.line, cited.text)) == (True, expected)


@pytest.mark.parametrize(
    ("path", "line", "quote"),
    [
        ("cart.py", 3, "return 1"),
        ("cart.py", 2, "if items:"),
        ("cart.py", 20, "return 10"),
        ("cart.py", 2, "if not items:\n    raise Empty"),
        ("cart.py", 1, "):"),
        ("cart.py", None, "return 11"),
        ("cart.py", 2, "if not items: ... return 11"),
        ("cart.py", 2, "return 10 ... if not items:"),
        ("cart.py", 2, "( ... ):"),
        ("tax.py", 3, "return 10"),
        ("gone.py", 3, "return 10"),
        ("../cart.py", 3, "return 10"),
    ],
)
def test_one_wrong_quote_marks_the_finding_and_is_kept_as_the_model_wrote_it(path, line, quote):
    true = {"path": "cart.py", "line": 3, "quote": "return 10"}
    finding = checked(evidence=[true, {"path": path, "line": line, "quote": quote}])
    assert (finding.support, finding.evidence[1]) == ("wrong", Citation(path, line, quote))


@pytest.mark.parametrize("evidence", [None, "", [], [{}], 7, [[1]], [{"path": "cart.py", "line": 3, "quote": " "}]])
def test_a_finding_with_no_readable_quote_is_still_staged(evidence):
    assert checked(evidence=evidence).support == "missing"


def quote(line, text, path="app.txt"):
    return {"path": path, "line": line, "quote": text}


def test_unsupported_findings_rank_lower_within_their_severity_and_all_are_proposed(review):
    made = calls(
        comment("Misquoted.", path="app.txt", line=1, severity="major", evidence=[quote(1, "uno")]),
        comment("Unquoted.", path="app.txt", line=2, severity="major"),
        comment("A quoted nit.", path="app.txt", line=3, severity="nit", evidence=[quote(3, "three")]),
        comment("Quoted.", path="app.txt", line=3, severity="major", evidence=[quote(3, "three")]),
        finish(),
    )
    findings = review(script=turns(made)).advance().findings
    assert [each.body for each in findings] == ["Quoted.", "Unquoted.", "Misquoted.", "A quoted nit."]


def test_the_author_is_told_of_the_other_places_that_exist(review):
    also = [{"path": "lib.txt", "line": 2}, {"path": "lib.txt", "line": 9}, {"path": "app.txt", "line": 1}, "no.txt:1"]
    made = calls(comment("It recurs.", path="app.txt", line=1, also=also), finish())
    lib = {"lib.txt": "a\nb\n"}
    (finding,) = review({"app.txt": "one\n", **lib}, lib, script=turns(made)).advance().findings
    assert finding.body == "It recurs.\n\nAlso at `lib.txt:2`."
    assert [(each.text, each.is_found) for each in finding.also] == [("b", True), ("", False), ("", False)]


def test_a_citation_shows_neither_a_secret_nor_a_skipped_file(review):
    others = {"keys.txt": f"key = {AWS_KEY}\n", "private/plan.txt": "buy the rival\n"}
    evidence = [quote(1, "key =", "keys.txt"), quote(1, AWS_KEY, "keys.txt"), quote(1, "buy", "private/plan.txt")]
    made = calls(comment("See.", path="app.txt", line=1, evidence=evidence, also=["private/plan.txt:1"]), finish())
    (finding,) = (
        review({"app.txt": "one\n", **others}, others, script=turns(made), ignore="private/").advance().findings
    )
    assert [(each.text, each.is_found) for each in (*finding.evidence, *finding.also)] == [
        ("key = [redacted]", True),
        ("[redacted]", False),
        ("buy", False),
        ("", False),
    ]


def test_a_carried_draft_is_checked_against_the_new_commit(review):
    before = {"app.txt": "one\n", "lib.txt": "a = 1\nb = 2\n"}
    evidence = [quote(1, "a = 1", "lib.txt"), quote(2, "b = 2", "lib.txt")]
    made = calls(comment("It recurs.", path="app.txt", line=1, evidence=evidence, also=["lib.txt:2"]), finish())
    first = review(before, script=turns(made))
    paused = first.advance()
    last = LastRead("c" * 40, first.run.model.name, paused.report.prompt_version, diff_of(before), paused.findings)
    after = {**before, "lib.txt": numbered(9) + "b = 2\n"}
    (carried,) = review(after, script=turns(), last_read=last).advance().findings
    assert [(each.line, each.is_found) for each in carried.evidence] == [(1, False), (10, True)]
    assert carried.body == "It recurs.\n\nAlso at `lib.txt:10`."


def test_a_secret_that_only_one_side_of_a_diff_names_is_hidden_on_both():
    bare, named = 'connect("k9Tz4Qw7Lm2x")\n', 'password = "k9Tz4Qw7Lm2x"\n'
    for before, after in ((bare, named), (named, bare)):
        files = {file.path: file for file in diff_of({"db.py": after}, {"db.py": before})}
        quotes = [quote(1, text, "db.py") for text in ("connect(", 'connect("[redacted]")')]
        made = Commit(files, {"db.py": redact(after)}.get).checked(finding_from({"body": "See.", "evidence": quotes}))
        assert [(each.text, each.is_found) for each in made.evidence] == [('connect("[redacted]")', True)]


def test_a_number_that_is_not_the_lines_own_is_part_of_the_quote():
    commit = Commit({}, {"codes.py": "HANDLERS = {\n    404: retry,\n}\n"}.get)
    quotes = [quote(2, text, "codes.py") for text in ("404: retry,", "2     404: retry,", "503: retry,")]
    made = [commit.checked(finding_from({"body": "Wrong.", "evidence": [each]})) for each in quotes]
    assert [each.support for each in made] == ["checked", "checked", "wrong"]


def test_a_quote_of_the_diff_may_hold_both_removed_and_added_lines():
    written = "2 -    check_owner(items)\n2 +    if not items:\n3 +        return 10"
    (cited,) = checked(evidence=[quote(2, written, "cart.py")]).evidence
    assert cited == Citation("cart.py", 2, "    if not items:\n        return 10", is_found=True)
    for true, false in (("check_owner", "check_stock"), ("return 10", "return 11")):
        assert checked(evidence=[quote(2, written.replace(true, false), "cart.py")]).support == "wrong"


def test_a_line_that_was_cut_inside_a_word_is_still_found():
    commit = Commit({}, {"long.py": f"names = [{'something, ' * 60}]\n"}.get)
    made = commit.checked(finding_from({"body": "Wrong.", "evidence": [quote(1, "names = [somet…", "long.py")]}))
    assert (made.support, commit.checked(made).support) == ("checked", "checked")


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_CHARS"])
def test_a_quote_past_the_limit_is_unchecked_and_not_wrong(monkeypatch, limit):
    monkeypatch.setattr(f"agent.findings.citations.{limit}", 1)
    past = quote(1, "rate", "tax.py")
    finding = checked(evidence=[quote(3, "return 10", "cart.py"), past])
    assert (finding.support, Evidence(finding).mark) == ("unchecked", "Quote not checked")
    assert checked(evidence=[quote(3, "return 11", "cart.py"), past]).support == "wrong"
