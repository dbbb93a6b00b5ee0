"""Keeps each witness's latest cosignature, and puts it on the checkpoints and receipts that are handed out."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from reviews.audit import checkpoints, log
from reviews.audit.cosignatures import Cosignature, Witness
from reviews.audit.events import Event, Outcome
from reviews.audit.formats import Note, Receipt
from reviews.audit.models import WitnessState
from reviews.audit.witness_client import Answer, Down, Refused, add_checkpoint

logger = logging.getLogger(__name__)

ASK_AGAIN_AFTER = timedelta(hours=1)  # While the log is idle, so that an outage or a refusal still shows.


def states() -> dict[Witness, WitnessState]:
    """Returns how each configured witness stands. It makes no query when there are none."""
    ids = {witness: witness.key.digest.hex() for witness in settings.AUDIT_WITNESSES}
    stored = WitnessState.objects.in_bulk(ids.values())
    return {one: stored.get(key) or WitnessState(id=key, name=one.key.name) for one, key in ids.items()}


def refusing() -> list[WitnessState]:
    return [state for state in states().values() if state.refusal]


def missing_from(note: Note) -> Iterator[str]:
    """A sentence for each witness that has not cosigned this checkpoint."""
    for witness, state in states().items():
        if not witness.key.cosignature(note):
            reason = state.refusal or state.outage or "It had moved on to a later checkpoint. Try again."
            yield f"Not cosigned by {state.name}. {reason}"


def due(note: Note) -> dict[Witness, WitnessState]:
    stale = timezone.now() - ASK_AGAIN_AFTER
    return {
        witness: state
        for witness, state in states().items()
        if not state.has_cosigned(note) or state.outage or state.refusal or not state.asked_at or state.asked_at < stale
    }


def cosigned(note: Note, *, retry_down: bool = False) -> Note:
    """Asks the witnesses that are due, and returns the checkpoint with the cosignatures that it then has.

    A witness that was down when last asked is passed over unless `retry_down`, so that no page waits for it.
    """
    asked = {witness: state for witness, state in due(note).items() if retry_down or not state.outage}
    sizes = {
        one: state.note.size if state.note and state.note.origin == note.origin else 0 for one, state in asked.items()
    }
    answers = add_checkpoint(note, sizes)
    if answers:
        with log.atomic():  # Together, so that a receipt finds them all on one checkpoint.
            for witness, answer in answers.items():
                _store(asked[witness], note, answer)
    # From the answers as well, since another process may already have stored later ones.
    fresh = [(one.name, one.data) for one in answers.values() if isinstance(one, Cosignature)]
    kept = _with_cosignatures(
        note, (state for one, state in states().items() if not isinstance(answers.get(one), Cosignature))
    )
    return replace(kept, signatures=(*kept.signatures, *fresh))


def receipt(seq: int, *, retry_down: bool = False) -> Receipt:
    """Returns an entry's receipt, against the checkpoint that the most witnesses have cosigned."""
    made = checkpoints.receipt(seq)
    willing = [state for state in states().values() if not state.refusal]
    notes = [
        _with_cosignatures(replace(state.note, signatures=state.note.signatures[:1]), willing)
        for state in willing
        if state.note and state.note.origin == made.note.origin and state.note.size > seq
    ]
    if not any(len(note.signatures) > len(willing) for note in notes):
        notes.insert(0, cosigned(made.note, retry_down=retry_down))
    best = max(notes, key=lambda note: len(note.signatures))
    return replace(made, note=best) if best.body == made.note.body else checkpoints.receipt(seq, best)


def _with_cosignatures(note: Note, among: Iterable[WitnessState]) -> Note:
    theirs = (state.note.signatures[-1] for state in among if state.note and state.has_cosigned(note))
    return replace(note, signatures=(*note.signatures, *theirs))


def _store(seen: WitnessState, note: Note, answer: Answer) -> None:
    WitnessState.objects.bulk_create([seen], ignore_conflicts=True)
    state = WitnessState.objects.select_for_update().get(pk=seen.pk)
    state.asked_at = timezone.now()
    if isinstance(answer, Down):  # Any refusal stands, or cutting a witness off would silence it.
        if not state.outage:
            logger.warning("The witness %s is down. %s", state.name, answer.reason)
        state.outage = answer.reason
    elif isinstance(answer, Refused):
        if answer.reason != state.refusal:
            logger.error("The witness %s refused the checkpoint. %s", state.name, answer.reason)
            log.record(
                Event.WITNESS_REFUSED,
                actor=None,
                outcome=Outcome.FAILED,
                witness=state.name,
                problem=answer.reason,
                contradicts=answer.contradicts,
                checkpoint=str(note),
                last_cosigned=state.checkpoint or None,
            )
        state.outage, state.refusal = "", answer.reason
    else:
        state.outage = state.refusal = ""
        if not (state.note and state.note.origin == note.origin and state.note.size > note.size):
            state.checkpoint = str(replace(note, signatures=(*note.signatures, (answer.name, answer.data))))
            state.cosigned_at = answer.time
    state.save()
