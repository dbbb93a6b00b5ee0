"""Signs checkpoints. The last is also kept outside the database, and nothing that contradicts it is signed."""

import os
import secrets
from base64 import urlsafe_b64decode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from django.conf import settings
from django.db import transaction

from reviews.audit import log, merkle, tree
from reviews.audit.events import Event
from reviews.audit.formats import Note, Receipt, Signer, Unproven, VerifierKey
from reviews.audit.models import Checkpoint, Entry
from reviews.errors import Conflict, Invalid, NotFound


class Contradiction(Conflict):
    code = "log_contradicted"


def signer() -> Signer:
    # As start-up decodes it when it checks the key. This reads both of base64's alphabets.
    return Signer(urlsafe_b64decode(settings.AUDIT_SIGNING_KEY))


def state_file(name: str) -> Path:
    return Path(settings.DATA_DIR) / "audit" / name


def write_whole(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    with partial.open("wb") as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def remembered() -> Note | None:
    path = state_file("checkpoint")
    return Note.parse(path.read_text("utf-8")) if path.exists() else None


def stored() -> Note | None:
    row = Checkpoint.objects.order_by("-size", "-id").first()
    return Note.parse(row.note) if row else None


def key_for(note: Note) -> VerifierKey:
    return signer().key(note.origin)


def _uphold(*notes: Note | None) -> None:
    for note in filter(None, dict.fromkeys(notes)):
        if not key_for(note).signed(note):
            raise Unproven("The last checkpoint was not signed with this server's AUDIT_SIGNING_KEY.")
        if (size := tree.size()) < note.size:
            raise Unproven(f"The log ends before entry {size}, but {note.size} entries were signed.", size)
        if tree.root(note.size) != note.root:
            raise Unproven(f"The log's first {note.size} entries are not the ones that were signed.")


def contradiction() -> str | None:
    """Returns the reason why no checkpoint can be signed, or None. It is cheap enough for a page."""
    try:
        _uphold(remembered(), stored())
    except Unproven as error:
        return str(error)
    return None


def _fresh_origin() -> str:
    return f"{urlsplit(settings.PORTAL_URL).hostname or 'localhost'}/countersign/{secrets.token_hex(4)}"


def _sign(origin: str, last: Note | None, size: int) -> Note:
    note = signer().sign(origin, size, tree.extend(last, size))
    Checkpoint.objects.create(size=size, note=str(note))
    return note


@contextmanager
def _signing() -> Iterator[None]:
    try:
        # Durable, because an entry that could still be rolled back must not be signed.
        with transaction.atomic(durable=True):
            log.lock(log.SIGN_LOCK)
            yield
    except Unproven as error:
        raise Contradiction(
            f"No checkpoint was signed. {error} Run `countersign audit verify`, and see docs/audit-reference.md."
        ) from error


def sign() -> Note:
    """Signs a checkpoint over everything committed so far, or returns the last one if the log has not grown."""
    with _signing():
        kept, note, size = remembered(), stored(), tree.size()
        _uphold(kept, note)
        if not note or note.size < size:
            last = max(filter(None, (kept, note)), key=lambda one: one.size, default=None)
            note = _sign(last.origin if last else _fresh_origin(), last, size)
    _remember(note)
    return note


def _remember(note: Note) -> None:
    """Writes a newer checkpoint to the data directory. Call it after the commit, since its nodes must exist."""
    with transaction.atomic():
        log.lock(log.SIGN_LOCK)
        kept = remembered()
        if not kept or kept.size < note.size:
            write_whole(state_file("checkpoint"), str(note))


def start_new_origin(reason: str = "restore") -> Note:
    """Continues the log under a new name, after it went back in time or its key was changed."""
    path = state_file("checkpoint")
    with _signing():
        last, origin = stored(), _fresh_origin()
        kept = path.read_text("utf-8") if path.exists() else None
        cited = str(last) if last else None
        log.record(
            Event.NEW_ORIGIN,
            reason=reason,
            origin=origin,
            key=str(signer().key(origin)),
            previous_origin=last.origin if last else None,
            previous_checkpoint=cited,
            abandoned_checkpoint=kept if kept != cited else None,
        )
        note = _sign(origin, last, tree.size())
    write_whole(path, str(note))
    return note


def covering(size: int) -> Note:
    note = stored()
    return note if note and note.size >= size else sign()


def _proof(spans: list[merkle.Span]) -> list[bytes]:
    try:
        return tree.hashes(spans)
    except Unproven as error:
        raise Contradiction(str(error)) from error


def inclusion_proof(seq: int, size: int) -> list[bytes]:
    if not 0 <= seq < size <= covering(size).size:
        raise Invalid("The entry must lie within the size, and the size within the log.")
    return _proof(merkle.inclusion_spans(seq, size))


def consistency_proof(old: int, new: int) -> list[bytes]:
    if not 0 < old <= new <= covering(new).size:
        raise Invalid("The old size must be from 1 to the new size, and the new size within the log.")
    return _proof(merkle.consistency_spans(old, new))


def receipt(seq: int, note: Note | None = None) -> Receipt:
    entry = Entry.objects.filter(seq=seq).first()
    if not entry:
        raise NotFound(f"The log has no entry {seq}.")
    note = note or covering(seq + 1)
    made = Receipt(entry.line.encode(), seq, inclusion_proof(seq, note.size), note)
    try:
        made.check(key_for(note))
    except Unproven as error:
        raise Contradiction(f"Entry {seq} is not what was signed. Run `countersign audit verify`.") from error
    return made


def receipts(seqs: Iterable[int], note: Note) -> Iterator[Receipt]:
    """Of many entries, in order, for three queries a batch. The caller checks them."""
    wanted = sorted(seqs)
    for at in range(0, len(wanted), tree.BATCH):
        entries = Entry.objects.filter(seq__in=wanted[at : at + tree.BATCH], seq__lt=note.size).order_by("seq")
        lines = dict(entries.values_list("seq", "line"))
        paths = {seq: merkle.inclusion_spans(seq, note.size) for seq in lines}
        spans = list({span for path in paths.values() for span in path})
        hashes = dict(zip(spans, _proof(spans), strict=True))
        for seq, path in paths.items():
            yield Receipt(lines[seq].encode(), seq, [hashes[span] for span in path], note)
