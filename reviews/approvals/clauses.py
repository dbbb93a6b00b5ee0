"""What can be said of a condition when only some of its variables are known."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from reviews.approvals.conditions import ConditionError, holds, texts_in, variables_in, without_strings

Answer = bool | None  # None: it depends on what is not known.
MAX_DEPTH = 50


def outcome(condition: str, known: Mapping[str, Any], otherwise: Callable[[str], Answer] = lambda _: None) -> Answer:
    """Works through its `&&`, `||` and `!`. A clause that reads anything unknown is put to `otherwise`."""
    whole, strings = without_strings(condition)

    def answer(code: str, depth: int) -> Answer:
        code = code.strip()
        outer = _outside_brackets(code)
        if depth < MAX_DEPTH and "?" not in outer:
            for operator, deciding in (("||", True), ("&&", False)):
                if operator in outer:
                    answers = {answer(part, depth + 1) for part in _split(code, outer, operator)}
                    return deciding if deciding in answers else None if None in answers else not deciding
            if re.fullmatch(r"\( *\)", outer):
                return answer(code[1:-1], depth + 1)
            if re.fullmatch(r"!\s*[\w.]*\( *\)", outer):
                inner = answer(code[1:], depth + 1)
                return None if inner is None else not inner
        clause = re.sub(r"\$(\d+)", lambda found: strings[int(found[1])], code)
        try:
            return holds(clause, known) if variables_in(clause) <= known.keys() else otherwise(clause)
        except ConditionError:
            return None

    return answer(whole, 0) if variables_in(condition) else _constant(condition)


def can_hold(condition: str, name: str, unless: Collection[str] = ()) -> bool:
    """False only if it is certainly false for every value of this text variable, apart from those in `unless`."""
    code, _ = without_strings(condition)
    variable = rf"(?<![\w.]){name}\b"
    compared = rf"{variable}\s*(?:[=!]=\s*\$\d+|in\s*\[[$\d\s,]*\])(?=\s*(?:$|[&|)]))"
    if name not in variables_in(condition) or re.search(variable, re.sub(compared, "", code)):
        return outcome(condition, {}) is not False
    # It is only compared with strings, so one value that is none of them stands for all the rest.
    named = texts_in(condition)
    values = {*named, "-".join([*named, "other"])} - set(unless)
    return any(outcome(condition, {name: value}) is not False for value in values)


def tells_apart(condition: str, name: str, one: str, other: str) -> bool:
    """False only if it certainly gives the same answer for both values of this variable, whatever the rest hold."""
    reading: list[str] = []
    outcome(condition, {}, reading.append)
    answers = [
        {outcome(clause, {name: value}) for value in (one, other)} for clause in reading if name in variables_in(clause)
    ]
    return any(each not in ({True}, {False}) for each in answers)


def _constant(condition: str) -> Answer:
    try:
        return holds(condition, {})
    except ConditionError:
        return None


def _outside_brackets(code: str) -> str:
    """The code with spaces for whatever stands between brackets."""
    depth, kept = 0, []
    for character in code:
        depth -= character in ")]}"
        kept.append(" " if depth else character)
        depth += character in "([{"
    return "".join(kept)


def _split(code: str, outer: str, operator: str) -> list[str]:
    parts, start = [], 0
    for part in outer.split(operator):
        parts.append(code[start : start + len(part)])
        start += len(part) + len(operator)
    return parts
