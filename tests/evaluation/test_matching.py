import pytest

from agent.contract import Citation, Finding, ModelFailed, ModelSettings
from agent.judge import same_points
from reviews.evaluation.matching import Label, Ruled, match
from tests.support.model_server import Call, ModelServer, Reply, calls

SIGNED = Label(Finding("The total in `add_item` can overflow for large orders.", path="a.py", line=10), is_signed=True)
REWORDED = "A large cart makes this sum overflow."
THERE = [Citation("a.py", 11, is_found=True)]
IN_SUMMARY = {"path": None, "line": None}


@pytest.mark.parametrize(
    ("body", "place", "why"),
    [
        (REWORDED, {"line": 13}, "Within 3 lines, and 45% alike. Both have overflow and large."),
        (REWORDED, {"line": 90, "start_line": 12}, "Within 3 lines"),
        (REWORDED, {"line": 50}, "Within 40 lines"),
        (REWORDED, {"side": "old"}, "Within 40 lines"),
        (REWORDED, {"line": 51}, None),
        (REWORDED, {"path": "b.py"}, None),
        (REWORDED, {"path": "b.py", "also": THERE}, "Within 3 lines"),
        (REWORDED, {"path": "b.py", "evidence": THERE}, "One quotes"),
        (REWORDED, {"path": "b.py", "evidence": [Citation("a.py", 11)]}, None),
        ("Calling add_item() overflows.", {"path": "b.py"}, "In different files"),
        ("Calling add_item() overflows.", {"line": 900}, "Far apart"),
        ("Rename `add_item`, and document it.", {}, None),
        ("Add a docstring.\n\n```suggestion\ntotal = overflow(large, orders)\n```", {}, None),
        ("Add a docstring.\r\n\r\nAlso at `large/orders.py:3`, `total.py:9`.", {}, None),
        (f"In `a.py`, line 90:\n\n{REWORDED}", IN_SUMMARY, "One is on no line"),
        (f"In `b.py`, line 90:\n\n{REWORDED}", IN_SUMMARY, None),
    ],
)
def test_the_further_apart_two_findings_are_the_more_they_must_share(body, place, why):
    matched = match([SIGNED], [Finding(body, **{"path": "a.py", "line": 10} | place)] * 2)
    assert [pair.why[: len(why or "")] for pair in matched.pairs] == ([why] if why else [])
    assert len(matched.new) == (1 if why else 2)


def test_a_finding_counts_once_for_each_of_its_places():
    labels = [Label(Finding(REWORDED, path=path, line=10), is_signed=True) for path in ("a.py", "a.py", "b.py")]
    finding = Finding(REWORDED, path="b.py", line=10, also=THERE)
    for ruled in (None, Ruled([(0, 0, "So."), (0, 0, "Twice."), (2, 0, "So."), (1, 0, "One too many.")])):
        assert [label.finding.path for label in match(labels, [finding], ruled).again] == ["a.py", "b.py"]


def test_the_word_rule_pairs_only_what_a_judge_was_not_shown():
    findings = [Finding(REWORDED, path="a.py", line=10)]
    assert match([SIGNED], findings, Ruled()).missed == [SIGNED]
    assert match([SIGNED], findings, Ruled(unseen_labels=[0])).again == [SIGNED]


def test_a_ruling_is_used_whole_or_not_at_all():
    def ruling(pairs):
        return calls(Call("submit_pairs", {"pairs": pairs}))

    good = {"first": 3, "second": 0, "reason": "Both overflow."}
    with ModelServer() as server:

        def ask(reply, count=1):
            server.script = lambda talk: reply
            judge = ModelSettings("openai:judge", server.url, context_tokens=16_384)
            return same_points(judge, {3: SIGNED.finding}, dict(enumerate([Finding("word " * 200)] * count)), [])

        assert ask(ruling([])) == []
        assert ask(ruling([good])) == [(3, 0, "Both overflow.")]
        assert ask(ruling('[{"first": " 3", "second": 0.0}]')) == [(3, 0, "(no reason)")]
        for reply, cause in [
            (Reply("None of them match."), "gave no ruling"),
            (ruling(None), "not a list of pairs"),
            (ruling([[3, 0]]), "not a list of pairs"),
            (ruling([good, good | {"first": 0}]), "was not given"),
            (ruling([good | {"second": False}]), "was not given"),
        ]:
            with pytest.raises(ModelFailed, match=cause):
                ask(reply)
        with pytest.raises(ModelFailed, match="too small for these 101 findings"):
            ask(ruling([]), count=100)
