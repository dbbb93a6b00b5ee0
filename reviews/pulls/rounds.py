"""A review's pauses, and what their stored decisions mean. A verdict is a proposal like any other."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent.contract import Answer, SentBack
from reviews.approvals.models import LEAD_SOURCE, VERDICT_TOOL, Approval, Decision, DecisionType, Kind
from reviews.approvals.opening import Draft
from reviews.approvals.state import ProposalState, proposal_states_by_approval
from reviews.hosts.protocol import Verdict
from reviews.pulls.drafts import finding_of
from reviews.pulls.models import Review

SIGNING_KEY = "signing-"  # Begins the key of a round that the graph did not ask for.
PORTAL_SOURCE = "countersign"  # The source of a request for a sign-off.
VERDICT_LABELS = {Verdict.COMMENT: "Comment", Verdict.APPROVE: "Approve", Verdict.REQUEST_CHANGES: "Request changes"}
_BY_STRICTNESS = [Verdict.COMMENT, Verdict.APPROVE, Verdict.REQUEST_CHANGES]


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


def rounds_of(*reviews: Review) -> list[Round]:
    """Every pause of these reviews, oldest first."""
    threads = [str(review.pk) for review in reviews if review.approval_id]
    if not threads:
        return []
    approvals = Approval.objects.select_related("team", "assignee").filter(thread__in=threads).exclude(kind=Kind.REPLY)
    approvals = approvals.exclude(status=Approval.Status.REPLACED)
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


@dataclass(frozen=True)
class SignedVerdict:
    state: ProposalState

    @property
    def verdict(self) -> Verdict:
        return verdict_in(self.state)


def verdict_draft(verdict: Verdict, source: str = LEAD_SOURCE) -> Draft:
    """The verdict itself is among the details, which cannot be edited or erased. The text is only its label."""
    return Draft(
        tool=VERDICT_TOOL,
        source=source,
        args={"body": VERDICT_LABELS[verdict], "verdict": verdict.value},
        text_arg="body",
        allowed_decisions=[DecisionType.APPROVE, DecisionType.REJECT],
        may_be_automatic=False,
    )


def verdict_in(state: ProposalState) -> Verdict:
    return Verdict(state.proposal.details["verdict"])


def _newest_by_signer(round_: Round) -> dict[int | None, SignedVerdict]:
    signed = [SignedVerdict(each) for each in round_.states if each.proposal.kind == Kind.VERDICT and each.is_signed]
    return {each.state.closed_by[0].user_id: each for each in signed}


def verdict_given(round_: Round) -> SignedVerdict | None:
    """The round's signed verdict. A person's later one replaces their earlier, and among people the stricter wins."""
    return max(_newest_by_signer(round_).values(), key=lambda each: _BY_STRICTNESS.index(each.verdict), default=None)


def approvals_in(round_: Round) -> list[Decision]:
    """Each signature on the approvals that stand in the round."""
    approvals = (each for each in _newest_by_signer(round_).values() if each.verdict == Verdict.APPROVE)
    return [signature for each in approvals for signature in each.state.closed_by]


def verdict_of(rounds: Sequence[Round]) -> SignedVerdict | None:
    """A review's verdict. A request for changes lasts until an approval, and an approval only until the next round."""
    found = None
    for round_ in rounds:
        if round_.is_decided and round_.is_decided_by_a_person:
            given = verdict_given(round_)
            is_blocked = found is not None and found.verdict == Verdict.REQUEST_CHANGES
            if not is_blocked or (given and given.verdict != Verdict.COMMENT):
                found = given
    return found


def verdict_to_post(rounds: Sequence[Round]) -> Verdict:
    given = verdict_of(rounds)
    return given.verdict if given else Verdict.COMMENT


def verdict_after(rounds: Sequence[Round], user_id: int, verdict: Verdict) -> Verdict:
    """What is posted if this person decides the last round with `verdict`. A comment adds no verdict of its own."""
    given = {signer: each.verdict for signer, each in _newest_by_signer(rounds[-1]).items()}
    if verdict != Verdict.COMMENT:
        given[user_id] = verdict
    strictest = max(given.values(), key=_BY_STRICTNESS.index, default=Verdict.COMMENT)
    is_blocked = verdict_to_post(rounds[:-1]) == Verdict.REQUEST_CHANGES
    return Verdict.REQUEST_CHANGES if is_blocked and strictest == Verdict.COMMENT else strictest


def has_something_to_post(rounds: list[Round]) -> bool:
    return bool(signed_comments(rounds)) or verdict_to_post(rounds) != Verdict.COMMENT
