"""Reads a file's names with its language's reader. A language that has none gives only its definitions."""

from agent.symbols.bindings import Binding, Names
from agent.symbols.grammars import RESOLVED
from agent.symbols.parsing import Tree
from agent.symbols.readers.go import GoReader
from agent.symbols.readers.python import PythonReader
from agent.symbols.readers.scripts import ScriptReader


def names_in(language: str, text: str) -> Names:
    """Runs in the isolated process."""
    tree = Tree(language, text)
    if language in RESOLVED:
        return {"python": PythonReader, "go": GoReader}.get(language, ScriptReader)(language).read(tree)
    names = Names()
    for each in tree.definitions:
        if each.kind == "function":
            names.functions.append((each.first, each.last))
        if not each.is_local:
            lines = each.name_line, each.first, each.name_line, each.last
            names.members[each.owner, each.name].append(Binding(each.name, each.kind, *lines, each.owner, True))
    return names
