"""Finds the code that uses the functions and constants which a part of the diff changes."""

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

from agent.context import RunContext
from agent.diff.paths import is_test
from agent.files.plan import Part
from agent.languages import language_of
from agent.search.lookup import Lookup
from agent.symbols.bindings import TOP, Binding
from agent.symbols.changes import Changed
from agent.symbols.expressions import IMPORT, Reference
from agent.symbols.grammars import RESOLVED
from agent.symbols.resolving import Symbol

MAX_CHANGED = 40
MAX_FILES = 300
MAX_REFERENCES = 30_000
_TEST_NAME = re.compile(r"test_|Test[A-Z_]")
_ORDER = ("removed or renamed", "first line changed", "changed", "added")


@dataclass
class Uses:
    """Of one changed definition."""

    found: dict[str, list[Reference]] = field(default_factory=dict)  # By path, the nearest first.
    doubtful: int = 0  # Files that were past a limit, or call the name on something of unknown type.


class Usage:
    def __init__(self, context: RunContext, part: Part) -> None:
        everything = sorted(_changed(context, part), key=lambda each: _ORDER.index(each.change))
        changed = everything[:MAX_CHANGED]
        self.passed_over = everything[MAX_CHANGED:]
        self._old_paths = {each.path: context.files[each.path].old_path for each in changed}
        gone = [(each.path, each.definition) for each in changed if each.change == "removed or renamed"]
        moved = (each for each in changed if context.files[each.path].status == "renamed")
        self.lookup = Lookup(context, [*gone, *((self._old_paths[each.path], each.definition) for each in moved)])
        self.uses = {each: Uses() for each in changed}
        words = {each: self._words(each) for each in changed}
        self._search = partial(self.lookup.search, [word for each in words.values() for word in each], self._old_paths)
        self._search(only_tests=all(each.change == "added" for each in changed))
        candidates = {each: self._candidates(each, words[each]) for each in changed}
        # Each definition gets a fair share of the files that are parsed.
        in_turn = sorted((rank, path) for paths in candidates.values() for rank, path in enumerate(paths))
        paths = list(dict.fromkeys(path for _, path in in_turn))[:MAX_FILES]
        self.lookup.read(paths)
        names = {name for each in changed for name in (each.called_as, each.definition.name)}
        mentions = {path: self._mentions(path, names) for path in paths}
        self._left = MAX_REFERENCES
        for each in changed:
            if not candidates[each]:
                continue
            bindings = (one for one in self.lookup.names(each.path).all() if _is(one, each))
            own = [Symbol(each.path, one) for one in bindings]
            for path in candidates[each]:
                self._add(each, own, path, mentions.get(path))

    def _words(self, changed: Changed) -> list[str]:
        """A file's default export is imported under any name, but by the file's."""
        if not self._is_default(changed):
            return [changed.called_as]
        folder, name = posixpath.split(posixpath.splitext(changed.path)[0])
        return [changed.called_as, *filter(None, [posixpath.basename(folder) if name == "index" else name])]

    def _is_default(self, changed: Changed) -> bool:
        exported = self.lookup.names(changed.path).bound.get((TOP, "default"), ())
        return any(value.steps == (changed.called_as,) for each in exported for value in each.values)

    def _candidates(self, changed: Changed, words: list[str]) -> list[str]:
        """Of an added function only the tests are wanted: its callers are in the diff."""
        paths = dict.fromkeys(path for word in words for path in self.lookup.holding(word, changed.path))
        return [path for path in paths if changed.change != "added" or is_test(path)]

    def _mentions(self, path: str, names: set[str]) -> dict[str, list[Reference]] | None:
        """By the name that was defined, or under "default". None if the file is past a limit."""
        imports = [
            (each, value) for each in self.lookup.names(path).all() if each.kind == "import" for value in each.values
        ]
        origins = {
            each.name: "default" if value.steps[-1].startswith(IMPORT) else value.steps[-1] for each, value in imports
        }
        aliases = {alias for alias, origin in origins.items() if origin in names or origin == "default"}
        if (references := self.lookup.references(path, names | aliases)) is None:
            return None
        found = defaultdict(list)
        for reference in references:
            is_alias = len(reference.expression.steps) == 1 and reference.name in aliases
            found[origins[reference.name] if is_alias else reference.name].append(reference)
        for each, value in imports:
            found[origins[each.name]].append(Reference(each.line, value, False))
        return found

    def _add(self, changed: Changed, own: list[Symbol], path: str, mentions: dict[str, list[Reference]] | None) -> None:
        uses, resolver = self.uses[changed], self.lookup.resolver
        names = dict.fromkeys([changed.called_as, changed.definition.name, "default"])
        references = [each for name in names for each in (mentions or {}).get(name, ())]
        if mentions is None or len(references) > self._left:
            uses.doubtful += 1
            return
        self._left -= len(references)
        overriding = [] if changed.change == "removed or renamed" or changed.is_constructor else own
        found, is_in_doubt = [], False
        for reference in references:
            symbols = resolver.resolve(path, reference)
            if symbols is None and reference.name == changed.called_as:
                self._search()  # A guess weighs every namesake.
                symbols = self.lookup.guess(path, reference, changed.path)
                is_in_doubt = is_in_doubt or (reference.is_call and not symbols)
            if any(
                self._means(symbol, changed)
                or any(resolver.may_run(each, path, reference, symbol) for each in overriding)
                for symbol in symbols or ()
            ):
                found.append(reference)
        if found:
            uses.found[path] = sorted(found)
        elif is_in_doubt:
            uses.doubtful += 1

    def _means(self, symbol: Symbol, changed: Changed) -> bool:
        if symbol.path not in (changed.path, self._old_paths[changed.path]):
            return False
        # Where types are not followed, a class's name stands for its constructor.
        is_built = changed.is_constructor and language_of(changed.path) not in RESOLVED
        return _is(symbol.binding, changed) or (is_built and symbol.binding.name == changed.called_as)


def _is(binding: Binding, changed: Changed) -> bool:
    definition = changed.definition
    if binding.name != definition.name or binding.kind in ("import", "local"):
        return False
    if changed.change == "removed or renamed" or not binding.line:
        return not binding.line and binding.owner == definition.owner
    is_overload = binding.kind == "function" and binding.owner == definition.owner != ""
    return binding.line == definition.name_line or is_overload


def _changed(context: RunContext, part: Part) -> list[Changed]:
    found: dict[Changed, None] = {}
    for index, start, stop in part:
        file = context.brief.files[index]
        if file.status == "added" and len(found) >= MAX_CHANGED:  # Its functions come last, so it need not be parsed.
            continue
        for each in context.outline(file).changed(context.numbered(file).lines(start, stop)):
            # The language itself calls a name such as `__eq__`, and a test's runner calls the test.
            is_implicit = each.called_as[:2] == each.called_as[-2:] == "__"
            is_a_test = is_test(file.path) and (each.change == "added" or _TEST_NAME.match(each.called_as))
            if not (is_implicit or is_a_test):
                found[each] = None
    return list(found)
