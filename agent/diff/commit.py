"""One commit of a change's history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from agent.diff.model import FileDiff


@dataclass(frozen=True)
class Commit:
    id: str
    # Its diff, by the id of each parent. A merge's diffs have only the files that differ from every parent.
    # A change's only commit has none, since the change's own diff is the same.
    diffs: Mapping[str, Sequence[FileDiff]]
    message: str
