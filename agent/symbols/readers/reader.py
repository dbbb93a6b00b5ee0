"""What the readers of all languages share: scopes, and how a name is bound."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from ast_grep_py import SgNode

from agent.symbols.bindings import TOP, Binding, Names, Scope
from agent.symbols.expressions import (
    FUNCTIONS,
    MAX_ALTERNATIVES,
    SHAPES,
    Expression,
    expressions,
    key_of,
    parts_of,
)
from agent.symbols.grammars import Kind
from agent.symbols.parsing import Tree, lines_of

MAX_NESTING = 40


class Reader:
    """A subclass says which kinds of node open a scope, and handles those that bind a name."""

    def __init__(self, language: str) -> None:
        self.language = language
        self.names = Names()
        self.scope: Scope | None = None
        self._typed: set[str] = set()  # The functions that declare their result.

    def kinds(self) -> Sequence[str]:
        """ast-grep refuses a kind that the language's grammar lacks."""
        raise NotImplementedError

    def handlers(self) -> dict[str, Callable[[SgNode], None]]:
        raise NotImplementedError

    def read(self, tree: Tree) -> Names:
        handlers, opening = self.handlers() | {"return_statement": self._return}, set(self.kinds())
        for node in tree.find(sorted({*handlers, *opening})):
            span, kind = node.range(), node.kind()
            while self.scope and self.scope.end <= span.start.index:
                self.scope = self.scope.outer
            if not node.is_named():  # The keywords `class` and `lambda`.
                continue
            if kind in handlers:
                handlers[kind](node)
            if kind in opening and sum(1 for _ in self.around()) < MAX_NESTING:
                name = node.field("name") or (node.parent() or node).field("name")
                label = name.text()[:200] if name else ""
                self.scope = Scope(span.start.index, span.end.index, key_of(node), kind, label, self.scope)
                self.names.scopes.append(self.scope)
                if kind in FUNCTIONS:
                    self.names.functions.append(lines_of(node))
                    self._result(node)
                self.enter(node)
        return self.names

    def enter(self, node: SgNode) -> None:
        """Binds what a scope brings with it."""

    def around(self) -> Iterator[Scope]:
        scope = self.scope
        while scope:
            yield scope
            scope = scope.outer

    def bind(
        self,
        name: SgNode | None,
        kind: Kind | Literal["import", "local"],
        whole: SgNode,
        values: Sequence[Expression],
        *,
        called: str = "",
        member_of: tuple[str, str] | None = None,
        since: int | None = None,
    ) -> None:
        """`member_of` is a key and a name. A value inside a function is local."""
        if name is None:
            return
        start, (first, last) = name.range().start, lines_of(whole)
        scope = next((each.key for each in self.around() if each.kind not in SHAPES), TOP)
        if kind == "value" and scope != TOP and not member_of:
            kind = "local"
        line = signature_end = start.line + 1
        if kind in ("function", "type") and (body := (whole.field("value") or whole).field("body")):
            signature_end = max((body.prev() or body).range().end.line + 1, line)
            while (before := body.prev()) and before.kind() == "comment":
                body, signature_end = before, max((before.prev() or before).range().end.line + 1, line)
        key, owner = member_of or (scope, "")
        since = whole.range().end.index if since is None else since
        text = called or name.text()[:200]
        lines = line, first, signature_end, last
        binding = Binding(text, kind, *lines, owner, bool(member_of), key, since, tuple(values))
        (self.names.members if member_of else self.names.bound)[key, text].append(binding)
        self.names.declared.add(start.index)
        if kind == "import":
            self.names.import_lines.add(line)

    def imply(self, name: str, values: Sequence[Expression]) -> None:
        """Binds a name that the code does not declare, such as `this`."""
        key = self.scope.key if self.scope else TOP
        self.names.bound[key, name].append(Binding(name, "local", 0, values=tuple(values)))

    def shape(self) -> tuple[str, str] | None:
        """The class or object that the node is directly in."""
        return (self.scope.key, self.scope.name) if self.scope and self.scope.kind in SHAPES else None

    def enclosing_class(self) -> tuple[str, str] | None:
        return next(((each.key, each.name) for each in self.around() if "class" in each.kind), None)

    def _result(self, function: SgNode) -> None:
        if declared := function.field("return_type") or function.field("result"):
            self._typed.add(key_of(function))
            self.names.links[key_of(function)] += expressions(declared, is_type=True)
        elif function.kind() in ("arrow_function", "lambda"):
            self.names.links[key_of(function)] += expressions(function.field("body"))

    def _return(self, node: SgNode) -> None:
        if self.scope and self.scope.key not in self._typed:
            results = self.names.links[self.scope.key]
            if len(results) < MAX_ALTERNATIVES:
                results += [each for value in parts_of(node)[:1] for each in expressions(value)]


def typed_or(node: SgNode, value: SgNode | None) -> list[Expression]:
    return expressions(node.field("type"), is_type=True) or expressions(value)


def imported(module: str, *names: str) -> list[Expression]:
    return [Expression(0, (module, *names))]
