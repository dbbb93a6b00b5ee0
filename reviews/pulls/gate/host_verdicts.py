"""Lifts a verdict on the host that no longer stands here."""

from reviews.audit import log
from reviews.audit.events import Event
from reviews.database import release_connection
from reviews.hosts.protocol import Pull, Verdict
from reviews.pulls.gate.state import GateState
from reviews.pulls.models import Gate, Review

LIFTED: dict[str, str] = {
    Verdict.APPROVE: "This approval, signed in Countersign, no longer applies to the pull request as it now is.",
    Verdict.REQUEST_CHANGES: "This request for changes was lifted in Countersign.",
}


def has_verdict_to_lift(gate: Gate, state: GateState) -> bool:
    if any(each.status == Review.Status.POSTING for each in state.reviews):
        return False  # That post may bring the verdict that replaces this one, and marks the gate due when it ends.
    return bool(_outdated(state) or (gate.recovered_review and not state.is_blocked))


def lift_verdicts(gate: Gate, state: GateState) -> None:
    row = gate.pull
    for review in _outdated(state):
        _lift(gate, review.as_reviewed, review.posted_id, review.host_verdict)
        with log.atomic():
            verdict = review.host_verdict
            review.change(host_verdict="")
            log.record(Event.VERDICT_LIFTED, about=review.about, verdict=verdict, host_review=review.posted_id)
    if (host_review := gate.recovered_review) and not state.is_blocked:
        verdict = Verdict.REQUEST_CHANGES.value
        _lift(gate, Pull(row.ref, "open", row.head_sha, "", row.title, url=row.url), host_review, verdict)
        with log.atomic():
            gate.store(recovered_review="")
            log.record(Event.VERDICT_LIFTED, about=row.about, verdict=verdict, host_review=host_review)


def _lift(gate: Gate, pull: Pull, host_review: str, verdict: str) -> None:
    host = gate.pull.repository.host()
    release_connection()
    host.lift_verdict(pull, host_review, LIFTED[verdict])


def _outdated(state: GateState) -> list[Review]:
    stands = {Verdict.APPROVE: state.is_approved or _may_be_carried(state), Verdict.REQUEST_CHANGES: state.is_blocked}
    return [each for each in state.reviews if each.host_verdict and not stands[Verdict(each.host_verdict)]]


def _may_be_carried(state: GateState) -> bool:
    """Whether the revision is about to be examined, and may turn out to be the change that was approved."""
    if state.is_blocked or (state.revision and state.revision.is_examined):
        return False
    is_drafting = state.review is not None and state.review.status in (Review.Status.QUEUED, Review.Status.DRAFTING)
    return state.awaits_examination or is_drafting
