import re

import pytest

from reviews.approvals.conditions import FUNCTIONS, ConditionError, holds, validate


@pytest.mark.parametrize(
    ("condition", "said"),
    [
        ("foo(tool)", "There is no function 'foo'"),
        ('tool == "a" && tool.lowerAscii() == "a"', "There is no function 'lowerAscii'"),
        ('tool.matches("(")', '"(" is not a regular expression: unclosed group.'),
        ('tool == "a" && paths.exists(p, p.matches(r"(?=a)"))', "look-around"),
        ('severity == "Major"', 'severity is never "Major". It is one of "critical", "major"'),
        ("'high' != severity", "severity is never 'high'"),
        ('ci in ["passed", "success"]', 'ci is never "success"'),
        ('severity >= "major"', "alphabetically"),
        ("args.amount <", "the condition ends too soon"),
        ('tool = "a"', "Write == to compare."),
        ('tool == "a" &&\ntrue and true', "cannot be parsed from “and true” on. Write &&"),
        ("tool == “a”", "Use straight quotes."),
        ('tool == "a', "A quote is not closed."),
        ("tool + 1 > 2", "mixes types"),
        ('paths.contains("a")', 'write "x" in paths'),
        ("tool", "true or false"),
        ('paths.exists(p, p.startsWith("/db/"))', 'Write "db/"'),
        ('"./setup.py" in paths', 'Write "setup.py"'),
        ('paths.all(file, file == "docs/**")', "no wildcard"),
        ('path.endsWith("*.md")', "no wildcard"),
        ('contributors.all(c, c in ["@Renovate[bot]"])', 'Write "renovate[bot]"'),
    ],
)
def test_a_condition_that_cannot_work_is_refused_in_plain_words(condition, said):
    with pytest.raises(ConditionError, match=re.escape(said)) as refusal:
        validate(condition)
    assert "<input>" not in str(refusal.value)


@pytest.mark.parametrize(
    "condition",
    [
        'severity in ["major", \'critical\', ""] && ci != "none"',
        'args.severity == "Major" && args.ci > 1',
        'args.body == "severity == \\"Major\\"" // ci == "green"',
        r'path.matches("^src/.*\\.py$") || path.matches(r"\.md$") || path.matches("""a"b""")',
        'path.matches("(" + "a)")',
        'paths[0] == "https://a" && int(author) > 1',
        'paths.exists(ci, ci == "ci.yml")',
        'ci == "unknown" && args.path == "/etc/*" && paths.exists(p, p.contains("/db/"))',
        'contributors.all(c, c.endsWith("@example.com"))',
        'timestamp(args.at).getDayOfWeek("UTC") == 1 && type(args.amount) == int',
        'has(args.amount) ? args.amount < 5 : severity == "ma" + "jor"',
    ],
)
def test_a_condition_that_can_work_is_accepted(condition):
    assert validate(condition) is None


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_that_is_offered_exists(name):
    takes_text = name in ("contains", "startsWith", "endsWith", "matches")
    assert holds(f'"1".{name}("1")' if takes_text else f'{name}("1") != null', {})
