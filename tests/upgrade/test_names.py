"""A program that was written against a release's client still runs."""

import types

import pytest

from tests.upgrade import names
from tests.upgrade.releases import RELEASES, python_files


@pytest.mark.parametrize("release", RELEASES)
def test_every_released_name_imports_from_its_old_path_and_takes_the_same_arguments(release):
    files = python_files(release)
    assert {names.module_name(path) for path in files} >= set(names.PACKAGES)
    if misses := list(names.misses(files)):
        pytest.fail(f"{len(misses)} breaks of the release {release}:\n" + "\n".join(misses), pytrace=False)


def compare(before, after):
    module = types.ModuleType("builtins")
    exec(f"from dataclasses import dataclass, field\n{after}", vars(module))
    return list(names.misses_in(module, names.definitions(before), "m"))


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ("LIMIT = 1", "MOST = 1", "m.LIMIT: this constant is gone"),
        ("def f(a): ...", "f = 1", "can no longer be called"),
        ("def f(a): ...", "def f(b): ...", "parameter 1 was `a` and is `b`"),
        ("def f(a, b): ...", "def f(b, a): ...", "parameter 1 was `a` and is `b`"),
        ("def f(a): ...", "def f(*, a): ...", "parameter 1 was `a` and is gone"),
        ("def f(a): ...", "def f(a, /): ...", "parameter 1 was `a`"),
        ("def f(a=1): ...", "def f(a): ...", "`a` is no longer optional"),
        ("def f(*, a=1): ...", "def f(*, a): ...", "`a` is no longer optional"),
        ("def f(*, a): ...", "def f(): ...", "`a` is gone"),
        ("def f(**more): ...", "def f(): ...", "`**more` is gone"),
        ("def f(a): ...", "def f(a, *, b): ...", "`b` is new and required"),
        ("class C:\n def f(self): ...", "class C: ...", "m.C.f: this function is gone"),
        ("class C:\n @property\n def p(self): ...", "class C:\n def p(self): ...", "has become a method"),
        ("class C:\n def __init__(self): ...", "class C:\n def __init__(self, a): ...", "`a` is new and required"),
        ("@dataclass\nclass C:\n a: int = 0", "@dataclass\nclass C:\n b: int = 0\n a: int = 0", "parameter 1 was `a`"),
    ],
)
def test_a_break_is_reported(before, after, reason):
    assert reason in compare(before, after)[0]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("def f(a): ...", "def f(a=1, b=2, *, c=3): ..."),
        ("def f(a, /): ...", "def f(b): ..."),
        ("def f(*, a, b): ...", "def f(b, a): ..."),
        ("def _f(): ...", ""),
        ("class C:\n def f(self): ...", "class B:\n def f(self): ...\nclass C(B): ..."),
        ("@dataclass\nclass C:\n a: int", "@dataclass\nclass C:\n a: int\n b: list = field(default_factory=list)"),
    ],
)
def test_an_addition_is_no_break(before, after):
    assert compare(before, after) == []
