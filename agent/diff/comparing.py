"""Compares one file's diff with the diff that it had before a push.

It goes by text, and never by commits or line numbers, so a rebase, a squash or another base branch changes nothing by
itself. Unchanged lines count too: they show that a line has moved, or that the base has edited its neighbours.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from agent.diff.model import FileDiff

_PASSES = 4  # Each takes about linear time, where difflib's matching is cubic at worst.


@dataclass(frozen=True)
class Difference:
    """Positions among lines. A diff's are counted across hunks. Either range can be empty."""

    before: range
    after: range


def differences(before: FileDiff, after: FileDiff) -> list[Difference]:
    if before.patch == after.patch:
        return []
    old, new = ([f"{line.kind[0]}{line.text}" for line in file.lines()] for file in (before, after))
    return list(compare(old, new))


def compare(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[Difference]:
    """Where two sequences differ, in order. All that lies between the differences is equal."""
    return _narrowed(old, new, range(len(old)), range(len(new)), _PASSES)


def _narrowed(
    old: Sequence[Hashable], new: Sequence[Hashable], before: range, after: range, passes: int
) -> Iterator[Difference]:
    """Trims the equal ends, splits the rest at the lines that each side has once, and does the same to each piece."""
    head = _equal_run(old, new, before, after)
    tail = _equal_run(old, new, before[head:][::-1], after[head:][::-1])
    before, after = before[head : len(before) - tail], after[head : len(after) - tail]
    if not (passes and before and after and (pairs := _landmarks(old, new, before, after))):
        if before or after:
            yield Difference(before, after)
        return
    old_start, start = before.start, after.start
    for old_stop, stop in [*pairs, (before.stop, after.stop)]:
        if (old_start, start) != (old_stop, stop):
            yield from _narrowed(old, new, range(old_start, old_stop), range(start, stop), passes - 1)
        old_start, start = old_stop + 1, stop + 1


def _equal_run(old: Sequence[Hashable], new: Sequence[Hashable], before: range, after: range) -> int:
    unequal = (count for count, (one, other) in enumerate(zip(before, after, strict=False)) if old[one] != new[other])
    return next(unequal, min(len(before), len(after)))


def _landmarks(old: Sequence[Hashable], new: Sequence[Hashable], before: range, after: range) -> list[tuple[int, int]]:
    """The positions on both sides of as many lines as possible that each has once, and in the same order."""
    old_counts, counts = Counter(old[at] for at in before), Counter(new[at] for at in after)
    places = {old[at]: at for at in before if old_counts[old[at]] == counts[old[at]] == 1}
    pairs = [(places[new[at]], at) for at in after if new[at] in places]
    ends: list[int] = []  # For each length of chain, the pair that ends one earliest.
    previous = []
    for index, (place, _) in enumerate(pairs):
        length = bisect_left(ends, place, key=lambda end: pairs[end][0])
        previous.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [index]
    chain, index = [], ends[-1] if ends else -1
    while index >= 0:
        chain.append(pairs[index])
        index = previous[index]
    return chain[::-1]
