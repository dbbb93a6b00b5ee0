"""Decides which passes follow the first look at each part. Web processes import this, for an estimate."""

from collections.abc import Sequence
from hashlib import sha256
from itertools import chain

from agent.contract import EVERY_PATH, SECOND_LOOK, SPECIALISTS, Brief
from agent.diff.model import FileDiff
from agent.diff.notebooks import code_in_diff, is_notebook
from agent.files.ignore import touches_excluded
from agent.files.plan import Part

SMALL_CHANGE_LINES = 100  # Added and removed. Up to here one look is enough.


def _is_for_specialists(file: FileDiff, brief: Brief) -> bool:
    return bool(brief.deep) and touches_excluded(file, brief.deep)


def deep_scope(brief: Brief, files: Sequence[FileDiff]) -> str:
    """EVERY_PATH, a digest of the patterns, or "" if they match none of the files. A later review compares its own."""
    if not any(_is_for_specialists(file, brief) for file in files):
        return ""
    return EVERY_PATH if brief.deep == EVERY_PATH else sha256(brief.deep.encode()).hexdigest()[:12]


def lines_changed(file: FileDiff) -> int:
    """Without a notebook's outputs, which the model is not shown."""
    if not is_notebook(file.path):
        return file.added + file.removed
    shown = zip(file.lines(), chain.from_iterable(code_in_diff(file)), strict=True)
    return sum(line.kind != "context" and text is not None for line, text in shown)


def plan_passes(brief: Brief, parts: Sequence[Part], changed_lines: int) -> dict[str, list[int]]:
    """Each pass that is due, with the numbers of its parts. `changed_lines` are those that the model has not read."""
    is_large = brief.second_look and changed_lines > SMALL_CHANGE_LINES
    deep = [at for at, part in enumerate(parts) if any(_is_for_specialists(brief.files[p[0]], brief) for p in part)]
    due = {SECOND_LOOK: list(range(len(parts))) if is_large else [], **dict.fromkeys(SPECIALISTS, deep)}
    return {name: numbers for name, numbers in due.items() if numbers}
