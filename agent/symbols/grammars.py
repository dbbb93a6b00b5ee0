"""Which nodes of each language's syntax tree define something."""

from typing import Literal

from agent.languages import EXTENSIONS

Kind = Literal["function", "type", "value"]

SCRIPTS = ("javascript", "typescript", "tsx")


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _kinds(functions: str, types: str = "", values: str = "") -> dict[str, Kind]:
    groups: dict[Kind, str] = {"function": functions, "type": types, "value": values}
    return {node: kind for kind, nodes in groups.items() for node in nodes.split()}


_JAVASCRIPT = _kinds(
    "function_declaration generator_function_declaration method_definition",
    "class_declaration",
    "variable_declarator assignment_expression pair",
)
_TYPESCRIPT = _JAVASCRIPT | _kinds(
    "function_signature method_signature abstract_method_signature",
    "abstract_class_declaration interface_declaration type_alias_declaration enum_declaration",
    "public_field_definition",
)
_C = _kinds(
    "function_definition preproc_function_def",
    "struct_specifier union_specifier enum_specifier type_definition",
    "preproc_def",
)

DEFINITIONS: dict[str, dict[str, Kind]] = {
    "bash": _kinds("function_definition"),
    "c": _C,
    "cpp": _C | _kinds("", "class_specifier"),
    "csharp": _kinds(
        "method_declaration constructor_declaration local_function_statement property_declaration",
        "class_declaration struct_declaration interface_declaration record_declaration enum_declaration",
        "variable_declarator",
    ),
    "go": _kinds("function_declaration method_declaration method_elem", "type_spec", "const_spec var_spec"),
    "java": _kinds(
        "method_declaration constructor_declaration",
        "class_declaration interface_declaration record_declaration enum_declaration",
        "variable_declarator",
    ),
    "javascript": _JAVASCRIPT | _kinds("", "", "field_definition"),
    "kotlin": _kinds("function_declaration", "class_declaration object_declaration"),
    "php": _kinds(
        "function_definition method_declaration",
        "class_declaration interface_declaration trait_declaration enum_declaration",
    ),
    "python": _kinds("function_definition", "class_definition", "assignment"),
    "ruby": _kinds("method singleton_method", "class module", "assignment"),
    "rust": _kinds(
        "function_item function_signature_item macro_definition",
        "struct_item enum_item trait_item type_item impl_item",
        "const_item static_item",
    ),
    "scala": _kinds("function_definition function_declaration", "class_definition object_definition trait_definition"),
    "swift": _kinds(
        "function_declaration protocol_function_declaration init_declaration", "class_declaration protocol_declaration"
    ),
    "tsx": _TYPESCRIPT,
    "typescript": _TYPESCRIPT,
}
# A value that is one of these makes its name a function, as in `const total = () => 1`.
FUNCTION_VALUES = frozenset({"arrow_function", "function_expression", "generator_function", "lambda"})
CLOSURES = {
    **dict.fromkeys(SCRIPTS, ("arrow_function", "function_expression")),
    "go": ("func_literal",),
    "ruby": ("do_block",),
}
# The name is in the first of these fields that a definition has, possibly several levels down.
NAME_FIELDS = ("name", "declarator", "key", "left", "property", "attribute", "type")
# A name directly inside one of these is called even with no bracket after it.
CALLS_WITHOUT_BRACKETS = frozenset(
    {"command_name", "decorator", "jsx_opening_element", "jsx_self_closing_element", "macro_invocation"}
)
# These are called by their class's name.
CONSTRUCTORS = {
    **dict.fromkeys(SCRIPTS, ("constructor",)),
    "php": ("__construct",),
    "python": ("__init__", "__new__"),
    "ruby": ("initialize",),
    "swift": ("init",),
}

# Methods of the languages' own types. On a receiver of unknown type, such a name says nothing.
COMMON_METHODS = words(
    """add append apply bind call catch clear close concat contains copy count decode delete encode entries equals
    error exec extend filter find finally flush forEach format get group has includes index indexOf insert isEmpty items
    join keys length log lower map match new next open pop push put read reduce remove replace reverse search set
    setdefault shift size slice some sort split startswith strip test then toString trim update upper values write
    Add Bytes Close Done Err Error Get Len Lock Name Read Reset Set String Unlock Wait Write"""
)
# In these, a name is followed to its definition. In the others it is matched by name and nearness.
RESOLVED = ("python", "go", *SCRIPTS)

_FAMILIES = (SCRIPTS, ("c", "cpp"), ("java", "kotlin", "scala"))


def calling_endings(language: str) -> list[str]:
    """The endings of the files that can call code in this language."""
    family = next((family for family in _FAMILIES if language in family), (language,))
    return [ending for member in family for ending in EXTENSIONS[member]]
