"""What a judge says of one tree, in the same terms for every language."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Definition:
    """A function, method, class, member of an interface, or variable at the top of a file."""

    key: str
    path: str
    name: str
    owner: str  # The name of its class or receiver, if it has one.
    line: int  # That of its name.
    first: int
    last: int
    is_function: bool  # It has a body, and is not inside another function.
    overrides: Sequence[str] = ()  # The keys of the methods through which it can be called.


@dataclass(frozen=True)
class Use:
    path: str
    line: int  # That of the name.
    name: str
    is_call: bool
    targets: Sequence[str] | None  # Keys. Empty for what is no definition of the tree; None if the judge cannot tell.


class Facts:
    def __init__(self, said: dict[str, Any]) -> None:
        self.definitions = {each["key"]: Definition(**each) for each in said["definitions"]}
        self.names = {each.name for each in self.definitions.values()}
        self.defined_in: dict[str, list[Definition]] = defaultdict(list)
        self.uses_at: dict[tuple[str, int], list[Use]] = defaultdict(list)
        self.uses_of: dict[str, list[Use]] = defaultdict(list)
        self.paths = set(said["paths"])  # The files that the judge read.
        for definition in self.definitions.values():
            self.defined_in[definition.path].append(definition)
        for use in (Use(**each) for each in said["uses"]):
            self.uses_at[use.path, use.line].append(use)
            for key in use.targets or ():
                self.uses_of[key].append(use)

    def called_by(self, use: Use) -> list[Definition]:
        """More than one for overloads, for a receiver of several types, and for a class with its constructor."""
        return [self.definitions[key] for key in use.targets or () if use.is_call and key in self.definitions]
