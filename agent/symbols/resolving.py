"""Follows a name to its definition, through imports, variables, declared types and base classes.

It is a heuristic and no compiler: a class and its instances are one thing, and only collections have type arguments.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from agent.languages import language_of
from agent.symbols import expressions
from agent.symbols.bindings import TOP, Binding, Names
from agent.symbols.expressions import CALL, ELEMENT, FUNCTION, IMPORT, MANY, PARAMETER, SHAPE, Expression, Reference
from agent.symbols.grammars import CONSTRUCTORS, SCRIPTS
from agent.symbols.modules import Modules

MAX_MEANINGS = 8
_MAX_DEPTH = 60
_MAX_ASSIGNMENTS = 200  # To one name in one function.
_GIVE_AN_ELEMENT = frozenset({"get", "pop", "popleft", "setdefault", "find", "at", "shift"})
_GIVE_THE_SAME = frozenset({"values", "items", "copy", "filter", "slice", "sort", "reverse", "concat"})
_DECLARED_IN_GO = re.compile(r"(?m)^(?:func (?:\([^()\n]{0,200}\) ?)?|type |var |const |\t)(\w+(?:, \w+)*)")


class Files(Protocol):
    @property
    def modules(self) -> Modules: ...

    def read(self, paths: Sequence[str]) -> Mapping[str, str]: ...

    def names(self, path: str) -> Names: ...


class Symbol(NamedTuple):
    path: str
    binding: Binding


class _Body(NamedTuple):
    mark: str  # SHAPE or FUNCTION.
    path: str
    key: str


class _Module(NamedTuple):
    language: str
    name: str


class _Many(NamedTuple):
    element: "Value"


class _Outside:
    """Something that the repository does not define."""


Value = Symbol | _Body | _Module | _Many | _Outside
_OUTSIDE = _Outside()


class Resolver:
    """Its answers near a limit depend on what it was asked before, so each piece of work has its own."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._known: dict[Hashable, list[Value]] = {}
        self._packages: dict[str, dict[str, list[str]]] = {}
        self._depth = 0

    def resolve(self, path: str, reference: Reference) -> list[Symbol] | None:
        """The definitions that it means, with the constructor of a class that it calls. None if that cannot be told."""
        values = self._evaluate(path, reference.expression)
        symbols = [each for value in values for each in self._behind(value)]
        if reference.is_call or reference.name == "super":
            called = [each for each in self._opened(values) if isinstance(each, _Body) and each.mark == SHAPE]
            is_class = reference.name in ("super", "cls", "this") or any(s.binding.kind == "type" for s in symbols)
            names = CONSTRUCTORS.get(language_of(path) or "", ()) if is_class else ("__call__",)
            methods = (each for shape in called for name in names for each in self._member(shape, name))
            symbols += [each for each in methods if isinstance(each, Symbol)]
        return list(dict.fromkeys(symbols)) if values else None

    def may_run(self, method: Symbol, path: str, reference: Reference, meant: Symbol) -> bool:
        """Whether a reference that leads to `meant` may run this namesake instead, by dynamic dispatch."""
        at, steps = reference.expression
        are_methods = method.binding.is_member and meant.binding.is_member
        if not (are_methods and method.binding.name == meant.binding.name) or steps[0] == "super":
            return False
        own, theirs = (_Body(SHAPE, each.path, each.binding.key) for each in (method, meant))
        if language_of(method.path) == "go":  # A type implements an interface by having its methods.
            wanted = (name for key, name in self._files.names(meant.path).members if key == theirs.key)

            def implementers() -> list[Value]:
                return [own] if all(self._member(own, name) for name in wanted) else []

            return theirs.key.isdigit() and bool(self._once(("implements", own, theirs), implementers))
        receivers = (self._all(path, [Expression(at, steps[:-1])]) if len(steps) > 1 else []) or [theirs]
        receivers = [each for each in receivers if isinstance(each, _Body)]
        ancestors = self._links(own)
        for _ in range(_MAX_DEPTH):
            if not ancestors or any(each in ancestors for each in receivers):
                break
            bases = (base for each in ancestors if isinstance(each, _Body) for base in self._links(each))
            ancestors = list(dict.fromkeys(bases))
        return any(each in ancestors for each in receivers)

    def _once(self, key: Hashable, make: Callable[[], Iterable[Value]]) -> list[Value]:
        """Each question is answered once. One that leads back to itself, or too far, has no answer."""
        if key not in self._known and self._depth < _MAX_DEPTH:
            self._known[key] = []
            self._depth += 1
            self._known[key] = list(dict.fromkeys(make()))[:MAX_MEANINGS]
            self._depth -= 1
        return self._known.get(key, [])

    def _behind(self, value: Value) -> list[Symbol]:
        """A definition, and what it is another name for. An import or a local variable is only the latter."""

        def find() -> Iterable[Value]:
            if isinstance(value, _Module) and value.language in SCRIPTS:  # As `require` gives it.
                for each in self._top(value.name, "default"):
                    yield from self._behind(each)
            if not isinstance(value, Symbol):
                return
            kind = value.binding.kind
            if kind not in ("import", "local"):
                yield value
            for held in value.binding.values if kind != "function" else ():
                if held.steps[-1] not in (CALL, ELEMENT, MANY):
                    found = (symbol for inner in self._evaluate(value.path, held) for symbol in self._behind(inner))
                    yield from (s for s in found if kind == "import" or s.binding.kind == "function")

        return [each for each in self._once(("behind", value), find) if isinstance(each, Symbol)]

    def _opened(self, values: Iterable[Value]) -> list[Value]:
        """With each name replaced by what it holds."""

        def held(symbol: Symbol) -> list[Value]:
            return self._once(("held", symbol), lambda: self._all(symbol.path, symbol.binding.values))

        return [each for value in values for each in (held(value) if isinstance(value, Symbol) else [value])]

    def _all(self, path: str, given: Iterable[Expression]) -> list[Value]:
        return self._opened([value for each in given for value in self._evaluate(path, each)])

    def _links(self, body: _Body) -> list[Value]:
        given = self._files.names(body.path).links.get(body.key, ())
        return self._once(("links", body), lambda: self._all(body.path, given))

    def _evaluate(self, path: str, expression: Expression) -> list[Value]:
        def walk() -> list[Value]:
            values = self._start(path, expression)
            for step in expression.steps[1:]:
                found = (language_of(path) in SCRIPTS and self._attached(values, step)) or (
                    each for value in self._opened(values) for each in self._step(value, step, path)
                )
                values = list(dict.fromkeys(found))[:MAX_MEANINGS]
            return values

        return self._once((path, expression), walk)

    def _attached(self, values: Iterable[Value], name: str) -> list[Value]:
        """What JavaScript's `Cart.prototype.total = …` and `cart.total = …` define."""
        holders = (each for value in values for each in self._behind(value))
        return [each for holder in holders for each in self._own(holder.path, holder.binding.name, name)]

    def _start(self, path: str, expression: Expression) -> list[Value]:
        first, language = expression.steps[0], language_of(path) or ""
        if first in (expressions.OUTSIDE, expressions.UNKNOWN):
            return [_OUTSIDE] if first == expressions.OUTSIDE else []
        if first.startswith(IMPORT):
            module = self._files.modules.find(path, first[1:])
            return [_OUTSIDE if module is None else _Module(language, module)]
        if first.startswith((SHAPE, FUNCTION)):
            return [_Body(first[0], path, first[1:])]
        names = self._files.names(path)
        for depth, scope in enumerate(names.scopes_at(expression.at)):
            bound = names.bound.get((scope.key, first), [])[:_MAX_ASSIGNMENTS]
            if language == "python" and not depth:  # Only a class's own body sees its members by name.
                bound = bound or names.members.get((scope.key, first), [])
            if earlier := [each for each in bound if each.since <= expression.at]:
                return [Symbol(path, next((each for each in reversed(earlier) if each.values), earlier[-1]))]
            if bound and language != "go" and (depth or bound[0].kind == "function"):
                return [Symbol(path, bound[0])]
        found = self._top(path, first)
        if language == "go" and not found:
            found = self._member(_Module(language, posixpath.dirname(path)), first)
        is_global = language in SCRIPTS and not names.import_lines  # A plain script shares its names with the others.
        return found or ([] if is_global or first == "this" else [_OUTSIDE])

    def _step(self, value: Value, step: str, path: str) -> list[Value]:
        if step == MANY:
            return [] if isinstance(value, _Many) and isinstance(value.element, _Many) else [_Many(value)]
        if step.startswith(PARAMETER):
            is_class = isinstance(value, _Body) and value.mark == SHAPE
            functions = self._opened(self._member(value, "constructor")) if is_class else [value]
            bodies = (_Body(FUNCTION, each.path, each.key + step) for each in functions if isinstance(each, _Body))
            return [each for body in bodies for each in self._links(body)]
        if isinstance(value, _Many):
            if step in (ELEMENT, *_GIVE_AN_ELEMENT):
                return [value.element]
            return [value] if step in (CALL, *_GIVE_THE_SAME) else [_OUTSIDE]
        if isinstance(value, _Outside):  # A library may hand back one of the repository's own objects.
            return [] if step == ELEMENT or (step == CALL and language_of(path) != "go") else [value]
        if step == CALL:
            if isinstance(value, _Module):
                exported = self._opened(self._top(value.name, "default")) if value.language in SCRIPTS else []
                return [each for one in exported if isinstance(one, _Body) for each in self._step(one, CALL, path)]
            return self._links(value) if isinstance(value, _Body) and value.mark == FUNCTION else [value]
        if step == ELEMENT:
            links = self._links(value) if isinstance(value, _Body) else []
            return [each.element for each in links if isinstance(each, _Many)]
        return self._member(value, step)

    def _member(self, value: Value, name: str) -> list[Value]:
        def find() -> list[Value]:
            if isinstance(value, _Module):
                return self._exported(value, name)
            if not isinstance(value, _Body) or value.mark != SHAPE:
                return [value] if isinstance(value, _Outside) else []
            is_go_type = language_of(value.path) == "go" and not value.key.isdigit()
            paths = self._declaring(posixpath.dirname(value.path), name) if is_go_type else [value.path]
            return [each for path in paths for each in self._own(path, value.key, name)] or self._inherited(value, name)

        return self._once((value, name), find)

    def _own(self, path: str, key: str, name: str) -> list[Value]:
        bound = self._files.names(path).members.get((key, name), [])
        methods = [each for each in bound if each.kind == "function"]
        return [Symbol(path, each) for each in methods[-MAX_MEANINGS:] or bound[: MAX_MEANINGS // 2]]

    def _inherited(self, shape: _Body, name: str) -> list[Value]:
        found = [self._member(base, name) for base in self._links(shape)]
        return next((each for each in found if any(isinstance(one, Symbol) for one in each)), None) or [
            one for each in found for one in each
        ]

    def _exported(self, module: _Module, name: str) -> list[Value]:
        if module.language == "go":
            bound = ((path, self._files.names(path).bound) for path in self._declaring(module.name, name))
            found = (Symbol(path, each) for path, table in bound for each in table.get((TOP, name), ()))
            return [each for each in found if each.binding.kind != "import"]
        paths = self._files.modules.files(module.language, module.name)
        values = [each for path in paths for each in self._top(path, name)]
        if module.language == "python":
            inner = self._files.modules.submodule(module.name, name)
            is_defined = any(self._behind(each) for each in values)
            return values if inner is None or is_defined else [_Module(module.language, inner)]
        if values or name == "default":
            return values or [module]
        return [each for one in self._opened(self._top(module.name, "default")) for each in self._member(one, name)]

    def _top(self, path: str, name: str) -> list[Value]:
        """What the name means at the top of a file."""

        def find() -> list[Value]:
            names = self._files.names(path)
            if bound := names.bound.get((TOP, name)):
                return [Symbol(path, each) for each in bound[-MAX_MEANINGS:]]
            starred = (each for star in names.links.get(TOP, ()) for each in self._evaluate(path, star))
            modules = [each for each in starred if isinstance(each, _Module) and name != "default"]
            files = {each: self._files.modules.files(each.language, each.name) for each in modules}
            texts = self._files.read([path for paths in files.values() for path in paths])
            # A barrel may gather hundreds of files, so only those that can have the name are parsed.
            likely = {path for path, text in texts.items() if name in text or "port *" in text}
            return next(filter(None, (self._member(each, name) for each in files if likely & set(files[each]))), [])

        return self._once((path, TOP, name), find)

    def _declaring(self, package: str, name: str) -> list[str]:
        """The files of a Go package that may declare the name, so that the others need not be parsed."""
        if package not in self._packages:
            declared = self._packages[package] = defaultdict[str, list[str]](list)
            for path, text in self._files.read(self._files.modules.files("go", package)).items():
                for word in {word for row in _DECLARED_IN_GO.findall(text) for word in row.split(", ")}:
                    declared[word].append(path)
        return self._packages[package].get(name, [])
