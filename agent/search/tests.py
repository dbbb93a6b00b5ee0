"""Shows the tests that use the changed functions, and says for which none was found."""

import posixpath
import re
from collections.abc import Iterable
from functools import partial
from itertools import chain, zip_longest

from agent.diff.paths import is_test
from agent.diff.render import printable
from agent.languages import language_of
from agent.search.excerpts import Excerpts, Shown
from agent.search.uses import Usage
from agent.symbols.changes import Changed
from agent.symbols.grammars import calling_endings
from agent.symbols.modules import nearness
from reviews.text import shorten

MAX_TESTS = 2  # For each function.
WHOLE_LINES = 25
LINES_AROUND = 2
LIST_CHARS = 200
_TEST_MARK = re.compile(r"^tests?_|[._-](?:test|spec)s?$|Tests?$")


def describe_tests(usage: Usage, shown: Shown, room: int) -> str:
    """The `room` is for their code. Two short lists come with it."""
    functions = [each for each in usage.uses if each.definition.kind == "function" and not is_test(each.path)]
    places = {each: _places(usage, each) for each in functions}
    excerpts = Excerpts(usage.lookup.lines, shown)
    # A test that the diff shows is enough. Each other function gets one before any gets a second.
    unseen = [found[:MAX_TESTS] for found in places.values() if not any(n in shown.get(p, ()) for p, n in found)]
    for path, line in filter(None, chain.from_iterable(zip_longest(*unseen))):
        first, last = _test_around(usage, path, line)
        if last - first >= WHOLE_LINES or not excerpts.add(path, range(first, last + 1), room):
            near = range(max(line - LINES_AROUND, first), min(line + LINES_AROUND, last) + 1)
            excerpts.add(path, [first, *near], room)
    rows = []
    if untested := [each for each in functions if not places[each] and each.change != "removed or renamed"]:
        searched = "No test among the changed files" if usage.lookup.is_partial else "No test was found that"
        rows.append(f"{searched} calls directly: {_names(untested, LIST_CHARS)}")
    elsewhere = [
        each
        for each, found in places.items()
        if found and not any(n in shown.get(p, ()) or n in excerpts.chosen.get(p, ()) for p, n in found)
    ]
    paths = [places[each][0][0] for each in elsewhere] + _named_after(usage, {each.path for each in untested})
    if others := [path for path in dict.fromkeys(paths) if path not in excerpts.chosen and path not in shown]:
        rows.append(f"See also: {shorten(', '.join(map(printable, others)), LIST_CHARS)}")
    return "\n".join(filter(None, [*rows, excerpts.text()]))


def _places(usage: Usage, function: Changed) -> list[tuple[str, int]]:
    """Where tests use it: first in the files that are named after its own."""
    stem = _stem(function.path)
    paths = sorted(filter(is_test, usage.uses[function].found), key=lambda path: stem not in _stem(path))
    found = usage.uses[function].found
    return [
        (path, each.line)
        for path in paths
        for each in found[path]
        if each.line not in usage.lookup.names(path).import_lines
    ]


def _named_after(usage: Usage, paths: set[str]) -> list[str]:
    """For each file, the nearest test file that bears its name. That may reach a function through another."""
    tests = usage.lookup.tests if paths else []
    stems = {test: _TEST_MARK.sub("", _stem(test)) for test in tests}
    found = []
    for path in sorted(paths):
        stem, endings = _stem(path), tuple(calling_endings(language_of(path) or ""))
        alike = (test for test in tests if stems[test] == stem != _stem(test) and test.endswith(endings))
        found += sorted(filter(usage.lookup.may_show, alike), key=partial(nearness, other=path))[:1]
    return found


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _test_around(usage: Usage, path: str, line: int) -> tuple[int, int]:
    """The first and last line of the innermost function of several lines."""
    around = (each for each in usage.lookup.names(path).functions if each[0] <= line <= each[1] and each[1] > each[0])
    return max(around, default=(max(line - LINES_AROUND, 1), line + LINES_AROUND))


def _names(functions: Iterable[Changed], room: int) -> str:
    return shorten(", ".join(dict.fromkeys(each.definition.qualified_name for each in functions)), room)
