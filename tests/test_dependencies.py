"""What the product imports, it declares. A package that merely comes with another can go in any release of that."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from portal.embedded.layout import IMPORT_ROOT

OWN = ("agent", "portal", "reviews")


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_package_that_is_imported_is_a_declared_dependency():
    listed = tomllib.loads((IMPORT_ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    declared = {canonicalize_name(Requirement(each).name) for each in listed}
    provided = {name for name, by in packages_distributions().items() if declared & set(map(canonicalize_name, by))}

    undeclared = {
        name: str(path.relative_to(IMPORT_ROOT))
        for package in OWN
        for path in (IMPORT_ROOT / package).rglob("*.py")
        for name in imported_by(path)
        if name not in provided and name not in sys.stdlib_module_names and name not in OWN
    }

    assert undeclared == {}
