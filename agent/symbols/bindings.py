"""What each name in one file stands for: its imports, definitions, parameters and variables, scope by scope."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

from agent.symbols.expressions import (
    Expression,
)
from agent.symbols.grammars import Kind

TOP = ""  # The key of the file's own scope.


class Binding(NamedTuple):
    name: str
    kind: Kind | Literal["import", "local"]
    line: int  # Of its name.
    first: int = 0
    body: int = 0  # The last line of its signature.
    last: int = 0
    owner: str = ""  # The name of the type or object that it is a member of.
    is_member: bool = False
    key: str = TOP  # Of the body that holds it.
    since: int = 0  # The offset from which a local name has this meaning.
    values: tuple[Expression, ...] = ()


class Scope(NamedTuple):
    start: int
    end: int
    key: str
    kind: str  # Of its node.
    name: str
    outer: "Scope | None"


@dataclass
class Names:
    """A body's key is its offset. In Go, a type's name is the key of its methods."""

    scopes: list[Scope] = field(default_factory=list)
    bound: dict[tuple[str, str], list[Binding]] = field(default_factory=partial(defaultdict, list))  # By key and name.
    members: dict[tuple[str, str], list[Binding]] = field(default_factory=partial(defaultdict, list))
    # A shape's bases, a function's results and parameters' types, and under TOP the modules that are imported whole.
    links: dict[str, list[Expression]] = field(default_factory=partial(defaultdict, list))
    declared: set[int] = field(default_factory=set)  # The offsets of the names that are being bound.
    import_lines: set[int] = field(default_factory=set)
    functions: list[tuple[int, int]] = field(default_factory=list)  # The first and last line of each.

    def scopes_at(self, offset: int) -> Iterator[Scope]:
        """From the innermost."""
        before = bisect_right(self.scopes, offset, key=lambda scope: scope.start)
        scope = self.scopes[before - 1] if before else None
        while scope:
            if offset < scope.end:
                yield scope
            scope = scope.outer

    def all(self) -> Iterator[Binding]:
        return (each for table in (self.bound, self.members) for group in table.values() for each in group)
