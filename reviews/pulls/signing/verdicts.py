"""A verdict is a proposal like any other. This makes one, and reads the signed ones back."""

from collections.abc import Sequence
from dataclasses import dataclass

from reviews.approvals.models import LEAD_SOURCE, VERDICT_TOOL, Decision, DecisionType, Kind
from reviews.approvals.opening import Draft
from reviews.approvals.state import ProposalState
from reviews.hosts.protocol import Verdict
from reviews.pulls.rounds import Round, signed_comments

PORTAL_SOURCE = "countersign"  # The source of a request for a sign-off.
LABELS = {Verdict.COMMENT: "Comment", Verdict.APPROVE: "Approve", Verdict.REQUEST_CHANGES: "Request changes"}
_BY_STRICTNESS = [Verdict.COMMENT, Verdict.APPROVE, Verdict.REQUEST_CHANGES]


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
        args={"body": LABELS[verdict], "verdict": verdict.value},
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
