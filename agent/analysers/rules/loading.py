"""Reads the rule files: one YAML file for each language, whose rules have the fields of `Rule`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

# ast-grep's name for a language, and the file that holds its rules.
RULE_FILES = {
    "bash": "shell",
    "csharp": "csharp",
    "go": "go",
    "hcl": "terraform",
    "java": "java",
    "javascript": "javascript",
    "php": "php",
    "ruby": "ruby",
    "tsx": "javascript",
    "typescript": "javascript",
}

# A traced value has one of these characters in place of each part that is not literal text.
REQUEST, PARAMETER, UNKNOWN = "\ue000", "\ue001", "\ue002"
_INPUT = f"[{REQUEST}{PARAMETER}]"
_STATEMENT = r"(?i:select\s.*\sfrom\s|insert\s+into\s|update\s+\S+\s+set\s|delete\s+from\s)"
_CLAUSE = r"(?:WHERE|AND|OR|ORDER BY)\s"
_SQL_VALUE = rf"""(?:(?:[=<>]|\s(?i:like))\s*['"]?%?|\s(?i:in|values)\s*\((?:[^()]*,)?\s*['"]?){_INPUT}"""
_SQL_START = rf"^[\s(]*(?={_STATEMENT}|{_CLAUSE}).*?"
_PLACEHOLDERS = {
    "{request}": REQUEST,
    "{input}": _INPUT,
    "{sql-value}": _SQL_VALUE,
    "{sql}": f"{_SQL_START}(?:{REQUEST}|{_SQL_VALUE})",
    "{sql-quoted}": f"""{_SQL_START}(?:{REQUEST}|{_SQL_VALUE}(?<=['"%].))""",
    # A command that starts with a parameter is the caller's own, as in any wrapper.
    "{command}": rf"{REQUEST}|^\s*(?!exec |start |sudo {_INPUT})[\w./][^{PARAMETER}]*{PARAMETER}",
    "{html}": rf"<[a-zA-Z/].*?{_INPUT}|{_INPUT}.*<[a-zA-Z/]",
    "{weak-cipher}": r"(?i:^(?:des|3des|tripledes|rc2|rc4|arcfour|bf\b|blowfish)|^aes.*\becb\b)",
}


@dataclass(frozen=True)
class Rule:
    id: str
    severity: str
    message: str  # It says how to mend the fault.
    bad: Sequence[str]  # Examples that it must match. tests/agent/test_rules.py runs them.
    good: Sequence[str]  # Examples that no rule may match.
    security: bool = False  # Such a rule passes over tests.
    match: dict[str, Any] | None = None  # An ast-grep rule. The value is its `$VALUE`, or else the matched node.
    call: str = ""  # A regular expression for a call's text before its arguments.
    argument: int = 0  # The index of that call's argument that is the value.
    value: str = ""  # A regular expression, with _PLACEHOLDERS, that the traced value must contain.
    unless: dict[str, Any] | None = None  # An ast-grep rule that excuses the match.

    @property
    def value_pattern(self) -> re.Pattern[str]:
        return re.compile(re.sub(r"\{[a-z-]+\}", lambda name: f"(?:{_PLACEHOLDERS[name[0]]})", self.value), re.DOTALL)


@dataclass(frozen=True)
class RuleSet:
    rules: Sequence[Rule]
    calls: Sequence[str] = ()  # The grammar's kinds of call.
    assignments: Sequence[str] = ()  # Its kinds of assignment and declaration.
    request: str = "(?!)"  # Matches the whole text of an expression that a web request controls.


@cache
def rules_for(language: str) -> RuleSet:
    text = files(__package__).joinpath(f"{RULE_FILES[language]}.yaml").read_text(encoding="utf-8")
    fields = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return RuleSet(**fields | {"rules": [Rule(**rule) for rule in fields["rules"]]})
