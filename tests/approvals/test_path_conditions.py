import pytest

from reviews.approvals.conditions import ConditionError, holds, validate
from reviews.approvals.path_conditions import path_test

PATHS = ["db/a.py", "db/x/b.md", "app/db/c.py", "dbx/d.py", "a.md", "x.md/e.py", 'my "é"/f.py', "app/uv.lock"]


def matching(text, widely):
    condition = f"paths.all(p, {path_test(text, widely=widely)})"
    validate(condition)
    return " ".join(path.rpartition("/")[2] for path in PATHS if holds(condition, {"paths": [path]}))


@pytest.mark.parametrize(
    ("spellings", "narrowly", "widely"),
    [
        (["db/", "db", "db/**", ' "db/" ,\r\n\r\n# ours'], "a.py b.md", "a.py b.md c.py"),
        (["/db/", "./db", "/db/**", "db/**/*"], "a.py b.md", "a.py b.md"),
        (["**/db/", "**/db/**"], "a.py b.md c.py", "a.py b.md c.py"),
        (["db/*"], "a.py", "a.py b.md"),
        (["*.md", "**/*.md"], "b.md a.md", "b.md a.md e.py"),
        (["/a.md, uv.lock", "./a.md\nuv.lock;"], "a.md uv.lock", "a.md uv.lock"),
        (['my\\ "é"/'], "f.py", "f.py"),
    ],
)
def test_an_exemption_reads_a_pattern_narrowly_and_a_demand_widely(spellings, narrowly, widely):
    for text in spellings:
        assert (matching(text, False), matching(text, True)) == (narrowly, widely), text


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (" ,\n", "at least one"),
        ("docs/ *.md", "a space"),
        ("!docs/", "cannot begin"),
        ("*.{md,rst}", "braces"),
        ("docs\\api", "backslash"),
        ("docs/.*", "regular expression"),
        ("../docs", "root"),
    ],
)
def test_a_pattern_that_would_not_mean_what_it_says_is_refused(text, said):
    with pytest.raises(ConditionError, match=said):
        path_test(text, widely=True)
