import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reviews.approvals.clauses import can_hold, outcome
from reviews.approvals.conditions import holds
from reviews.approvals.models import Rule
from reviews.gate.rule_trials import why_idle

DOCS = 'paths.all(p, p.startsWith("docs/"))'


@pytest.mark.parametrize(
    ("action", "condition", "said"),
    [
        ("senior", "false", "never true"),
        ("ask", 'severity == "major" && severity == "critical"', "never true"),
        ("approve", f'(tool == "submit_verdict") && {DOCS}', "No rule decides a sign-off"),
        ("approve", f'args.verdict == "approve" && {DOCS}', "No rule decides a sign-off"),
        ("reject", 'tool in ["submit_verdict", "reply_to_thread"]', "No rule decides a sign-off"),
        ("approve", 'source == "model" && severity == "nit"', "what a model wrote"),
        ("approve", 'author == "renovate[bot]" && ci == "passed"', "Let it merge"),
        ("approve", 'paths.all(path, path.endsWith(".md"))', "Let it merge"),
        ("two_people", "lines > 500", "can read lines"),
        ("let_merge", f'{DOCS} && severity == "nit"', "has no severity"),
        ("let_merge", 'paths.all(path, path != "") && path != "a"', "has no path"),
        ("let_merge", 'author == "renovate[bot]"', "contributors.all"),
        ("let_merge", f'{DOCS} && ci in ["none", "pending"]', "only when CI has passed"),
        ("let_merge", 'paths == [".countersign.toml"] || "docs/CODEOWNERS" in paths', "always need a person"),
        ("let_merge", r'lines < 9 && paths.all(p, p.matches("(^|/)AGENTS\\.md$"))', "always need a person"),
    ],
)
def test_a_rule_that_cannot_act_is_told_why(action, condition, said):
    assert said in why_idle(Rule(action=action, condition=condition))


@pytest.mark.parametrize(
    ("action", "condition"),
    [
        ("approve", "true"),
        ("approve", f'tool == "post_review_comment" && {DOCS}'),
        ("approve", 'source == "model" || source == "ruff"'),
        ("approve", 'tool.startsWith("get_") && tool != "get_secret"'),
        ("approve", 'agent == "judge" && args.verdict == "fine"'),
        ("reject", 'source == "model" && severity == "nit"'),
        ("ask", 'args.note == "a && false" // && false'),
        ("let_merge", 'paths.all(path, path.endsWith(".md"))'),
        ("let_merge", 'paths.all(p, p == "CODEOWNERS" || p == "README.md")'),
        ("let_merge", '!("CODEOWNERS" in paths) && lines < 5 && ci != "failed"'),
        ("let_merge", 'paths.filter(p, p != "CODEOWNERS").size() == 2'),
    ],
)
def test_a_rule_that_can_act_is_left_alone(action, condition):
    assert why_idle(Rule(action=action, condition=condition)) == ""


def test_an_exemption_cannot_act_behind_a_rule_that_fails_on_every_sign_off():
    exemption = Rule(pk=1, action="let_merge", condition=DOCS)
    refunds = Rule(pk=2, name="Refunds", action="senior", condition="args.amount > 200")
    assert "“Refunds”" in why_idle(exemption, [refunds])
    refunds.condition = f'tool == "refund" && {refunds.condition}'
    assert why_idle(exemption, [refunds]) == ""


CONDITIONS = st.recursive(
    st.sampled_from(['tool == "a"', 'tool != "b"', 'tool in ["a", "b"]', 'ci == "||)"', 'tool.contains("c")', "false"]),
    lambda inner: st.builds(
        str.format, st.sampled_from(["{} && {}", "{} || {}", "!({})", "({})", "({} ? {} : {})"]), inner, inner, inner
    ),
    max_leaves=12,
)


@given(CONDITIONS)
def test_what_is_said_without_some_variables_holds_whatever_they_are(condition):
    results = {
        (tool, ci): holds(condition, {"tool": tool, "ci": ci}) for tool, ci in itertools.product("abcd", ["||)", ""])
    }
    for (tool, _), result in results.items():
        assert outcome(condition, {"tool": tool}) in (result, None)
    assert can_hold(condition, "tool") or not any(results.values())
