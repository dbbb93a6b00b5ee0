"""Rule conditions, written in CEL."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

# What a condition can read, each with its value where it does not apply.
VARIABLES: dict[str, Any] = {
    "tool": "",
    "args": {},
    "source": "",
    "severity": "",
    "path": "",
    "paths": [],
    "author": "",
    "ci": "none",
    "repository": "",
    "agent": "",
}
TYPE_NAMES = {"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"}
LOOP_VARIABLE = re.compile(r"\.\s*(?:all|exists|exists_one|filter|map)\s*\(\s*(\w+)\s*,")


class ConditionError(Exception):
    pass


@lru_cache(maxsize=1024)
def _compiled(condition: str) -> Any:
    import cel  # Slow to import, and many portals have no rules.

    try:
        return cel.compile(condition)
    except ValueError as error:
        raise ConditionError(str(error)) from error


def validate(condition: str) -> None:
    known = {*VARIABLES, *TYPE_NAMES, *LOOP_VARIABLE.findall(condition)}
    if unknown := sorted(name for name in _compiled(condition).variables() if name not in known and name[0] != "@"):
        raise ConditionError(f"There is no variable {unknown[0]!r}. A rule can read: {', '.join(VARIABLES)}.")


def holds(condition: str, facts: Mapping[str, Any]) -> bool:
    program = _compiled(condition)
    values = {name: facts.get(name, VARIABLES[name]) for name in program.variables() if name in VARIABLES}
    try:
        result = program.execute(values)
    except KeyError as error:
        raise ConditionError(f"there is no key {error}") from error
    except (ArithmeticError, IndexError, RuntimeError, TypeError, ValueError) as error:
        # The library's own message can quote an argument, and what is stored here cannot be erased.
        raise ConditionError(f"it cannot be evaluated for these values ({type(error).__name__})") from error
    if not isinstance(result, bool):
        raise ConditionError("it gives neither true nor false")
    return result
