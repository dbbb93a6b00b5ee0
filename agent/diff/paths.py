"""Paths as models and linters write them, matched with the paths of a diff."""

import posixpath
import re
from collections.abc import Collection

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
_TEST_PATH = re.compile(
    r"(?:^|/)(?:tests?|specs?|__tests__|testdata|fixtures)/|(?:^|/)(?:test_|conftest\.|tests\.)|[._](?:test|spec)\."
    r"|\.\w*Tests?/|Tests?\.(?:cs|java|php)$"
)
TEST_MARKS = ("test", "spec", "fixtures")  # Each such path holds one of these, in some letter case.


def resolve(path: str, changed: Collection[str]) -> str | None:
    """The changed path that `path` means. An absolute one, from some checkout, goes by its longest matching end."""
    if path in changed:
        return path
    path = posixpath.normpath(path.strip().replace("\\", "/"))
    parts = path.split("/")
    starts = range(1, len(parts)) if _ABSOLUTE.match(path) else range(1)
    return next((end for start in starts if (end := "/".join(parts[start:])) in changed), None)


def is_inside(path: str) -> bool:
    """Whether it can name a file of the repository."""
    return bool(path) and path[0] != "/" and not {"..", ".git"} & set(path.lower().replace("\\", "/").split("/"))


def is_test(path: str) -> bool:
    return bool(_TEST_PATH.search(path))
