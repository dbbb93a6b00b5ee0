"""Matches the rules against source text. The parser crashes on code that is nested too deeply, so run it isolated."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ast_grep_py import SgNode, SgRoot

from agent.analysers.rules.loading import PARAMETER, REQUEST, Rule, rules_for
from agent.analysers.rules.tracing import Tracer, arguments, callee

# A block of PHP ends at the first `?>` that is outside its strings and comments.
_PHP_BLOCK = re.compile(
    r"""<\?(php\b|=)((?:[^'"/#?]++|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|/\*.*?\*/"""
    r"""|(?://|\#)(?:(?!\?>)[^\n])*+|(?!\?>).)*+)(?:\?>)?|[^\n<]+|<""",
    re.DOTALL,
)


class Hit(NamedTuple):
    rule: str
    lines: list[int]  # Where the fault is, then other lines whose change can bring it about.


class Scan(NamedTuple):
    hits: list[Hit]
    unparsed: set[int]  # The lines on which a syntax error may hide a hit.


def scan(text: str, language: str) -> Scan:
    rules = rules_for(language)
    root = SgRoot(_php_alone(text) if language == "php" else text, language).root()
    tracer = Tracer(root, rules)
    calls = root.find_all(any=[{"kind": kind} for kind in rules.calls]) if rules.calls else []
    named = [(callee(call), call) for call in calls]
    hits: dict[tuple[str, int], Hit] = {}
    unparsed = {line for node in root.find_all(kind="ERROR") for line in _span(node)}
    for rule in rules.rules:
        for node, value in _candidates(rule, root, named):
            if rule.unless and node.matches(**rule.unless):
                continue
            if not (lines := _lines(rule, node, value, tracer)):
                continue
            if node.find(kind="ERROR"):
                unparsed.update(lines)
            else:
                hits.setdefault((rule.id, lines[0]), Hit(rule.id, lines))
    return Scan(list(hits.values()), unparsed)


def _span(node: SgNode) -> range:
    return range(node.range().start.line + 1, node.range().end.line + 2)


def _candidates(rule: Rule, root: SgNode, calls: list[tuple[str, SgNode]]) -> Iterator[tuple[SgNode, SgNode | None]]:
    """Each node that the rule picks, with the expression whose value matters."""
    if rule.match:
        for node in root.find_all(**rule.match):
            yield node, node.get_match("VALUE") or node
    if rule.call:
        pattern = re.compile(rule.call, re.DOTALL)
        for name, call in calls:
            if pattern.fullmatch(name):
                yield call, next(iter(arguments(call)[rule.argument :]), None)


def _lines(rule: Rule, node: SgNode, value: SgNode | None, tracer: Tracer) -> list[int]:
    line = node.range().start.line + 1
    if not rule.value:
        return [line]
    parts = tracer.trace(value) if value else []
    found = rule.value_pattern.search("".join(part.text for part in parts))
    if not found:
        return []
    position, joined_at = 0, line
    for part in parts:
        if part.text in (REQUEST, PARAMETER) and found.start() <= position < found.end():
            joined_at = part.line
        position += len(part.text)
    return [joined_at, line]


def _php_alone(text: str) -> str:
    """The code without the HTML around it, on the same lines. The grammar reads only code."""

    def code(block: re.Match[str]) -> str:
        if not block[1]:
            return ""
        return f"echo {block[2]};" if block[1] == "=" else f" {block[2]};"

    return "<?php " + _PHP_BLOCK.sub(code, text)
