"""Stores the Merkle tree: leaves on the entries, and the nodes from `LOWEST_STORED` up in rows of their own."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from django.db.models import Max, Q, QuerySet

from reviews.audit import merkle
from reviews.audit.formats import Note, Unproven
from reviews.audit.models import Entry, Node

LOWEST_STORED = 4
BATCH = 1024


def size() -> int:
    last = Entry.objects.aggregate(last=Max("seq"))["last"]
    return 0 if last is None else last + 1


def in_batches(rows: QuerySet[Any, Any], key: str = "seq", size: int = BATCH) -> Iterator[list[Any]]:
    """Yields the rows in order of `key`, which they must have as an attribute.

    Each batch is a query of its own, so a slow reader holds no cursor.
    """
    rest = rows = rows.order_by(key)
    while batch := list(rest[:size]):
        yield batch
        rest = rows.filter(**{f"{key}__gt": getattr(batch[-1], key)})


def one_by_one(rows: QuerySet[Any, Any], key: str, size: int = BATCH) -> Iterator[Any]:
    return chain.from_iterable(in_batches(rows, key, size))


def _subtrees(wanted: Sequence[merkle.Place]) -> dict[merkle.Place, bytes]:
    low = {(level, i): range(i << level, (i + 1) << level) for level, i in wanted if level < LOWEST_STORED}
    levels = {level for level, _ in wanted if level >= LOWEST_STORED}
    high = [Q(level=level, index__in={index for its, index in wanted if its == level}) for level in levels]
    seqs = {seq for span in low.values() for seq in span}
    leaves = dict(Entry.objects.filter(seq__in=seqs).values_list("seq", "leaf"))
    if gone := seqs - leaves.keys():
        raise Unproven(f"Entry {min(gone)} is missing.", min(gone))
    found = {place: merkle.root_of(bytes(leaves[seq]) for seq in span) for place, span in low.items()}
    if high:
        found |= {(node.level, node.index): bytes(node.hash) for node in Node.objects.filter(Q(*high, _connector=Q.OR))}
    if found.keys() != set(wanted):
        raise Unproven("Part of the stored Merkle tree is missing.")
    return found


def hashes(spans: Sequence[merkle.Span]) -> list[bytes]:
    """Returns each span's hash, in two queries whatever the size of the log."""
    subtrees = _subtrees([place for span in spans for place in merkle.places(span)])
    return [merkle.fold([subtrees[place] for place in merkle.places(span)]) for span in spans]


def root(size: int) -> bytes:
    return hashes([(0, size)])[0]


def frontier(last: Note | None) -> merkle.Frontier:
    """Returns the tree's right edge as it was at a checkpoint, having checked it against that checkpoint's root."""
    start = last.size if last else 0
    edge = merkle.places((0, start))
    peaks = _subtrees(edge)
    tree = merkle.Frontier(start, [peaks[place] for place in edge])
    if last and tree.root() != last.root:
        raise Unproven(f"The log's first {start} entries are not the ones that were signed.")
    return tree


def extend(last: Note | None, end: int) -> bytes:
    """Grow the tree from a checkpoint to `end` entries, store the nodes that this completes, and return the root."""
    tree = frontier(last)
    start = tree.size
    for batch in in_batches(Entry.objects.filter(seq__gte=start, seq__lt=end).values_list("seq", "leaf", named=True)):
        completed: dict[merkle.Place, bytes] = {}
        for seq, leaf in batch:
            if seq != tree.size:
                raise Unproven(f"Entry {tree.size} is missing.", tree.size)
            tree.push(bytes(leaf), completed)
        nodes = [
            Node(level=level, index=i, hash=one) for (level, i), one in completed.items() if level >= LOWEST_STORED
        ]
        Node.objects.bulk_create(nodes, ignore_conflicts=True)
    if tree.size != end:
        raise Unproven(f"Entry {tree.size} is missing.", tree.size)
    return tree.root()
