"""Boils an expression or a type down to the steps that lead to its value: `self.carts[0].total()` has five."""

import re
from collections.abc import Collection
from typing import NamedTuple

from ast_grep_py import SgNode

from agent.symbols.grammars import RESOLVED, SCRIPTS, words
from agent.symbols.parsing import NAME, Tree

Steps = tuple[str, ...]

# A step is a name, or one of these.
CALL, ELEMENT, MANY = "()", "[]", "[*]"
PARAMETER = "@"  # Before a position. It leads from a function to the declared type of that parameter.
# A first step can also be something that the repository does not define, or that we cannot follow,
OUTSIDE, UNKNOWN = "!", "?"
# or one of these marks, before an import's text or the key of a body in this file.
IMPORT, SHAPE, FUNCTION = "<", "{", ">"

MAX_ALTERNATIVES = 4
_MAX_DEPTH = 24

FUNCTIONS = words(
    "function_definition lambda function_declaration generator_function_declaration function_signature arrow_function "
    "function_expression generator_function method_definition method_signature abstract_method_signature "
    "function_type method_declaration method_elem func_literal"
)
SHAPES = words(
    "class_definition class class_declaration abstract_class_declaration interface_declaration object object_type "
    "struct_type interface_type"
)
_NAMES = words("identifier type_identifier package_identifier shorthand_property_identifier this super")
_MEMBERS = words("attribute member_expression nested_type_identifier selector_expression qualified_type member_type")
_CALLS = words("call call_expression new_expression")
_INDEXES = words("subscript subscript_expression index_expression")
_FIRST_PART = words(
    "parenthesized_expression await await_expression non_null_expression satisfies_expression unary_expression type "
    "pointer_type type_annotation parenthesized_type readonly_type type_query slice_expression expression_list "
    "instantiation_expression type_elem type_constraint constraint"
)
_TYPED = words("composite_literal type_assertion_expression type_conversion_expression parameter_declaration")
_EITHER = words(
    "boolean_operator binary_operator binary_expression union_type intersection_type conditional_expression "
    "ternary_expression"
)
_CONTAINERS = words("array_type slice_type map_type channel_type list array list_comprehension")
_LITERALS = words(
    "string concatenated_string template_string interpreted_string_literal integer float number regex dictionary set "
    "dictionary_comprehension set_comprehension tuple"
)
_SAME_TYPE = words(
    "Optional Union Type type Final ClassVar Annotated Awaitable Promise PromiseLike Readonly Partial Required Pick "
    "Omit NonNullable InstanceType"
)
_COLLECTIONS = words(
    "list List set Set frozenset tuple Tuple dict Dict defaultdict deque Sequence Iterable Iterator Collection Mapping "
    "MutableMapping AsyncIterator Array ReadonlyArray ReadonlySet Map ReadonlyMap WeakMap Record"
)
_RETURNS_ITS_ARGUMENT = words("new make append cast sorted reversed list tuple iter type copy deepcopy freeze")
_WORD = re.compile(r"[\w$]+[?!]?")


class Expression(NamedTuple):
    at: int  # Its offset in the file, which tells what its first name means.
    steps: Steps


class Reference(NamedTuple):
    line: int
    expression: Expression
    is_call: bool

    @property
    def name(self) -> str:
        return self.expression.steps[-1]


def parts_of(node: SgNode | None) -> list[SgNode]:
    return [each for each in node.children() if each.is_named() and each.kind() != "comment"] if node else []


def key_of(node: SgNode) -> str:
    return str(node.range().start.index)


def import_of(source: SgNode) -> str:
    return IMPORT + source.text().strip("'\"`")


def expressions(node: SgNode | None, *more: str, is_type: bool = False) -> list[Expression]:
    """What the node may stand for, each followed by `more` steps."""
    if node is None:
        return []
    return [Expression(node.range().start.index, (*steps, *more)) for steps in _steps(node, is_type, 0)]


def _steps(node: SgNode | None, is_type: bool, depth: int) -> list[Steps]:
    if node is None or depth > _MAX_DEPTH:
        return []

    def of(inner: list[SgNode], *more: str) -> list[Steps]:
        found = (steps for each in inner[:MAX_ALTERNATIVES] for steps in _steps(each, is_type, depth + 1))
        return [(*steps, *more) for steps in found][:MAX_ALTERNATIVES]

    kind = node.kind()
    if kind in _NAMES or kind in ("this_type", "predefined_type"):
        return [] if node.text() in ("Any", "any", "unknown", "object", "undefined", "nil") else [(node.text(),)]
    if kind in FUNCTIONS or kind in SHAPES:
        return [((FUNCTION if kind in FUNCTIONS else SHAPE) + key_of(node),)]
    if kind == "string" and is_type:  # Python's forward reference.
        return [tuple(found[0].split("."))] if (found := re.search(r"\w[\w.]{0,200}", node.text())) else []
    if kind in _LITERALS:
        return [(OUTSIDE,)]
    parts = parts_of(node)
    if not parts:
        return []
    if kind in _MEMBERS:
        return of(parts[:1], parts[-1].text())
    if kind in _CALLS:
        called, arguments = parts[0].text()[-40:], parts_of(node.field("arguments"))[:1]
        if called in ("require", "import") and arguments:
            return [(import_of(arguments[0]),)]
        if called == "super" and kind == "call":
            return [("super",)]
        if called.removeprefix("copy.").removeprefix("typing.").removeprefix("Object.") in _RETURNS_ITS_ARGUMENT:
            return _steps(arguments[0], called.endswith("cast"), depth + 1) if arguments else []
        return of(parts[:1], CALL)
    if kind == "generic_type" or (kind == "subscript" and is_type):
        name, arguments = parts[0].text().rpartition(".")[2], parts[1:] if kind == "subscript" else parts_of(parts[-1])
        if name in _COLLECTIONS:
            return of(arguments[:1] if name.lower() == "tuple" else arguments[-1:], MANY) or [(OUTSIDE,)]
        return of(arguments if name == "Union" else arguments[:1] if name in _SAME_TYPE else parts[:1])
    if kind in _INDEXES:
        return of(parts[:1], ELEMENT)
    if kind in _CONTAINERS:
        return of(parts[-1:] if kind.endswith("_type") else parts[:1], MANY)
    if kind in _TYPED:
        return _steps(node.field("type"), True, depth + 1)
    if kind == "as_expression":
        return of(parts[1:]) or of(parts[:1])
    if kind in _EITHER:
        return of({"conditional_expression": parts[::2], "ternary_expression": parts[1:]}.get(kind, parts))
    return of(parts[:1]) if kind in _FIRST_PART or kind == "parameter_list" else []


def references(language: str, text: str, names: Collection[str], lines: Collection[int]) -> list[Reference]:
    """The mentions of these names, and of any name on these lines. Runs in the isolated process."""
    tree, rows = Tree(language, text), text.split("\n")
    written = {word for line in lines if line <= len(rows) for word in _WORD.findall(rows[line - 1])}
    wanted = {*names, *written, *(word.rstrip("?!") for word in written)}
    wanted |= {f"#{word}" for word in wanted if f"#{word}" in text} if "this.#" in text else set()

    def is_wanted(node: SgNode) -> bool:
        return node.range().start.line + 1 in lines or node.text() in names

    nodes = list(tree.mentions(sorted(wanted), is_wanted)) if wanted else []
    if "super" in wanted and language in SCRIPTS:
        nodes += filter(tree.is_called, filter(is_wanted, tree.find(["super"])))
    found = []
    for node in nodes:
        name, start, parent = node.text(), node.range().start, node.parent() or node
        if parent.kind() == "jsx_closing_element":
            continue
        is_call = tree.is_called(node)
        meanings: list[Steps]
        if language not in RESOLVED:
            meanings = [(UNKNOWN, name)] if NAME.fullmatch(name) else []
        elif parent.kind() in _MEMBERS and parts_of(parent)[0] != node:
            meanings, node = _steps(parent, False, 0) or [(UNKNOWN, name)], parent
        else:
            meanings = [(name,)] if node.kind() in _NAMES and not _is_label(node, parent) else []
        is_call = is_call or _is_applied(node)
        found += [Reference(start.line + 1, Expression(start.index, steps), is_call) for steps in meanings]
    return found


def _is_label(name: SgNode, parent: SgNode) -> bool:
    """Whether it names an argument, a field or something that is being imported, and so is not looked up here."""
    if parent.kind() == "literal_element" and (pair := parent.parent()):
        return pair.kind() == "keyed_element" and parts_of(pair)[0] == parent
    if parent.kind() == "keyword_argument":
        return parent.field("name") == name
    return parent.kind() in ("dotted_name", "aliased_import", "import_specifier", "export_specifier", "import_clause")


def _is_applied(node: SgNode) -> bool:
    """Calls that no bracket right after the name gives away."""
    parent = node.parent()
    if parent and parent.kind() in ("generic_type", "index_expression") and parts_of(parent)[0] == node:
        node, parent = parent, parent.parent()
        if node.kind() == "index_expression" and parent and parent.kind() != "call_expression":
            return False
    applying = (*_CALLS, "composite_literal", "decorator", "jsx_opening_element", "jsx_self_closing_element")
    return parent is not None and parent.kind() in applying and parts_of(parent)[0] == node
