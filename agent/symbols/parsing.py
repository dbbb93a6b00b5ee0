"""Finds one file's definitions, and the places where it uses a name. Comments and strings do not count."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from ast_grep_py import SgNode, SgRoot

from agent.isolation import Allowance, GaveUp, isolated
from agent.languages import language_of
from agent.symbols.grammars import CALLS_WITHOUT_BRACKETS, CLOSURES, DEFINITIONS, FUNCTION_VALUES, NAME_FIELDS, Kind

MAX_CHARS = 500_000
SECONDS_FOR_FILE = 5
SECONDS_FOR_RUN = 60
NAME = re.compile(r"[\w$][\w$-]{0,199}[?!]?")
_OPENS_ARGUMENTS = re.compile(r"\s*(?:(?:::)?<[^()]{0,200}>)?(?:\?\.)?\(")

T = TypeVar("T")


@dataclass(frozen=True)
class Definition:
    name: str
    kind: Kind
    first: int
    last: int
    name_line: int
    parent: "Definition | None"
    receiver: str = ""  # The type of a method that stands outside it, as Go's do and C++'s may.

    @property
    def owner(self) -> str:
        return self.receiver or (self.parent.name if self.parent else "")

    @property
    def qualified_name(self) -> str:
        """Unlike `full_name`, it tells apart two types' methods in one Go file."""
        return f"{self.receiver}.{self.name}" if self.receiver else self.full_name

    @property
    def full_name(self) -> str:
        return f"{self.parent.full_name}.{self.name}" if self.parent else self.name

    @property
    def is_local(self) -> bool:
        """Whether it is inside a function, so that no other file can name it."""
        return self.parent is not None and (self.parent.kind == "function" or self.parent.is_local)


class Use(NamedTuple):
    name: str
    line: int
    is_call: bool


def can_parse(path: str) -> bool:
    return language_of(path) in DEFINITIONS


class ParsedFile(NamedTuple):
    lines: list[str]
    definitions: list[Definition]  # In the file's order. A value counts only outside functions.
    uses: list[Use]  # Every mention in the code of the names that were asked for, other than where they are defined.
    closures: list[tuple[int, int]]  # The first and last line of each function that is written as a value.


class Parser:
    """Parses the files of one run, each in another process and all within one allowance of time."""

    def __init__(self) -> None:
        self._allowance = Allowance(SECONDS_FOR_RUN)
        self._failed: set[str] = set()

    def parse(self, path: str, text: str | None, names: Iterable[str] = ()) -> ParsedFile | None:
        """None if no parser reads this file, or it is past a limit."""
        found = self.run(_symbols, path, text, list(names))
        return ParsedFile(text.split("\n"), *found) if found and text else None

    def run(self, function: Callable[..., T], path: str, text: str | None, *arguments: Any) -> T | None:
        """`function(language, text, *arguments)`, on the same terms."""
        language = language_of(path) or ""
        if language not in DEFINITIONS or not text or len(text) > MAX_CHARS or path in self._failed:
            return None
        try:
            return isolated(function, language, text, *arguments, seconds=SECONDS_FOR_FILE, within=self._allowance)
        except GaveUp:
            self._failed.add(path)
            return None


def definitions_at(definitions: Sequence[Definition], lines: Iterable[int]) -> list[Definition]:
    """The innermost function or type around each line, each one once, from the top of the file."""
    return innermost([each for each in definitions if each.kind != "value"], lines)


def innermost(definitions: Sequence[Definition], lines: Iterable[int]) -> list[Definition]:
    ahead = list(reversed(definitions))  # An inner one comes after the one around it.
    begun: list[Definition] = []
    found = []
    for line in sorted(lines):
        while ahead and ahead[-1].first <= line:
            begun.append(ahead.pop())
        while begun and begun[-1].last < line:
            begun.pop()
        found += begun[-1:]
    return list(dict.fromkeys(found))


def _symbols(
    language: str, text: str, names: Sequence[str]
) -> tuple[list[Definition], list[Use], list[tuple[int, int]]]:
    tree = Tree(language, text)
    closures = [lines_of(node) for node in tree.find(CLOSURES.get(language, ()))]
    return tree.definitions, list(tree.uses(names)) if names else [], closures


def lines_of(node: SgNode) -> tuple[int, int]:
    """Its first and last line, decorators included."""
    outer, span = node.parent(), node.range()
    start = outer.range().start if outer and outer.kind() == "decorated_definition" else span.start
    return start.line + 1, span.end.line + 1 if span.end.column else span.end.line


class Tree:
    """Make one only in the isolated process."""

    def __init__(self, language: str, text: str) -> None:
        self._lines = text.split("\n")
        self._language = language
        self.root = SgRoot(text, language).root()

    def find(self, kinds: Iterable[str]) -> list[SgNode]:
        """In the file's order, and so each after the nodes around it."""
        rule: Any = [{"kind": kind} for kind in kinds]
        return self.root.find_all(any=rule) if rule else []

    @property
    def definitions(self) -> list[Definition]:
        kinds = DEFINITIONS[self._language]
        found: list[Definition] = []
        around: list[tuple[int, Definition]] = []  # Each with the offset of its end.
        for node in self.find(kinds):
            span, kind = node.range(), _kind_of(node, kinds[node.kind()])
            while around and around[-1][0] <= span.start.index:
                around.pop()
            parent = around[-1][1] if around else None
            if not kind or (kind == "value" and parent and parent.kind == "function") or not (name := _name_of(node)):
                continue
            name_line = name.range().start.line + 1
            found.append(Definition(name.text(), kind, *lines_of(node), name_line, parent, receiver_of(node, name)))
            if kind != "value" and len(around) < 20:
                around.append((span.end.index, found[-1]))
        return found

    def uses(self, names: Iterable[str]) -> Iterator[Use]:
        for node in self.mentions(names):
            yield Use(node.text(), node.range().end.line + 1, self.is_called(node))

    def mentions(self, names: Iterable[str], is_wanted: Callable[[SgNode], bool] = bool) -> Iterator[SgNode]:
        kinds = DEFINITIONS[self._language]
        for node in filter(is_wanted, self.root.find_all(regex=f"^(?:{'|'.join(map(re.escape, names))})$")):
            parent = node.parent()
            if not (parent and _is_name(node)) or parent.kind() == "variable_name":  # PHP's `$name`.
                continue
            if node.kind() == "word" and parent.kind() != "command_name":  # A shell command's argument.
                continue
            if not _is_defined_by_an_ancestor(node, kinds):
                yield node

    def is_called(self, name: SgNode) -> bool:
        end, parent = name.range().end, name.parent() or name
        return (
            bool(_OPENS_ARGUMENTS.match(self._lines[end.line], end.column))
            or parent.kind() in CALLS_WITHOUT_BRACKETS
            or (parent.kind() == "call" and parent.field("method") == name)
        )


def receiver_of(definition: SgNode, name: SgNode) -> str:
    if definition.kind() == "method_declaration" and (receiver := definition.field("receiver")):
        written = receiver.find(kind="type_identifier")
    else:
        outer = name.parent()
        written = outer.field("scope") if outer and outer.kind() == "qualified_identifier" else None
    return written.text() if written else ""


def _is_defined_by_an_ancestor(name: SgNode, kinds: dict[str, Kind]) -> bool:
    node = name.parent()
    for _ in range(4):
        if node is None:
            break
        if node.kind() in kinds and _name_of(node) == name:
            return _kind_of(node, kinds[node.kind()]) is not None
        node = node.parent()
    return False


def _kind_of(node: SgNode, usual: Kind) -> Kind | None:
    """None if this node only refers to something, as `struct point p` and `cart.total = 1` do."""
    if usual == "value":
        value = node.field("value") or node.field("right")
        if value and value.kind() in FUNCTION_VALUES:
            return "function"
        target = node.field("left")
        if node.kind() in ("pair", "assignment_expression") or (target and not _is_name(target)):
            return None
    if node.kind().endswith("_specifier") and not node.field("body"):
        return None
    return usual


def _name_of(definition: SgNode) -> SgNode | None:
    node = definition
    while not _is_name(node):
        inner = next(filter(None, map(node.field, NAME_FIELDS)), None)
        if inner is None:  # Kotlin's grammar has no fields, nor has a C++ reference.
            wanted = ("simple_identifier", "type_identifier", "function_declarator")
            inner = next((child for child in node.children() if child.kind() in wanted), None)
        if inner is None:
            return None
        node = inner
    return node if NAME.fullmatch(node.text()) else None


def _is_name(node: SgNode) -> bool:
    kind = node.kind()
    if kind.endswith(("qualified_identifier", "scoped_identifier", "scoped_type_identifier")):
        return False
    return kind.endswith("identifier") or kind in ("name", "constant", "word", "init")
