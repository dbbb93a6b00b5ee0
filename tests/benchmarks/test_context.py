"""The scoring of `benchmarks/run context`, on a small tree whose facts are written out here."""

from dataclasses import asdict

import pytest

from benchmarks.context.changes import Releases
from benchmarks.context.facts import Definition, Facts, Use
from benchmarks.context.measuring import Outcome, figures, outcome
from benchmarks.context.message import Message
from benchmarks.context.projects import Project
from benchmarks.context.scoring import Score
from portal.embedded.layout import IMPORT_ROOT

OLD = {
    "cart.py": "from tax import rate\ndef total(net):\n    return net\n",
    "tax.py": "def rate():\n    return 2\n",
    "shop.py": "from cart import total\ntotal(1)\nbase.total()\n",
    "other.py": "report.total()\nunknown.total()\nsuper().total()\n",
}
NEW = OLD | {"cart.py": "from tax import rate\ndef total(net):\n    return net * rate()\n"}
DEFINITIONS = [
    Definition("total", "cart.py", "total", "", 2, 2, 3, is_function=True, overrides=["base"]),
    Definition("rate", "tax.py", "rate", "", 1, 1, 2, is_function=True),
]
USES = [
    Use("cart.py", 3, "rate", True, ["rate"]),
    Use("shop.py", 1, "total", False, ["total"]),
    Use("shop.py", 2, "total", True, ["total"]),
    Use("other.py", 1, "total", True, []),
    Use("other.py", 2, "total", True, None),
    Use("other.py", 3, "total", True, ["base"]),
    Use("shop.py", 3, "total", True, ["base"]),
]
HEADINGS = {"definitions": "Definitions", "callers": "Callers", "diff": "Diff"}


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    trees = tmp_path_factory.mktemp("old"), tmp_path_factory.mktemp("new")
    for tree, files in zip(trees, (OLD, NEW), strict=True):
        for path, text in files.items():
            (tree / path).write_text(text)
    facts = Facts({"paths": NEW, "definitions": map(asdict, DEFINITIONS), "uses": map(asdict, USES)})
    return Releases(tmp_path_factory.mktemp("repo"), trees, (facts, facts))


@pytest.fixture(scope="module")
def judged(releases):
    (change,) = releases.changes(5)

    def judge(definitions="", callers="", diff=""):
        text = f"## Definitions\n\n{definitions}\n\n## Callers\n\n{callers}\n\n## Diff\n\n{diff}"
        message, score = Message(text, HEADINGS), Score()
        score.add(releases, change, message)
        return Outcome([message], score)

    return judge


@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        ({"definitions": "### tax.py (a note)\n1 def rate():\n2     return 2"}, (True, True)),
        ({"diff": "### tax.py\n1 ~def rate():"}, (True, False)),
        ({"diff": "### tax.py\n1 -def rate():"}, (False, False)),
        ({"definitions": "### tax.py\n1 def rate(…"}, (False, False)),
        ({"definitions": "### tax.py\n2 def rate():"}, (False, False)),
        ({"definitions": "### shop.py\n1 def rate():"}, (False, False)),
    ],
)
def test_a_definition_is_shown_only_by_its_own_text_at_its_own_place(judged, sections, expected):
    assert [(each.is_shown, each.is_whole) for each in judged(**sections).score.called] == [expected]


@pytest.mark.parametrize(
    ("function", "row", "verdict", "is_listed"),
    [
        ("total", "shop.py:2: total(1)", "real", True),
        ("total", "shop.py:3", "real", True),
        ("total", "other.py:3", "false", False),
        ("total", "shop.py:1", "false", False),
        ("total", "shop.py:1 (no call)", "real", False),
        ("total", "other.py:1", "false", False),
        ("total", "other.py:1, 2, …", "unresolved", False),
        ("gone", "shop.py:2", "removed", False),
    ],
)
def test_a_caller_is_real_only_if_a_listed_line_reaches_the_function(judged, function, row, verdict, is_listed):
    score = judged(callers=f"{function} in cart.py (changed):\n- {row}").score
    assert ([each for _, each in score.listed], [each.is_listed for each in score.calling]) == ([verdict], [is_listed])


def test_neither_saying_nothing_nor_saying_more_meets_every_target(judged):
    project = Project("Python", "shop", "1", "2", (), is_held_out=True)
    empty, full = judged(), judged("### tax.py\n1 def rate():", "total in cart.py (changed):\n- shop.py:2")

    def verdicts(now, earlier):
        return [each.verdict for each in figures(project, now, earlier) if each.verdict]

    assert verdicts(empty, full) == ["MISSED", "MISSED", "met"]
    assert verdicts(full, empty) == ["met", "met", "MISSED"]


def test_the_message_that_the_product_writes_can_be_read_back(releases):
    written = outcome(IMPORT_ROOT, releases, releases.changes(1))
    assert written.messages[0].shows("cart.py", 3, "return net * rate()")
    assert [(each.by.path, each.is_listed) for each in written.score.calling] == [("shop.py", True)]
