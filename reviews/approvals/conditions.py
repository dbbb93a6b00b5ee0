"""Rule conditions, written in CEL."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

from agent.contract import SEVERITIES
from reviews.text import shorten

MAX_CHARS = 2000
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
    "contributors": [],
    "lines": 0,
}
TYPE_NAMES = {"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"}
LOOP_VARIABLE = re.compile(r"\.\s*(?:all|exists|exists_one|filter|map)\s*\(\s*(\w+)\s*,")
# The functions that the evaluator has. `has` and the loops are macros, which are gone once a condition is compiled.
FUNCTIONS = ("contains", "startsWith", "endsWith", "matches", "size", "int", "uint", "double", "string", "bytes")
RARER_FUNCTIONS = re.compile(
    r"type|dyn|duration|timestamp|get(FullYear|Month|Date|DayOf(Year|Month|Week)|Hours|Minutes|Seconds|Milliseconds)"
)
# The variables that hold one of a few words.
WORDS = {"severity": (*SEVERITIES, ""), "ci": ("passed", "failed", "pending", "unknown", "none")}
STRING = re.compile(
    r"""//.*|(?:\b[rR](\"\"\"|\'\'\'|"|')(?s:.*?)\1|(\"\"\"|\'\'\'|"|')(?s:\\.|[^\\])*?\2)"""  # Or a comment.
)
SYNTAX_HINTS = {
    r"[“”‘’]": "Use straight quotes.",
    r"\b(?i:and|or|not)\b": "Write && for and, || for or, and ! for not.",
    r"(?<![=!<>])=(?!=)": "Write == to compare.",
    r"[\"']": "A quote is not closed.",
}


class ConditionError(Exception):
    pass


@lru_cache(maxsize=1024)
def _compiled(condition: str) -> Any:
    import cel  # Slow to import, and many portals have no rules.

    try:
        return cel.compile(condition)
    except ValueError as error:
        raise ConditionError(_syntax_problem(condition, str(error))) from error


def _syntax_problem(condition: str, report: str) -> str:
    """Says where the parser stopped and what is probably wrong. Its own report lists tokens of the grammar."""
    place = re.search(r"ERROR: <input>:(\d+):(\d+)", report)
    line, column = (int(place[1]), int(place[2])) if place else (1, 1)
    rest = "".join(condition.split("\n")[line - 1 : line])[max(column - 1, 0) :].strip()
    where = f"cannot be parsed from “{shorten(rest, 30)}” on" if rest else "ends too soon to be parsed"
    code, _ = without_strings(condition)
    hint = next((hint for sign, hint in SYNTAX_HINTS.items() if re.search(sign, code)), "")
    return f"Syntax error: the condition {where}. {hint}".strip()


def without_strings(condition: str) -> tuple[str, list[str]]:
    """Returns the condition with `$0`, `$1` and so on for its strings and with no comments, and those strings."""
    strings: list[str] = []

    def replace(found: re.Match[str]) -> str:
        if found[0].startswith("//"):
            return ""
        strings.append(found[0])
        return f"${len(strings) - 1}"

    return STRING.sub(replace, condition), strings


def texts_in(condition: str) -> list[str]:
    """The values of its strings. Raises ConditionError."""
    return [_compiled(literal).execute({}) for literal in without_strings(condition)[1]]


def validate(condition: str) -> None:
    """Raises ConditionError for a condition that could never be evaluated, or that compares with an impossible word."""
    program = _compiled(condition)
    known = {*VARIABLES, *TYPE_NAMES, *LOOP_VARIABLE.findall(condition)}
    if unknown := sorted(name for name in program.variables() if name not in known and name[0] != "@"):
        raise ConditionError(f"There is no variable {unknown[0]!r}. A rule can read: {', '.join(VARIABLES)}.")
    for name in program.functions():
        if re.fullmatch(r"[A-Za-z]\w*", name) and name not in FUNCTIONS and not RARER_FUNCTIONS.fullmatch(name):
            usable = ", ".join([*FUNCTIONS, "has", "all", "exists", "exists_one", "filter", "map"])
            raise ConditionError(f"There is no function {name!r}. A rule can use: {usable}.")
    code, strings = without_strings(condition)
    for number in re.findall(r"\bmatches\s*\(\s*\$(\d+)\s*\)", code):
        _check_pattern(strings[int(number)])
    for name in WORDS.keys() - set(LOOP_VARIABLE.findall(condition)):
        _check_words(name, code, strings)
    _check_paths(code, strings)
    _check_contributors(code, strings)
    _check_types(program)


def _check_pattern(literal: str) -> None:
    try:
        _compiled(f'"".matches({literal})').execute({})
    except RuntimeError as error:
        cause = re.search(r"^error: (.*?)(\. Check|$)", str(error), re.M)
        raise ConditionError(f"{literal} is not a regular expression{f': {cause[1]}' if cause else ''}.") from error


def _check_words(name: str, code: str, strings: list[str]) -> None:
    variable = rf"(?<![\w.]){name}(?![\w.\[])"
    words = ", ".join(f'"{word}"' for word in WORDS[name] if word)
    if re.search(rf"{variable}\s*[<>]|[<>]=?\s*{variable}", code):
        raise ConditionError(f"< and > would compare {name} alphabetically. List those you mean: {name} in [{words}].")
    compared = rf"{variable}\s*(?:[=!]=\s*\$\d+(?!\d|\s*[+.])|in\s*\[[$\d\s,]*\])|\$\d+\s*[=!]=\s*{variable}"
    for number in re.findall(r"\$(\d+)", " ".join(re.findall(compared, code))):
        if _compiled(strings[int(number)]).execute({}) not in WORDS[name]:
            raise ConditionError(f"{name} is never {strings[int(number)]}. It is one of {words}.")


def _compared_with(items: str, code: str, strings: list[str], also: Sequence[str] = ()) -> Iterator[tuple[str, str]]:
    """Each text that an item of this list is compared with, after the function that does so, if one does."""
    names = [*also, *re.findall(rf"(?<![\w.]){items}\s*{LOOP_VARIABLE.pattern}", code)]
    item = rf"(?<![\w.])(?:{'|'.join(names) or '(?!)'})"
    called = re.findall(rf"{item}\.(startsWith|endsWith|contains)\(\s*\$(\d+)\s*\)", code)
    equal = re.findall(rf"{item}\s*(?:[=!]=\s*\$\d+|\sin\s*\[[$\d\s,]*\])|\$\d+\s*in\s+{items}\b", code)
    for function, number in (*called, *(("", number) for number in re.findall(r"\$(\d+)", " ".join(equal)))):
        yield from ((function, text) for text in texts_in(strings[int(number)]))


def _check_paths(code: str, strings: list[str]) -> None:
    for function, text in _compared_with("paths", code, strings, also=["path"]):
        if "*" in text:
            raise ConditionError(f'A * in "{text}" is no wildcard. Write startsWith("docs/") or endsWith(".md").')
        if function in ("", "startsWith") and text.startswith(("/", "./")):
            raise ConditionError(f'No path begins as "{text}" does. Write "{text.partition("/")[2]}".')


def _check_contributors(code: str, strings: list[str]) -> None:
    for function, text in _compared_with("contributors", code, strings):
        plain = text.lower().removeprefix("" if function else "@")
        if text != plain:
            raise ConditionError(f'Contributors are given in lower case, with no @ in front. Write "{plain}".')


def _check_types(program: Any) -> None:
    """Evaluates it with empty values, which shows up a wrong type in the part that those values reach."""
    try:
        result = program.execute(VARIABLES)
    except TypeError as error:
        raise ConditionError("The condition mixes types, such as text and a number.") from error
    except (ArithmeticError, LookupError, RuntimeError, ValueError) as error:
        if misused := re.match(r"Undefined variable or function: '(\w+)'", str(error)):
            hint = ' For a list, write "x" in paths.' if misused[1] == "contains" else ""
            raise ConditionError(f"{misused[1]} cannot be used on those values.{hint}") from error
    else:
        if not isinstance(result, bool):
            raise ConditionError("The condition must give true or false. Compare the value with something.")


@lru_cache(maxsize=1024)
def variables_in(condition: str) -> frozenset[str]:
    """What it reads, which is nothing if it cannot be parsed. A loop's own variable may share a name with one."""
    try:
        names = VARIABLES.keys() & _compiled(condition).variables()
    except ConditionError:
        return frozenset()
    code, _ = without_strings(condition)
    return frozenset(name for name in names if re.search(rf"(?<![\w.]){name}\b", _outside_loops_over(name, code)))


def _outside_loops_over(name: str, code: str) -> str:
    while loop := next((found for found in LOOP_VARIABLE.finditer(code) if found[1] == name), None):
        depths = accumulate((character == "(") - (character == ")") for character in code[loop.end() :])
        end = next((at for at, depth in enumerate(depths, loop.end() + 1) if depth < 0), len(code))
        code = code[: loop.start()] + code[end:]
    return code


def holds(condition: str, facts: Mapping[str, Any]) -> bool:
    """Evaluates the condition, or raises ConditionError."""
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
