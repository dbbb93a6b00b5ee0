import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.context import RunContext
from agent.contract import PathInstruction, Run
from agent.files.guidelines import choose, for_paths
from agent.files.ignore import MAX_PATTERNS, is_excluded, pattern_fault, validate_patterns
from agent.search.candidates import matching_paths
from reviews.repositories.models import Patterns, split_patterns
from tests.agent.harness import Files, brief_of
from tests.support.caps import capped
from tests.support.git_repo import GitRepo

STARS, DASHES = "*-*-*-*-*-*.log", "-" * 250
PIECES = ["a", "b", "é", "-", ".", "/", "/", "*", "*", "/**/", "?", "[ab]", "[!a]", "[]a-]", "[[:alpha:]]", r"\*"]
PATTERNS = st.builds(
    lambda start, pieces, end: start + "".join(pieces).replace("**", "*").replace("/*/", "/**/") + end,
    st.sampled_from(["", "", "!", "/", "**/", "!**/"]),
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=4),
    st.sampled_from(["", "", "/", "/**", "/*"]),
).filter(lambda pattern: not pattern_fault(pattern) and "**" not in pattern.replace("/**", "").removeprefix("!")[2:])
NAMES = ["a", "b", "ab", "a.b", "é", "-", "*", "]"]
PATHS = [
    *NAMES,
    *(f"{a}/{b}" for a in NAMES for b in NAMES),
    *(f"{a}/{b}/{c}" for a in "ab" for b in NAMES for c in "ab"),
]


def ignored_by_git(repo, patterns, paths):
    (repo.path / ".gitignore").write_text("\n".join(patterns) + "\n")
    asked = "".join(f"{path}\0" for path in paths).encode()
    command = ["git", "-C", repo.url, "-c", "core.excludesFile=", "check-ignore", "--no-index", "-z", "--stdin"]
    done = subprocess.run(command, input=asked, capture_output=True)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout.decode().split("\0")[:-1]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return GitRepo(tmp_path_factory.mktemp("patterns"))


@given(patterns=st.lists(PATTERNS, min_size=1, max_size=4))
def test_a_list_skips_what_git_ignores(checkout, patterns):
    skipped = [path for path in PATHS if is_excluded(path, "\n".join(patterns))]
    assert skipped == ignored_by_git(checkout, patterns, PATHS)


def test_nothing_is_brought_back_from_a_skipped_folder():
    assert is_excluded("private/open.txt", "private/\n!private/open.txt")
    assert not is_excluded("private/open.txt", "private/*\n!private/open.txt")


@pytest.mark.parametrize("pattern", [STARS, "*-" * 240 + "*.log", "**/*-/" * 80 + "*.log"], ids=range(3))
def test_every_matcher_is_quick_on_a_near_miss(pattern):
    miss, hit = (("-/" * 2000 if "/" in pattern else "") + DASHES + ending for ending in ("", ".log"))
    rule = {".cursor/rules/logs.mdc": f"---\nglobs: {pattern}\n---\nMind the logs."}
    context = RunContext(Run(lambda: brief_of({}), Files({miss: "", hit: ""}, {}), None, lambda: None))
    with capped(seconds=5, megabytes=100):
        validate_patterns(pattern)
        for path, matches in ((miss, False), (hit, True)):
            assert is_excluded(path, pattern) == matches
            assert bool(for_paths([PathInstruction("a", pattern, "Text.")], [path])) == matches
            assert bool(choose(rule, [path], 1000)) == matches
        assert matching_paths(context, pattern) == [hit]


def test_a_connections_patterns_are_quick_on_a_near_miss():
    with capped(seconds=5, megabytes=100):
        patterns = Patterns("acme", split_patterns(f"{STARS} {'*-' * 97}*.log {'[' * 200}"), [], 1)
        assert [patterns.includes(f"acme/{DASHES}{ending}") for ending in ("", ".log")] == [False, True]


def test_unclosed_classes_are_refused_quickly():
    with capped(seconds=2, megabytes=100):
        assert {pattern_fault("[:" * 250) for _ in range(MAX_PATTERNS)} == {"opens a [ that it does not close"}


def test_the_largest_list_is_quick_on_the_longest_path():
    patterns = "\n".join(f"{'*?[!x]' * 10}{number}" for number in range(MAX_PATTERNS))
    with capped(seconds=10, megabytes=100):
        assert [is_excluded(f"{DASHES}/" * 16 + DASHES + ending, patterns) for ending in ("", "7")] == [False, True]


@pytest.mark.parametrize(
    "globs", ["{a}" * 300_000 + "{", "{" + "a," * 500_000 + "}", "a\n" + " -\n" * 300_000], ids=range(3)
)
def test_a_huge_list_of_globs_in_a_rule_is_quick(globs):
    rule = {".cursor/rules/a.mdc": f"---\ndescription: x\nglobs: *.py, {globs}\n---\nText."}
    with capped(seconds=5, megabytes=200):
        assert [each.text for each in choose(rule, ["a.py"], 1000)] == ["Text."]
