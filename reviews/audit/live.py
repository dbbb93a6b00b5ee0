"""Verifies the log where it lives, and with it all that is derived from it: columns, tree, search links and texts."""

import heapq
import json
from collections.abc import Iterator
from typing import Any

from django.db.models import Exists, OuterRef, Q

from reviews.audit import checkpoints, log, merkle, tree, verifier
from reviews.audit.events import Event
from reviews.audit.formats import Foreign, Note, Unproven, VerifierKey
from reviews.audit.models import Checkpoint, Entry, Mention, Node, Text
from reviews.audit.texts import SALT_SIZE, salted_hash
from reviews.audit.verifier import Progress, Verified
from reviews.audit.words import vector


def verify(kept: Note | None, key: VerifierKey | None, since: Note | None, progress: Progress) -> Verified:
    """Verifies the stored log. `kept` is the data directory's checkpoint, read before the caller's snapshot began."""
    note = kept or checkpoints.stored()
    if not note:
        raise Unproven("No checkpoint could be signed for this log.")
    key = key or checkpoints.key_for(note)
    if not key.named(note.origin).signed(note):
        fault = Foreign if checkpoints.key_for(note).signed(note) else Unproven
        raise fault(f"The last checkpoint was not signed with the key {key}.")
    if since:
        verifier.check_earlier(since, key)
    result = Verified(note, key)
    outside = sorted(filter(None, (since, note)), key=lambda one: one.size)
    notes = heapq.merge(_stored_notes(key.named(note.origin)), outside, key=lambda one: one.size)
    derived: list[Unproven] = []
    try:
        verifier.check_entries(_lines(note.size, derived), notes, result, progress)
    except Unproven as error:
        raise verifier.explained(error, since, note) from None
    if derived:
        raise derived[0]
    for origin in (key.name, since.origin if since else note.origin):
        verifier.check_origin(origin, result)
    result.texts = _check_texts()
    return result


def verify_after(base: Note, kept: Note | None, progress: Progress) -> Verified:
    """Verifies that the log extends `base`, and reads only the later entries and the texts that they cite."""
    note = kept or checkpoints.stored()
    if not (note and (key := checkpoints.key_for(note)).signed(note) and key.signed(base)):
        raise Unproven("The log's origin or key has changed since the last verification.")
    result = Verified(note, key, start=base.size)
    notes = heapq.merge(_stored_notes(key, base.size), [note], key=lambda one: one.size)
    leaf = Entry.objects.filter(seq=base.size - 1).values_list("leaf", flat=True).first()
    derived: list[Unproven] = []
    lines = _lines(note.size, derived, base)
    verifier.check_entries(lines, notes, result, progress, resume=(tree.frontier(base), bytes(leaf or b"")))
    if derived:
        raise derived[0]
    result.texts = _check_texts(Q(pk__in=Mention.objects.filter(seq__gte=base.size).values("text_id")))
    return result


def _stored_notes(key: VerifierKey, smallest: int = 0) -> Iterator[Note]:
    rows = Checkpoint.objects.filter(size__gte=smallest) if smallest else Checkpoint.objects.all()
    for row in tree.one_by_one(rows, "id"):
        note = Note.parse(row.note)
        if note.origin == key.name and not key.signed(note):  # An earlier origin may have had another key.
            raise Unproven(f"The stored checkpoint of {note.size} entries has a false signature.")
        yield note


def _lines(signed: int, derived: list[Unproven], after: Note | None = None) -> Iterator[bytes]:
    """Yields each entry's line, and collects the faults of derived data in `derived`.

    Those are raised later, since a fault in the entries themselves would explain them better.
    """
    frontier = tree.frontier(after)
    entries = Entry.objects.filter(seq__gte=after.size) if after else Entry.objects.all()
    for batch in tree.in_batches(entries.values_list(named=True)):
        completed: dict[merkle.Place, bytes] = {}
        for row in batch:
            line = row.line.encode()
            if row.seq == frontier.size and merkle.leaf_hash(line) != row.leaf:
                raise Unproven(f"Entry {row.seq} was altered: it no longer has the hash stored with it.", row.seq)
            frontier.push(bytes(row.leaf), completed)
            yield line
        if not derived:
            try:
                _check_rows(batch)
                _check_nodes({(lv, i): one for (lv, i), one in completed.items() if (i + 1) << lv <= signed})
            except Unproven as error:
                derived.append(error)


def _check_rows(batch: list[Any]) -> None:
    cited = set()
    for row in batch:
        data = json.loads(row.line)
        try:
            wrong = [name for name, value in log.columns_of(data).items() if getattr(row, name) != value]
        except (KeyError, TypeError, ValueError):
            raise Unproven(f"Entry {row.seq} was not written by this server.", row.seq) from None
        if wrong:
            raise Unproven(f"Entry {row.seq} is filed under a false {wrong[0]}, which hides it from filters.", row.seq)
        cited |= {(row.seq, text) for text in data.get("texts", ())}
    present = set(Text.objects.filter(pk__in={text for _, text in cited}).values_list("pk", flat=True))
    if lost := [seq for seq, text in cited if text not in present]:
        raise Unproven(f"A text that entry {min(lost)} cites was deleted.", min(lost))
    linked = set(Mention.objects.filter(seq__range=(batch[0].seq, batch[-1].seq)).values_list("seq", "text_id"))
    if linked != cited:
        seq = min(linked ^ cited)[0]
        raise Unproven(f"The search links of entry {seq} were altered.", seq)


def _check_nodes(completed: dict[merkle.Place, bytes]) -> None:
    wanted = {place: one for place, one in completed.items() if place[0] >= tree.LOWEST_STORED}
    levels = [Q(level=level, index__in=[i for lv, i in wanted if lv == level]) for level in {lv for lv, _ in wanted}]
    nodes = Node.objects.filter(Q(*levels, _connector=Q.OR)) if levels else ()
    if {(node.level, node.index): bytes(node.hash) for node in nodes} != wanted:
        raise Unproven("The stored Merkle tree was altered, so receipts and proofs made from it will not check.")


def _check_texts(*among: Q) -> int:
    erased = {text for entry in Entry.objects.filter(type=Event.ERASED) for text in entry.facts.get("erased", ())}
    count = 0
    # Retention blanks texts that no entry cites, such as quoted code. The log does not vouch for those.
    vouched_for = Q(content__isnull=False) | Q(Exists(Mention.objects.filter(text=OuterRef("pk"))))
    texts = Text.objects.filter(vouched_for, *among).values_list("id", "salt", "content", "words", named=True)
    for key, salt, content, words in tree.one_by_one(texts, "id", 200):
        count += 1
        if content is None:
            fault = "" if key in erased else "was erased, and the log has no record of that"
        elif len(salt or b"") != SALT_SIZE or salted_hash(bytes(salt), content) != key or vector(content) != words:
            fault = "was altered"
        else:
            fault = ""
        if fault:
            seq = Mention.objects.filter(text_id=key).order_by("seq").values_list("seq", flat=True).first()
            which = f"The stored text {key}" if seq is None else f"A text that entry {seq} cites"
            raise Unproven(f"{which} {fault}.", seq)
    return count
