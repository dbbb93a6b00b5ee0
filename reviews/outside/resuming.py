"""A settled approval, as the value that LangChain's HumanInTheLoopMiddleware resumes with."""

from collections.abc import Sequence
from typing import Any

from reviews.approvals.models import Approval, DecisionType, Reason
from reviews.approvals.standing import Standing

EXPIRED = "The request expired before it was approved."
WITHDRAWN = "The request was withdrawn before it was approved."
ERASED = "The text of the request was erased, so it cannot be acted on."


def resume_of(approval: Approval, standings: Sequence[Standing]) -> dict[str, Any] | None:
    """None while it waits, and for the portal's own reviews."""
    if approval.is_pending or approval.agent_id is None:
        return None
    if cause := _why_void(approval, standings):
        return {"decisions": [{"type": "reject", "message": _reason(each) or cause} for each in standings]}
    return {"decisions": [_decision(each) for each in standings]}


def _why_void(approval: Approval, standings: Sequence[Standing]) -> str | None:
    """Why none of it may be acted on, even what was signed."""
    if approval.status != Approval.Status.DECIDED:
        return EXPIRED if approval.status == Approval.Status.EXPIRED else WITHDRAWN
    texts = [each.closed_by[0].message if each.outcome == DecisionType.RESPOND else each.final for each in standings]
    return ERASED if any(text and text.erased for text in texts) else None


def _reason(standing: Standing) -> str:
    if standing.outcome != DecisionType.REJECT:
        return ""
    rejection = standing.closed_by[0]
    if rejection.message:
        return "The reason was erased." if rejection.message.erased else rejection.message.body
    return "" if rejection.reason in ("", Reason.OTHER) else str(Reason(rejection.reason).label)


def _decision(standing: Standing) -> dict[str, Any]:
    if standing.outcome == DecisionType.RESPOND:
        return {"type": "respond", "message": standing.message}
    if not standing.is_signed:
        return {"type": "reject", "message": reason} if (reason := _reason(standing)) else {"type": "reject"}
    if standing.final == standing.original.draft:
        return {"type": "approve"}
    return {"type": "edit", "edited_action": {"name": standing.proposal.tool, "args": standing.final_args}}
