"""The names of a Go file."""

import re
from collections.abc import Callable, Sequence

from ast_grep_py import SgNode

from agent.symbols.bindings import TOP, Binding
from agent.symbols.expressions import (
    ELEMENT,
    MANY,
    SHAPE,
    Expression,
    expressions,
    import_of,
    parts_of,
)
from agent.symbols.parsing import receiver_of
from agent.symbols.readers.reader import Reader, imported, typed_or


class GoReader(Reader):
    def kinds(self) -> Sequence[str]:
        functions = ("function_declaration", "method_declaration", "method_elem", "func_literal", "function_type")
        blocks = ("if_statement", "for_statement", "type_case", "expression_case")
        return (*functions, *blocks, "struct_type", "interface_type")

    def handlers(self) -> dict[str, Callable[[SgNode], None]]:
        return {
            **dict.fromkeys(("function_declaration", "method_declaration", "method_elem"), self._function),
            **dict.fromkeys(("type_spec", "type_alias"), self._type),
            **dict.fromkeys(("var_spec", "const_spec", "short_var_declaration", "range_clause"), self._variables),
            **dict.fromkeys(
                ("parameter_declaration", "variadic_parameter_declaration", "type_parameter_declaration"),
                self._parameter,
            ),
            **dict.fromkeys(("field_declaration", "type_elem"), self._field),
            "import_spec": self._import,
        }

    def enter(self, node: SgNode) -> None:
        if node.kind() == "type_case" and (alias := (node.parent() or node).field("alias")):
            self.imply(alias.text(), expressions(node.field("type")))

    def _return(self, node: SgNode) -> None:
        """Every result is declared."""

    def _import(self, node: SgNode) -> None:
        path, alias = node.field("path") or node, node.field("name")
        if alias and alias.text() == ".":
            self.names.links[TOP] += imported(import_of(path))
        else:
            usual = re.sub(r"(?:[-.]go)?(?:[/.]v\d+)?$", "", import_of(path)[1:]).rpartition("/")[2].removeprefix("go-")
            self.bind(alias or path, "import", node, imported(import_of(path)), called="" if alias else usual)

    def _function(self, node: SgNode) -> None:
        if name := node.field("name"):
            receiver = receiver_of(node, name)
            owner = (receiver, receiver) if receiver else self.shape()
            self.bind(name, "function", node, expressions(node), member_of=owner)

    def _type(self, node: SgNode) -> None:
        name, values = node.field("name"), expressions(node.field("type"))
        if name and node.kind() == "type_spec":
            self.names.links[name.text()] += values
            values = [Expression(0, (SHAPE + name.text(),))]
        self.bind(name, "type", node, values)

    def _variables(self, node: SgNode) -> None:
        names = parts_of(node.field("left")) or [each for each in node.field_children("name") if each.is_named()]
        source = node.field("right") or node.field("value")
        given = [] if node.kind() == "range_clause" else parts_of(source)
        for position, name in enumerate(names):
            values = typed_or(node, given[position] if position < len(given) else None)
            if node.kind() == "range_clause" and position:
                values = expressions(source, ELEMENT)
            self.bind(name, "value", node, values)

    def _parameter(self, node: SgNode) -> None:
        more = [MANY] if node.kind().startswith("variadic") else []
        for name in node.field_children("name"):
            self.bind(name, "local", node, expressions(node.field("type"), *more))

    def _field(self, node: SgNode) -> None:
        if not (owner := self.shape()):
            return
        names, values = node.field_children("name"), expressions(node.field("type") or node)
        for name in names:
            self.bind(name, "value", node, values, member_of=owner)
        if not names and values:  # An embedded type.
            self.names.links[owner[0]] += values
            own = values[0].steps[-1]
            self.names.members[owner[0], own].append(Binding(own, "local", 0, values=tuple(values)))
