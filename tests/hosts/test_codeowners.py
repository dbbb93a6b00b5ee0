import random
import re
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reviews.hosts import codeowners
from reviews.hosts.codeowners import Syntax, parse
from tests.support.caps import capped

GITHUB = r"""
*            @all
*.js         @Js @acme/web  # Not @this
/build/logs/ @logs
docs/*       docs@example.invalid
apps/        @apps
/apps/open
**/cache     @cache
/a/**/z.py   @deep
my\ file     @spaced
/p/[id]/     @literal
"""
GITLAB = """
* @all
!*.lock
[Docs][2] @writers
docs/
README.md @readme # and @commented
^[Data base] @dba
/db/*.[sS]ql
!/db/old.sql
/db/old.sql @never
[DOCS]
api/index.md @api
"""
GITEA = r"""
.*\\.go @go # Not @this
!docs/.* code
docs/(a|b)/[^/]*\\.md @docs
with\#mark @mark
(a*)*b @slow
"""


@pytest.mark.parametrize(
    ("syntax", "text", "owners"),
    [
        (
            "github",
            GITHUB,
            {
                "x.py": "@all",
                "a/x.js": "@acme/web @js",
                "build/logs/a/b": "@logs",
                "x/build/logs/a": "@all",
                "docs/a.md": "docs@example.invalid",
                "docs/a/b.md": "@all",
                "x/apps/a": "@apps",
                "apps/open/a": "",
                "x/cache/a": "@cache",
                "a/z.py": "@deep",
                "a/b/c/z.py": "@deep",
                "my file": "@spaced",
                "p/[id]/a": "@literal",
                "p/i/a": "@all",
            },
        ),
        (
            "gitlab",
            GITLAB,
            {
                "a/uv.lock": "",
                "x/docs/a/b": "@all @writers",
                "docs/README.md": "@all @commented @readme",
                "docs/api/index.md": "@all @api",
                "db/a.Sql": "@all @dba",
                "db/a/b.sql": "@all",
                "db/old.sql": "@all",
            },
        ),
        (
            "gitea",
            GITEA,
            {
                "a/x.go": "@code @go",
                "docs/xgo": "",
                "docs/a/x.md": "@docs",
                "docs/a/b/x.md": "",
                "with#mark": "@code @mark",
                "a" * 200: "@code",
            },
        ),
    ],
)
def test_each_hosts_syntax_gives_its_owners_however_the_file_was_saved(syntax, text, owners):
    for saved in (text, "\ufeff" + text.lstrip().replace("\n", " \r\n\r\n\t")):
        file = parse(saved, syntax)
        assert ({path: " ".join(file.of([path])) for path in owners}, file.faults) == (owners, [])


@pytest.mark.parametrize(
    ("syntax", "line", "cause"),
    [
        ("github", "!a @x", "cannot begin with !"),
        ("github", "a someone", "“someone” is not an owner"),
        ("github", r"src\a @x", "backslash"),
        ("gitlab", "./a @x", "would match nothing"),
        ("gitlab", "[Docs @x", "no closing ]"),
        ("gitea", "(a @x", "not a valid regular expression"),
        ("gitea", "a", "names no owner"),
    ],
)
def test_a_faulty_line_is_reported_and_the_rest_holds(syntax, line, cause):
    file = parse(f"a @first\n\n{line}\n", syntax)
    (fault,) = file.faults
    assert fault.startswith("Line 3: ") and cause in fault
    assert file.of(["a"]) == ["@first"]


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("((a{100}){100}){10}", "more than 1,000 times"),
        ("a{100}{100}", "more than 1,000 times"),
        ("(" * 200 + "a" + "){9}" * 200, "more than 1,000 times"),
        ("(.{30}){30}.{900}", "too complex"),
        (r"\\pL{200}", "too complex"),
        ("(?x)(a{100}){100}", "not a valid"),
    ],
    ids=range(6),
)
def test_counted_repeats_that_multiply_are_a_quick_fault(pattern, cause):
    with capped(seconds=5, megabytes=100):
        file = parse("a @first\n" + f"{pattern} @x\n" * 50, "gitea")
    assert len(file.faults) == 50 and file.faults[0].startswith("Line 2: ") and cause in file.faults[0]
    assert file.of(["a"]) == ["@first"]


@pytest.mark.parametrize("folder", ["billing/", "/billing/"])
def test_a_folder_in_another_hosts_syntax_owns_its_files_on_gitea(folder):
    file = parse(f"{folder} @owner", "gitea")
    assert [file.of([path]) for path in ("billing/eu/tax.py", "billing.py")] == [["@owner"], []]


def test_an_expression_means_what_it_does_to_gitea():
    file = parse("v\\\\d{1,3}/\\\\w{1,200} @ascii\n{a}[[&]\\\\Q.*\\\\E @plain\n(?i)doc @any", "gitea")
    owners = {"v12/a_b": ["@ascii"], "v12/é": [], "{a}[.*": ["@plain"], "{a}&ab": [], "DOC": ["@any"]}
    assert ({path: file.of([path]) for path in owners}, file.faults) == (owners, [])


@pytest.mark.parametrize(
    ("syntax", "pattern"), [("gitea", ".{900}"), ("github", "?" * 600), ("gitlab", "?" * 600)], ids=range(3)
)
def test_a_file_of_large_patterns_is_read_up_to_a_line_that_is_named(syntax, pattern, monkeypatch):
    monkeypatch.setattr(codeowners, "MAX_TOTAL_SIZE", 100_000)
    with capped(seconds=10, megabytes=100):
        file = parse("a @first\n" + f"{pattern} @x\n" * 2000, syntax)
        assert file.of(["a"]) == ["@first"]
    (fault,) = file.faults
    assert re.match(r"Line \d+: The patterns up to here", fault)


@pytest.mark.parametrize("syntax", ["github", "gitlab", "gitea"])
def test_a_near_miss_is_quick(syntax):
    pattern = ".*-" * 40 + ".*log" if syntax == "gitea" else "*-" * 40 + "*.log"
    with capped(seconds=5, megabytes=100):
        file = parse(f"{pattern} @logs" + "\r" * 500_000, syntax)
        assert [file.of(["-" * 250 + ending]) for ending in ("", ".log")] == [[], ["@logs"]]


def test_rules_that_are_slow_together_route_to_nobody_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(codeowners, "MAX_MATCHING_SECONDS", 0.3)
    chance = random.Random(1)
    paths = ["".join(chance.choices("ab", k=250)) for _ in range(codeowners.MAX_PATHS)]
    with capped(seconds=10, megabytes=100):
        assert parse(".* @all\n" + "[ab]*a[ab]{20}c @x\n" * 1000, "gitea").of(paths) == []


MARKS = [*"ab/*?[]^!(){}|\\.-#@ \t\r\n\0é", "**/", "{2}", "{9,99}", "{999}", r"\\pL", "(?i)", " @x\n", " a@b.c", "[S]"]


@given(text=st.lists(st.sampled_from(MARKS), max_size=40).map("".join), syntax=st.sampled_from(get_args(Syntax)))
def test_any_file_gives_owners_and_faults_that_name_its_lines(text, syntax):
    with capped(seconds=5, megabytes=100):
        file = parse(f"[First]\nkept @first\n[Rest]\n{text}", syntax)
        assert set(file.of(["a", "a/b", "é" * 250])) <= set(file.names)
    assert "@first" in file.names
    assert all(int(re.match(r"Line (\d+): ", fault)[1]) <= 4 + len(text.splitlines()) for fault in file.faults)


@pytest.mark.parametrize(
    ("syntax", "text", "claims"),
    [
        ("github", "* @all\n*.py @a @b\nc.md", [("@a @b", "a.py b.py", 1)]),
        ("gitea", ".*py @a\nb.* @b", [("@a", "a.py", 1), ("@a @b", "b.py", 1)]),
        (
            "gitlab",
            "a.py @a\n[Code][2] @b @c\n*.py\n!b.py\n^[Docs] @d\n*.md\n[Odd][0]\nb.py @e\n^[odd]",
            [("@a", "a.py", 1), ("@b @c", "a.py", 2), ("@e", "b.py", 1)],
        ),
    ],
)
def test_a_file_needs_one_of_its_owners_and_on_gitlab_those_of_each_required_section(syntax, text, claims):
    found = parse(text, syntax).claims(["a.py", "b.py", "c.md"])
    assert [(" ".join(each.owners), " ".join(each.paths), each.needed) for each in found] == claims


def test_every_path_is_claimed_although_only_the_first_are_routed():
    paths = [*map(str, range(codeowners.MAX_PATHS)), "key.pem"]
    assert [each.paths for each in parse("*.pem @keys", "github").claims(paths)] == [["key.pem"]]
