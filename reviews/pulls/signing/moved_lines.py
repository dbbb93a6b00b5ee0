"""Finds the lines that a comment was written on in the diff of a later commit."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import count, takewhile

from django.db.models import Q

from agent.diff.model import Anchor, FileDiff, Side
from reviews.pulls.models import Review, files_called

NEIGHBOURS = 10  # How many lines on each side tell equal lines apart.
MOST_INSERTED = 200  # A range grows by at most this many lines at each end.
LONG_RANGE = 200  # Past this, difflib passes over common lines, or it would take cubic time.

Lines = Mapping[int, str]


def anchor_in(review: Review, earlier: Review, anchor: Anchor) -> Anchor | None:
    """Where an anchor in the diff of `earlier` is in that of `review`, even if its file has been renamed."""
    for before in files_called(earlier.pk, [anchor.path])[-1:]:
        is_renamed = Q(status="renamed", old_path=before.old_path) | Q(path=before.old_path)
        paths = list(review.files.filter(Q(path=anchor.path) | is_renamed).values_list("path", flat=True))
        for now in files_called(review.pk, [anchor.path] if anchor.path in paths else paths)[-1:]:
            return moved(anchor, before.parsed(), now.parsed())
    return None


def moved(anchor: Anchor, before: FileDiff, now: FileDiff) -> Anchor | None:
    """Finds the range's most telling line, and from there each of its ends. None if its code is gone."""
    old, new = _lines(before, anchor.side), _lines(now, anchor.side)
    numbers = [number for number in old if anchor.first <= number <= anchor.line]
    worded = [number for number in numbers if any(map(str.isalnum, old[number]))] or numbers
    copies = Counter(new.values())
    pivot = min((each for each in worded if copies[old[each]]), key=lambda each: copies[old[each]], default=None)
    if pivot is None:
        return None

    def fit(number: int) -> tuple[int, int]:
        near = (step for step in range(-NEIGHBOURS, NEIGHBOURS + 1) if pivot + step in old)
        alike = (NEIGHBOURS + 1 - abs(step) for step in near if old[pivot + step] == new.get(number + step))
        return sum(alike), -abs(number - pivot)

    def end(step: int, size: int) -> int:
        were, are = _run(old, pivot, step, size + NEIGHBOURS), _run(new, found, step, size + MOST_INSERTED)
        return found + step * _size_now(were, are, size)

    found = max((number for number, text in new.items() if text == old[pivot]), key=fit)
    first, last = end(-1, pivot - numbers[0]), end(1, numbers[-1] - pivot)
    return replace(anchor, path=now.path, line=last, start_line=first if first < last else None)


def _lines(file: FileDiff, side: Side) -> Lines:
    return {number: line.text.strip() for line in file.lines() if (number := line.number(side))}


def _run(lines: Lines, start: int, step: int, most: int) -> list[str]:
    """The lines next to `start` in one direction, as far as their hunk goes."""
    numbers = takewhile(lambda number: number in lines and abs(number - start) <= most, count(start + step, step))
    return [lines[number] for number in numbers]


def _size_now(were: list[str], are: list[str], size: int) -> int:
    """How many of `are` stand where the first `size` of `were` stood."""
    for _, start, stop, new_start, new_stop in SequenceMatcher(None, were, are, size > LONG_RANGE).get_opcodes():
        if start < size <= stop:
            return min(new_start + size - start, new_stop)
    return 0
