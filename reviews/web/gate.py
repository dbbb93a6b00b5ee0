"""A pull request's gate, as its own page and its reviews' pages show it."""

from dataclasses import dataclass

from reviews.gate.models import Gate
from reviews.gate.state import GateState, gate_of, notes_on
from reviews.pulls.models import PullRequest


@dataclass(frozen=True)
class ShownGate:
    state: GateState
    notes: list[str]
    error: str  # Why the host has not been told.


def shown_gate(pull: PullRequest) -> ShownGate | None:
    if not pull.repository.is_gated or pull.state != "open":
        return None
    state, error = gate_of(pull), Gate.objects.filter(pull=pull).values_list("error", flat=True).first()
    return ShownGate(state, notes_on(state), error or "")
