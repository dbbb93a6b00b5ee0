"""Decides which files are read, and splits them into parts that each fit one conversation."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from agent.contract import Brief
from agent.diff.model import OVER_BUDGET, FileDiff
from agent.diff.notebooks import code_in_diff, is_notebook
from agent.diff.paths import is_test
from agent.diff.render import MAX_LINE_CHARS
from agent.files.ignore import skip_reason

MAX_FILES_IN_PART = 40
_GUTTER_CHARS = 7
_ALL_LINES = range(sys.maxsize)

# A file's index in the diff, then a slice of its lines counted across hunks. Checkpoints hold these, not the lines.
Piece = Sequence[int]
Part = Sequence[Piece]


@dataclass(frozen=True)
class Plan:
    parts: list[list[Piece]]
    left_out: dict[int, str]  # A file's index, and why the model does not get it.


def skipped_files(brief: Brief) -> dict[int, str]:
    reasons = (file.unreadable or skip_reason(file, brief.ignore) for file in brief.files)
    return {index: reason for index, reason in enumerate(reasons) if reason}


def make_plan(
    brief: Brief, skipped: dict[int, str], part_chars: int, only: Mapping[int, Sequence[range]] | None = None
) -> Plan:
    """`only` narrows some files, by index, to these stretches of their lines."""
    left_out = dict(skipped)
    budget = brief.budget_chars
    wanted = [index for index in range(len(brief.files)) if index not in skipped]
    for index in sorted(wanted, key=lambda index: _priority(brief.files[index])):
        size = sum(_cost(text, 1) for hunk in _shown(brief.files[index]) for text in hunk)
        if size > budget:
            left_out[index] = f"{OVER_BUDGET} of {brief.budget_chars:,} characters"
        else:
            budget -= size

    parts: list[list[Piece]] = []
    room = 0
    for index in wanted:
        if index in left_out:
            continue
        stretches = (only or {}).get(index, [_ALL_LINES])
        for start, stop, size in (
            each for lines in stretches for each in _slices(brief.files[index], part_chars, lines)
        ):
            if not parts or size > room or len(parts[-1]) >= MAX_FILES_IN_PART:
                parts.append([])
                room = part_chars
            parts[-1].append([index, start, stop])
            room -= size
    return Plan(parts, left_out)


def _priority(file: FileDiff) -> tuple[bool, bool, bool]:
    """The order in which files get the budget. Past it, deleted files go first, then prose, then tests."""
    return (
        file.status == "deleted",
        file.path.endswith((".md", ".rst", ".txt", ".json", ".csv", ".svg")),
        is_test(file.path),
    )


def _shown(file: FileDiff) -> Iterator[Iterable[str | None]]:
    """For each hunk, the text of each line, or None for one that the model is not shown."""
    if is_notebook(file.path):
        return code_in_diff(file)
    return ((line.text for line in hunk.lines) for hunk in file.hunks)


def has_cut_lines(file: FileDiff) -> bool:
    """Whether the model sees only the start of some line."""
    return any(len(text or "") > MAX_LINE_CHARS for hunk in _shown(file) for text in hunk)


def _cost(text: str | None, margin: int) -> int:
    return 0 if text is None else min(len(text), MAX_LINE_CHARS) + margin


def _slices(file: FileDiff, limit: int, lines: range) -> Iterator[tuple[int, int, int]]:
    """Cuts a file between hunks, and a hunk only if it is too large by itself. Yields start, stop and size."""
    start = stop = lines.start
    size = passed = 0
    for hunk, shown in zip(file.hunks, _shown(file), strict=True):
        wanted = islice(shown, max(lines.start - passed, 0), max(lines.stop - passed, 0))
        passed += len(hunk.lines)
        if not (costs := [_cost(text, _GUTTER_CHARS) for text in wanted]):
            continue
        for cost, must_fit in zip(costs, [sum(costs), *costs[1:]], strict=True):
            if size and size + must_fit > limit:
                yield start, stop, size
                start, size = stop, 0
            stop, size = stop + 1, size + cost
    yield start, stop, size
