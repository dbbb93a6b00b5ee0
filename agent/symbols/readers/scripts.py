"""The names of a JavaScript or TypeScript file."""

import re
from collections.abc import Callable, Sequence

from ast_grep_py import SgNode

from agent.symbols.bindings import TOP, Binding
from agent.symbols.expressions import (
    CALL,
    ELEMENT,
    FUNCTION,
    FUNCTIONS,
    IMPORT,
    PARAMETER,
    SHAPE,
    Expression,
    expressions,
    import_of,
    key_of,
    parts_of,
)
from agent.symbols.grammars import Kind
from agent.symbols.readers.reader import MAX_NESTING, Reader, imported, typed_or

_WHOLE_MODULE = ("namespace_import", "namespace_export", "import_require_clause")
_TAKES_ELEMENTS = re.compile(r"\.(?:map|flatMap|forEach|filter|find|findIndex|some|every|sort)$")


class ScriptReader(Reader):
    """Every name at the top of a file is taken to be exported."""

    def _only(self, typescript: str, javascript: str = "") -> list[str]:
        return (javascript if self.language == "javascript" else typescript).split()

    def _functions(self) -> list[str]:
        signatures = self._only("function_signature method_signature abstract_method_signature")
        return ["function_declaration", "generator_function_declaration", "method_definition", *signatures]

    def _types(self) -> list[str]:
        return ["class_declaration", *self._only("abstract_class_declaration interface_declaration")]

    def kinds(self) -> Sequence[str]:
        values = ("arrow_function", "function_expression", "generator_function", "class", "object")
        return (*self._functions(), *self._types(), *values, *self._only("object_type function_type"))

    def handlers(self) -> dict[str, Callable[[SgNode], None]]:
        fields = self._only("public_field_definition property_signature", "field_definition")
        return {
            **dict.fromkeys((*self._functions(), *self._types()), self._definition),
            **dict.fromkeys(self._only("type_alias_declaration enum_declaration internal_module"), self._other_type),
            **dict.fromkeys((*fields, "pair", "shorthand_property_identifier", "spread_element"), self._field),
            **dict.fromkeys(("import_statement", "export_statement"), self._import_or_export),
            **dict.fromkeys(self._only("type_parameter"), self._type_parameter),
            "variable_declarator": self._variable,
            "assignment_expression": self._assignment,
            "for_in_statement": self._loop,
        }

    def enter(self, node: SgNode) -> None:
        if "class" in node.kind() or node.kind() == "interface_declaration":
            for heritage in (each for each in parts_of(node) if each.kind().endswith(("_heritage", "_type_clause"))):
                for clause in parts_of(heritage):
                    bases = parts_of(clause) if clause.kind().endswith("_clause") else [clause]
                    self.names.links[key_of(node)] += [each for base in bases for each in expressions(base)]
            self.imply("super", self.names.links[key_of(node)][:1])
            self.imply("this", expressions(node))
        elif node.kind() == "method_definition" and self.scope and self.scope.outer:
            self.imply("this", [Expression(0, (SHAPE + self.scope.outer.key,))])
        single = node.field("parameter")
        parameters = [single] if single else parts_of(node.field("parameters"))
        for position, each in enumerate(each for each in parameters if not each.text().startswith("this:")):
            target, values = each.field("pattern") or each, typed_or(each, each.field("value"))
            self.names.links[f"{key_of(node)}{PARAMETER}{position}"] += values
            self._destructure(target, each, values or _passed_to(node, position))
            if any(part.kind() in ("accessibility_modifier", "readonly") for part in each.children()):
                self.bind(target, "value", each, values, member_of=self.enclosing_class())

    def _definition(self, node: SgNode) -> None:
        is_getter = any(part.kind() in ("get", "set") for part in node.children())
        values = expressions(node, CALL) if is_getter else expressions(node)
        kind: Kind = "function" if node.kind() in FUNCTIONS else "type"
        self.bind(node.field("name"), kind, node, values, member_of=self.shape())

    def _other_type(self, node: SgNode) -> None:
        # What a namespace holds is bound at the top of the file, so the namespace stands for the file.
        values = imported(IMPORT) if node.kind() == "internal_module" else expressions(node.field("value"))
        self.bind(node.field("name"), "type", node, values)

    def _type_parameter(self, node: SgNode) -> None:
        if self.scope and (name := node.field("name")):
            self.imply(name.text(), expressions(node.field("constraint")))
            self.names.declared.add(name.range().start.index)

    def _field(self, node: SgNode) -> None:
        if not (owner := self.shape()):
            return
        if node.kind() == "spread_element":
            self.names.links[owner[0]] += [each for part in parts_of(node) for each in expressions(part)]
        elif node.kind() == "shorthand_property_identifier":
            binding = Binding(node.text(), "local", 0, values=tuple(expressions(node)))
            self.names.members[owner[0], node.text()].append(binding)
        else:
            values = typed_or(node, node.field("value"))
            name = node.field("name") or node.field("key") or node.field("property")
            self.bind(name, _kind_of(values), node, values, member_of=owner)

    def _variable(self, node: SgNode) -> None:
        self._destructure(node.field("name"), node, typed_or(node, node.field("value")))

    def _loop(self, node: SgNode) -> None:
        if source := node.field("right"):
            self._destructure(node.field("left"), source, expressions(source, ELEMENT))

    def _destructure(self, target: SgNode | None, whole: SgNode, values: list[Expression], depth: int = 0) -> None:
        if target is None or depth > MAX_NESTING:
            return
        kind = target.kind()
        if kind in ("identifier", "shorthand_property_identifier_pattern"):
            is_import = any(each.steps[0].startswith(IMPORT) and CALL not in each.steps for each in values)
            self.bind(target, "import" if is_import else _kind_of(values, whole), whole, values)
        elif kind.endswith("assignment_pattern"):
            self._destructure(target.field("left"), whole, values, depth + 1)
        elif kind in ("object_pattern", "array_pattern", "rest_pattern"):
            for part in parts_of(target):
                step = (part.field("key") or part.field("left") or part).text() if kind == "object_pattern" else ELEMENT
                inner = [each._replace(steps=(*each.steps, step)) for each in values]
                self._destructure(part.field("value") or part, whole, inner, depth + 1)

    def _assignment(self, node: SgNode) -> None:
        target, values = node.field("left") or node, expressions(node.field("right"))
        if target.kind() == "identifier" and self.scope:  # As in `let cart`, which a test's set-up then assigns.
            for key in (*(each.key for each in self.around()), TOP):
                if earlier := self.names.bound.get((key, target.text())):
                    earlier[-1] = earlier[-1]._replace(values=earlier[-1].values or tuple(values))
                    return
        if target.kind() != "member_expression":
            return
        holder, name = parts_of(target)[0].text().removesuffix(".prototype"), target.field("property")
        if target.text() == "module.exports":
            self.bind(name, "import", node, values, called="default")
        elif holder in ("exports", "module.exports"):
            self.bind(name, _kind_of(values), node, values)
        elif holder == "this" and (owner := self.enclosing_class()):
            self.bind(name, _kind_of(values), node, values, member_of=owner)
        elif holder.isidentifier() and _kind_of(values) == "function":
            self.bind(name, "function", node, values, member_of=(holder, holder))

    def _import_or_export(self, node: SgNode) -> None:
        parts, source = parts_of(node), node.field("source")
        if any(each.kind() in ("default", "=") for each in node.children()) and parts:
            values = expressions(parts[-1].field("name") if node.field("declaration") else parts[-1])
            is_unnamed = any(each.steps[0].startswith((FUNCTION, SHAPE)) or CALL in each.steps for each in values)
            keyword = next(each for each in node.children() if each.kind() in ("default", "="))
            self.bind(keyword, _kind_of(values) if is_unnamed else "import", node, values, called="default")
            return
        if source and len(parts) == 1 and node.kind() == "export_statement":
            self.names.links[TOP] += imported(import_of(source))
        clauses = (parts_of(each) if each.kind() == "import_clause" else [each] for each in parts)
        for clause in (each for group in clauses for each in group):
            if clause.kind() in ("named_imports", "export_clause"):
                for each in parts_of(clause):
                    name, alias = each.field("name") or each, each.field("alias")
                    if source or alias:
                        values = imported(import_of(source), name.text()) if source else expressions(name)
                        self.bind(alias or name, "import", each, values)
            elif clause.kind() == "identifier" and source:
                self.bind(clause, "import", clause, imported(import_of(source), "default"))
            elif clause.kind() in _WHOLE_MODULE and (module := source or clause.field("source")):
                self.bind(next(iter(parts_of(clause)), None), "import", clause, imported(import_of(module)))


def _passed_to(callback: SgNode, position: int) -> list[Expression]:
    """What a callback's parameter is, going by the function that it is given to, or the type declared for it."""
    steps, node = [f"{PARAMETER}{position}"], callback
    while (outer := node.parent()) and outer.kind() in ("pair", "object") and len(steps) < MAX_NESTING:
        if name := (outer.field("key") if outer.kind() == "pair" else node.field("name")):
            steps.insert(0, name.text())
        node = outer
    if not (outer and outer.kind() == "arguments" and (call := outer.parent())):
        return expressions(outer.field("type"), *steps) if outer else []
    called, arguments = parts_of(call)[0], parts_of(outer)[:MAX_NESTING]
    if not position and _TAKES_ELEMENTS.search(called.text()[-20:]):
        return expressions(called.field("object"), ELEMENT)
    return expressions(called, f"{PARAMETER}{arguments.index(node)}", *steps) if node in arguments else []


def _kind_of(values: Sequence[Expression], whole: SgNode | None = None) -> Kind:
    if whole and (value := whole.field("value")) and value.kind() in FUNCTIONS:
        return "function"
    is_function = any(len(each.steps) == 1 and each.steps[0].startswith(FUNCTION) for each in values)
    return "function" if is_function and not (whole and whole.kind().endswith("parameter")) else "value"
