"""The names of a Python file."""

import re
from collections.abc import Callable, Sequence

from ast_grep_py import SgNode

from agent.symbols.bindings import TOP
from agent.symbols.expressions import (
    CALL,
    ELEMENT,
    IMPORT,
    SHAPE,
    Expression,
    expressions,
    import_of,
    key_of,
    parts_of,
)
from agent.symbols.grammars import Kind
from agent.symbols.readers.reader import Reader, imported, typed_or

_COMPREHENSIONS = ("list_comprehension", "set_comprehension", "dictionary_comprehension", "generator_expression")
_ADDS_NOTHING = re.compile(r"(?:\w+\.)?(?:Generic|Protocol|ABC)\b")  # As a base class.
_IS_PROPERTY = re.compile(r"@[\w.]*property\b|@\w+\.setter\b")


class PythonReader(Reader):
    def kinds(self) -> Sequence[str]:
        return ("function_definition", "lambda", "class_definition", *_COMPREHENSIONS)

    def handlers(self) -> dict[str, Callable[[SgNode], None]]:
        return {
            **dict.fromkeys(("import_statement", "import_from_statement"), self._import),
            **dict.fromkeys(("function_definition", "class_definition"), self._definition),
            **dict.fromkeys(("for_statement", "for_in_clause"), self._loop),
            **dict.fromkeys(("assignment", "named_expression"), self._assignment),
            "as_pattern": self._as,
        }

    def enter(self, node: SgNode) -> None:
        if node.kind() == "class_definition":
            written = (each for each in parts_of(node.field("superclasses")) if not _ADDS_NOTHING.match(each.text()))
            bases = [each for base in written for each in expressions(base, is_type=True)]
            self.names.links[key_of(node)] += [each._replace(at=node.range().start.index - 1) for each in bases]
            self.imply("super", self.names.links[key_of(node)])
            self.imply("Self", expressions(node))
        for position, parameter in enumerate(parts_of(node.field("parameters"))):
            name = parameter if parameter.kind() == "identifier" else parameter.find(kind="identifier")
            values = typed_or(parameter, parameter.field("value"))
            if name and not position and name.text() in ("self", "cls") and (owner := self.enclosing_class()):
                values = [Expression(0, (SHAPE + owner[0],))]
            self.bind(name, "local", parameter, values)

    def _import(self, node: SgNode) -> None:
        source = node.field("module_name")
        if source and parts_of(node)[-1].kind() == "wildcard_import":
            self.names.links[TOP] += imported(import_of(source))
        for each in node.field_children("name"):
            name, alias = (each.field("name") or each).text(), each.field("alias")
            if source:
                self.bind(alias or each, "import", each, imported(import_of(source), name))
            else:
                module = name if alias else name.partition(".")[0]
                self.bind(alias or each, "import", each, imported(IMPORT + module), called="" if alias else module)

    def _definition(self, node: SgNode) -> None:
        outer = node.parent()
        decorators = parts_of(outer)[:-1] if outer and outer.kind() == "decorated_definition" else []
        is_property = any(_IS_PROPERTY.match(each.text()) for each in decorators)
        values = expressions(node, CALL) if is_property else expressions(node)
        kind: Kind = "type" if node.kind() == "class_definition" else "function"
        self.bind(node.field("name"), kind, node, values, member_of=self.shape())

    def _assignment(self, node: SgNode) -> None:
        target, value = node.field("left") or node.field("name"), node.field("right") or node.field("value")
        if target and target.kind() == "attribute":
            if parts_of(target)[0].text() in ("self", "cls") and (owner := self.enclosing_class()):
                self.bind(target.field("attribute"), "value", node, typed_or(node, value), member_of=owner)
        elif target:
            self._bind_all(target, node, typed_or(node, value))

    def _loop(self, node: SgNode) -> None:
        target, source = node.field("left"), node.field("right")
        if target and source:
            since = self.scope.start if self.scope and node.kind() == "for_in_clause" else source.range().end.index
            values = expressions(source, ELEMENT)
            if len(pair := parts_of(target)) == 2 and source.text().endswith(".items()"):
                self._bind_all(pair[0], target, [], since)
                target = pair[1]
            self._bind_all(target, target, values, since)

    def _as(self, node: SgNode) -> None:
        for target in parts_of(node.field("alias")):
            self._bind_all(target, node, expressions(parts_of(node)[0]))

    def _bind_all(self, target: SgNode, whole: SgNode, values: list[Expression], since: int | None = None) -> None:
        if target.kind() == "identifier":
            self.bind(target, "value", whole, values, member_of=self.shape(), since=since)
        elif target.kind() in ("pattern_list", "tuple_pattern"):
            for name in (each for each in parts_of(target) if each.kind() == "identifier"):
                self.bind(name, "value", whole, [], member_of=self.shape(), since=since)
