"""Verifies the live log: all of it, what is new since the last time, or the entries that a page is about to show."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from reviews.audit import checkpoints, live, log, merkle
from reviews.audit.events import Event, Outcome
from reviews.audit.formats import Foreign, Note, Unproven, VerifierKey
from reviews.audit.models import Entry, Text
from reviews.audit.signatures import Pins
from reviews.audit.texts import salted_hash
from reviews.audit.verifier import Progress, Verified
from reviews.database import snapshot
from reviews.oversight.crosscheck import check_stored_decisions
from reviews.oversight.models import latest
from reviews.oversight.passkeys import check_stored_signatures

# Daily runs are a little over a day apart, so this makes every seventh a full one.
FULL_AFTER = timedelta(days=6, hours=12)


@dataclass(frozen=True)
class Baseline:
    note: Note
    entries: int  # Those that it saw, which may be more than its checkpoint covers.
    rows: dict[str, int]  # How many stored rows of each kind those entries record.
    full_seq: int  # The entry of the last full verification.
    full_at: datetime


def baseline() -> Baseline | None:
    """Returns None when a full verification is due. It is after any failure, which a partial one could not clear."""
    last = latest(Event.VERIFIED)
    if not last or last.outcome != Outcome.OK:
        return None
    try:
        facts = last.facts
        full = Entry.objects.get(seq=facts["last_full"]) if "last_full" in facts else last
        found = Baseline(Note.parse(facts["checkpoint"]), facts["entries"], {**facts["rows"]}, full.seq, full.time)
    except (KeyError, TypeError, ValueError, AttributeError, Unproven, Entry.DoesNotExist):
        return None  # It was written by an earlier release, or altered.
    return found if timezone.now() - found.full_at < FULL_AFTER else None


def verify_live(
    key: VerifierKey | None = None,
    since: Note | None = None,
    progress: Progress = lambda *_: None,
    pins: Pins | None = None,
) -> Verified:
    """Verify the log, its texts and the stored decisions, and log the result. Raises Unproven."""
    given: dict[str, Any] = {"key_given": key is not None, "since": since.size if since else None}
    rows: dict[str, int] = {}
    try:
        result = _verify(key, since, progress, rows, pins)
    except Unproven as error:
        # A checkpoint that this log's key did sign is evidence, so a mismatch with one is a failure.
        outcome = "refused" if isinstance(error, Foreign) else "failed"
        if since and outcome == "failed":
            given["outside_checkpoint"] = str(since)
        log.record(Event.VERIFIED, outcome=outcome, problem=str(error), first_bad=error.seq, **given)
        raise
    _record_intact(result, rows, **given)
    return result


def verify_new_entries(progress: Progress = lambda *_: None) -> Verified:
    """Verifies what was written since the last verification, or everything when that is due. Raises Unproven."""
    if base := baseline():
        with suppress(Unproven):  # The full pass finds the same fault, and can say where it is.
            with _snapshot() as kept:
                result = live.verify_after(base.note, kept, progress)
                result.decisions = check_stored_decisions(base.entries, base.rows)
                check_stored_signatures(start=base.entries)
            _record_intact(result, base.rows, from_entry=result.start, last_full=base.full_seq)
            return result
    return verify_live(progress=progress)


def _record_intact(result: Verified, rows: dict[str, int], **facts: Any) -> None:
    counts: dict[str, Any] = {
        "entries": result.entries,
        "decisions": result.decisions,
        "stored_texts": result.texts,
        "rows": rows,
    }
    log.record(Event.VERIFIED, **(counts | facts), checkpoint=str(result.note))


def _verify(
    key: VerifierKey | None, since: Note | None, progress: Progress, rows: dict[str, int], pins: Pins | None
) -> Verified:
    with _snapshot() as kept:
        result = live.verify(kept, key, since, progress)
        result.decisions = check_stored_decisions(0, rows)
        result.passkeys = list(check_stored_signatures(pins).report())
    return result


@contextmanager
def _snapshot() -> Iterator[Note | None]:
    """Signs a checkpoint and opens a snapshot. Yields the data directory's checkpoint, read before it began."""
    with suppress(checkpoints.Contradiction):  # The pass that follows finds the same fault, and can say where it is.
        checkpoints.sign()
    kept = checkpoints.remembered()
    with snapshot():  # Or a decision taken meanwhile would look forged.
        yield kept


def altered_entries(entries: Sequence[Entry], verified: Entry | None) -> dict[int, str]:
    """Returns a warning, by seq, for each entry that lacks its hash or that the latest verification failed at."""
    warnings = {
        entry.seq: "It was altered: it no longer has the hash stored with it."
        for entry in entries
        if merkle.leaf_hash(entry.line.encode()) != bytes(entry.leaf)
    }
    if verified and verified.outcome == Outcome.FAILED and "first_bad" in verified.facts:
        warnings[verified.facts["first_bad"]] = f"The latest verification failed here. {verified.facts['problem']}"
    return warnings


def altered_texts(entries: Sequence[Entry], texts: Mapping[str, Text]) -> dict[int, str]:
    """Returns a warning, by seq, for each entry that cites a text which is gone or lacks its hash."""
    sound = {
        key for key, text in texts.items() if text.erased or salted_hash(bytes(text.salt or b""), text.body) == key
    }
    return {
        entry.seq: "A text that it cites was altered or deleted."
        for entry in entries
        if not sound.issuperset(entry.data.get("texts", ()))
    }
