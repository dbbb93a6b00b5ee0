"""One bounded walk through the repository's code, to find what a name means and which files hold it."""

import posixpath
import re
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial

from agent.context import RunContext
from agent.contract import Mirror, NoMirror
from agent.diff.paths import TEST_MARKS, is_test
from agent.files.ignore import skipped_by_default
from agent.languages import language_of
from agent.redaction import redact
from agent.symbols.bindings import TOP, Binding, Names
from agent.symbols.expressions import SHAPE, Expression, Reference, references
from agent.symbols.grammars import COMMON_METHODS, RESOLVED, calling_endings
from agent.symbols.modules import Modules, nearness
from agent.symbols.parsing import MAX_CHARS, Definition, Parser
from agent.symbols.readers.names import names_in
from agent.symbols.resolving import Resolver, Symbol
from reviews.text import clean

MAX_FILES = 400
FILES_KEPT = 100  # Parsed, for the other lookups. A file's names take many times the memory of its text.
MAX_PARSED_CHARS = 8_000_000
MAX_READ_CHARS = 24_000_000
MAX_NAMESAKE_FILES = 40
MAX_GUESSES = 3


class _Texts:
    """The files that a model may be shown, not yet redacted. With no mirror, those are the changed files."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self.changed = {file.path: file for file in context.readable}
        self._texts: dict[str, str | None] = {}
        self._room = MAX_READ_CHARS

    def may_show(self, path: str) -> bool:
        if (file := self._context.files.get(path)) and not file.unreadable:  # A pure rename has no lines to read.
            return path in self.changed
        return not (self._context.kept_back.has_path(path) or skipped_by_default(path))

    def read(self, paths: Sequence[str]) -> dict[str, str]:
        if self._room > 0 and (new := [path for path in paths if path not in self._texts and self.may_show(path)]):
            sources = self._context.sources
            found = {path: sources.whole(self.changed[path]) for path in new if path in self.changed}
            if others := [path for path in new if found.get(path) is None]:
                with suppress(NoMirror):
                    found |= {path: clean(text) for path, text in sources.mirror.read_files("head", others).items()}
            self._room -= sum(len(text or "") for text in found.values())
            self._texts.update({path: found.get(path) for path in new})
        return {path: text for path in paths if (text := self._texts.get(path)) is not None}


class Lookup:
    """What it finds does not depend on what other lookups have found, though they share what has been parsed."""

    def __init__(self, context: RunContext, removed: Iterable[tuple[str, Definition]] = ()) -> None:
        """The `removed` definitions, each with its path, are taken to be still there, so that their users are found."""
        self._context = context
        self._texts = _Texts(context)
        # Not the outlines' parser, whose time the diff needs more.
        self._parser = context.cached("lookup parser", Parser)
        self._names_in = context.cached("names", lambda: lru_cache(FILES_KEPT)(partial(self._parser.run, names_in)))
        self._names: dict[str, Names] = {}
        self._room = MAX_PARSED_CHARS
        self._holding: dict[str, Sequence[str]] = {}
        self._searched: set[str] = set()  # In all files, and not only in tests.
        self._namesakes: dict[tuple[str, str], tuple[list[Symbol], bool]] = {}
        self._guesses: dict[tuple[str, str, bool, str], list[Symbol]] = {}
        self._shown: dict[str, list[str]] = {}
        self._words: dict[str, set[str]] = {}
        self._removed: dict[str, list[Definition]] = defaultdict(list)
        for path, definition in removed:
            self._removed[path].append(definition)
        self.resolver = Resolver(weakref.proxy(self))  # With no cycle, a part's names are freed once it is written.
        self.is_partial = False  # Whether only the changed files could be searched.

    @property
    def modules(self) -> Modules:
        def make() -> Modules:
            paths = {path for file in self._context.readable for path in (file.path, file.old_path)}
            with suppress(NoMirror):
                self._context.sources.mirror.list_links("head")  # With no mirror, the host is not asked for a list.
                paths.update(self._context.sources.paths() or ())
            return Modules(paths, _Texts(self._context).read)

        return self._context.cached("modules", make)

    @property
    def tests(self) -> list[str]:
        return self._context.cached("tests", lambda: list(filter(is_test, self.modules.paths)))

    def read(self, paths: Sequence[str]) -> Mapping[str, str]:
        return self._texts.read(paths)

    def may_show(self, path: str) -> bool:
        return self._texts.may_show(path)

    def lines(self, path: str) -> list[str]:
        """As the model may see them."""
        if path not in self._shown:
            self._shown[path] = redact(self._text(path)).removesuffix("\n").split("\n")
        return self._shown[path]

    def names(self, path: str) -> Names:
        """Empty for a file that may not be shown, or is past a limit."""
        if path not in self._names:
            names = None
            if len(self._names) < MAX_FILES and self._room > 0 and 0 < len(text := self._text(path)) <= MAX_CHARS:
                self._room -= len(text)
                names = self._names_in(path, text)
            elif not self._removed.get(path):
                return Names()
            self._names[path] = _with_removed(names or Names(), path, self._removed.get(path, ()))
        return self._names[path]

    def references(self, path: str, names: Collection[str] = (), lines: Collection[int] = ()) -> list[Reference] | None:
        """Those to these names, and all on these lines. None if the file is past a limit."""
        declared = self.names(path).declared
        found = self._parser.run(references, path, self._text(path), names, lines) if path in self._names else None
        return None if found is None else [each for each in found if each.expression.at not in declared]

    def search(self, words: Iterable[str], near: Iterable[str], *, only_tests: bool = False) -> None:
        """Finds the files that hold each word at once, for `holding`. They are in the languages of the paths `near`."""
        if not (wanted := sorted(set(words) - self._searched)):
            return
        if not (endings := tuple(sorted({ending for path in near for ending in _endings(path)}))):
            return
        try:
            mirror = self._context.sources.mirror
            found = self._tests_naming(mirror, wanted, endings) if only_tests else mirror.files_naming(wanted, endings)
        except NoMirror:
            self.is_partial = True
            texts = self.read([path for path in self._texts.changed if path.lower().endswith(endings)])
            found = {word: [path for path in texts if self._has_word(path, word)] for word in wanted}
        self._holding |= {word: found.get(word, ()) for word in wanted}
        self._searched.update(() if only_tests else wanted)

    def _tests_naming(self, mirror: Mirror, words: list[str], endings: tuple[str, ...]) -> Mapping[str, Sequence[str]]:
        """It may also give other files."""
        mirror.list_links("head")  # Raises NoMirror if the list of tests is not the whole repository's.
        if not any(path.lower().endswith(endings) for path in self.tests):
            return {}
        return mirror.files_naming(words, [f"{mark}*{ending}" for mark in TEST_MARKS for ending in endings])

    def holding(self, word: str, near: str) -> list[str]:
        """The files that hold a word which was searched for, and could share code with `near`. The nearest first."""
        endings = _endings(near)
        paths = (path for path in self._holding.get(word, ()) if path.lower().endswith(endings))
        return sorted(filter(self.may_show, paths), key=lambda path: nearness(path, near))

    def guess(self, path: str, reference: Reference, near: str) -> list[Symbol]:
        """What a name that could not be followed may mean: one whose type or module the file names, or the only one."""
        if not is_worth_a_guess(path, reference):
            return []
        key = path, reference.name, len(reference.expression.steps) > 1, _endings(near)[0]
        if key not in self._guesses:
            self._guesses[key] = self._guess(*key[:3], near)
        return self._guesses[key]

    def _guess(self, path: str, name: str, is_member: bool, near: str) -> list[Symbol]:
        namesakes, is_all = self.namesakes(name, near)
        if language_of(path) in RESOLVED:
            namesakes = [each for each in namesakes if each.binding.is_member == is_member]
            namesakes = [each for each in namesakes if is_member or each.binding.key == TOP]
        reached = [each for each in namesakes if self._can_reach(path, each)]
        found = reached or (namesakes if is_all and len({_place(each) for each in namesakes}) == 1 else [])
        return found if len({_place(each) for each in found}) <= MAX_GUESSES else []

    def _can_reach(self, path: str, symbol: Symbol) -> bool:
        if symbol.path == path:
            return True
        if symbol.binding.owner:
            return self._has_word(path, symbol.binding.owner)
        folder, name = posixpath.split(symbol.path)
        is_private = (symbol.binding.owner, symbol.binding.name) in self.names(path).members  # The file has its own.
        return not is_private and (folder == posixpath.dirname(path) or self._has_word(path, name.partition(".")[0]))

    def namesakes(self, name: str, near: str) -> tuple[list[Symbol], bool]:
        """The definitions of a name that was searched for, and whether those are all."""
        key = name, _endings(near)[0]
        if key not in self._namesakes:
            paths = self.holding(name, near)
            undotted = re.compile(rf"(?:(?<![.\w])|prototype\.){re.escape(name)}(?!\w)")
            likely = [path for path, text in self.read(paths[:MAX_FILES]).items() if undotted.search(text)]
            found = [
                Symbol(path, each)
                for path in dict.fromkeys([*likely[:MAX_NAMESAKE_FILES], *self._removed])
                for each in self.names(path).all()
                if each.name == name and each.kind not in ("import", "local")
            ]
            self._namesakes[key] = found, len(likely) <= MAX_NAMESAKE_FILES and len(paths) <= MAX_FILES
        return self._namesakes[key]

    def _has_word(self, path: str, word: str) -> bool:
        if path not in self._words:
            self._words[path] = set(re.findall(r"\w+", self._text(path)))
        return word in self._words[path] if word.isidentifier() else word in self._text(path)

    def _text(self, path: str) -> str:
        return self.read([path]).get(path, "")


def is_worth_a_guess(path: str, reference: Reference) -> bool:
    is_bare = language_of(path) in RESOLVED and len(reference.expression.steps) == 1
    return is_bare or reference.name not in COMMON_METHODS


def _place(symbol: Symbol) -> tuple[str, str]:
    """Overloads share one."""
    return symbol.path, symbol.binding.owner


def _endings(path: str) -> tuple[str, ...]:
    return tuple(calling_endings(language_of(path) or ""))


def _with_removed(names: Names, path: str, removed: Sequence[Definition]) -> Names:
    """A copy that has these too, on line 0, with the classes that they were in."""
    if not removed:
        return names
    names = replace(names, bound=dict(names.bound), members=dict(names.members))
    shapes = {scope.name: scope.key for scope in names.scopes if "class" in scope.kind or "interface" in scope.kind}
    for each in removed:
        is_member = bool(each.owner) or language_of(path) not in RESOLVED
        key = shapes.get(each.owner, each.owner)
        binding = Binding(each.name, each.kind, 0, owner=each.owner, is_member=is_member, key=key)
        (names.members if is_member else names.bound).setdefault((key, each.name), [binding])
        if each.parent and each.owner not in shapes:
            shape = Binding(each.owner, "type", 0, values=(Expression(0, (SHAPE + key,)),))
            names.bound.setdefault((TOP, each.owner), [shape])
    return names
