"""A review's pauses, and what their stored decisions mean for the graph."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import QuerySet

from agent.contract import Answer, SentBack
from reviews.approvals.models import Approval, DecisionType, Kind
from reviews.approvals.state import ProposalState, proposal_states_by_approval
from reviews.prepared import among, prepared
from reviews.pulls.drafting.findings import finding_of
from reviews.pulls.models import Review

SIGNING_KEY = "signing-"  # Begins the key of a round that the graph did not ask for.


@dataclass(frozen=True)
class Round:
    approval: Approval
    states: list[ProposalState]

    @property
    def is_question(self) -> bool:
        return self.approval.is_question

    @property
    def is_decided(self) -> bool:
        return self.approval.status == Approval.Status.DECIDED

    @property
    def is_decided_by_a_person(self) -> bool:
        """Whether a person decided any of it. Answering a question does not count."""
        return not self.is_question and any(one.user_id for each in self.states for one in each.decisions)

    @property
    def is_outside_graph(self) -> bool:
        return self.approval.key.startswith(SIGNING_KEY)

    @property
    def needs_model(self) -> bool:
        return self.is_question or any(each.sent_back for each in self.states)


@prepared
def _approvals_of(threads: list[str]) -> QuerySet[Approval]:
    return Approval.objects.select_related("team", "assignee").filter(among("thread", threads)).exclude(kind=Kind.REPLY)


def rounds_of(*reviews: Review) -> list[Round]:
    """Every pause of these reviews, oldest first."""
    threads = [str(review.pk) for review in reviews if review.approval_id]
    if not threads:
        return []
    approvals = _approvals_of(threads)
    states = proposal_states_by_approval([approval.pk for approval in approvals])
    return [Round(each, states[each.pk]) for each in sorted(approvals, key=lambda each: each.created_at)]


def standing_of(rounds: Sequence[Round]) -> str:
    """A text that changes with each new round, each decision, and the end of a round."""
    if not rounds:
        return ""
    last = rounds[-1]
    return f"{last.approval.pk}:{last.approval.status}:{sum(len(each.decisions) for each in last.states)}"


def signed_comments(rounds: list[Round]) -> list[ProposalState]:
    decided = (each for round_ in rounds if round_.is_decided for each in round_.states)
    return [each for each in decided if each.is_signed and each.proposal.kind == Kind.COMMENT]


def is_ready_to_post(review: Review) -> bool:
    rounds = rounds_of(review)
    return review.post_attempted or bool(rounds and rounds[-1].is_decided and not rounds[-1].needs_model)


def answer_to(rounds: list[Round], interrupt_id: str) -> Answer | None:
    """What to resume the graph with, or None until people have decided exactly this pause."""
    this = next((each for each in rounds if each.approval.key == interrupt_id and each.is_decided), None)
    if this is None:
        return None
    first = this.states[0]
    return Answer(
        publish=bool(signed_comments(rounds)),
        reply=first.message if first.outcome == DecisionType.RESPOND else None,
        sent_back=[SentBack(finding_of(each.original), each.message) for each in this.states if each.sent_back],
    )
