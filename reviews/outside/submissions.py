"""An agent's pause as an approval: opened once for each key, withdrawn, or turned into the value to resume with."""

import hashlib
import json
import uuid
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.utils import timezone

from reviews.approvals.access import get_approval
from reviews.approvals.assigning import assignable
from reviews.approvals.deciding import require_pending
from reviews.approvals.models import Approval, DecisionType, Reason
from reviews.approvals.opening import Draft, as_text, open_approval
from reviews.approvals.settling import close_pending
from reviews.approvals.state import ProposalState, proposal_states
from reviews.audit import log
from reviews.audit.erased import erased_secrets
from reviews.errors import Conflict, Forbidden, Invalid, NotFound
from reviews.outside import payloads
from reviews.outside.models import Submission
from reviews.teams.models import Agent, User
from reviews.text import clean, shorten

TITLE_CHARS = 300
EXPIRED = "The request expired before it was approved."
WITHDRAWN = "The request was withdrawn before it was approved."
ERASED = "The text of the request was erased, so it cannot be acted on."


def require_agent(caller: User | Agent, to: str) -> Agent:
    if not isinstance(caller, Agent):
        raise Forbidden(f"Only an outside agent's token can {to}.")
    return caller


def lock_agent(agent: Agent) -> Agent:
    """Locks and rereads the agent. Its row stands in for one that two requests race to create."""
    return Agent.objects.select_for_update(no_key=True).get(pk=agent.pk)


def submit(
    *,
    agent: User | Agent,
    key: str,
    action_requests: Any,
    review_configs: Any,
    assignee: str | None = None,
    expires_in: float | str | None = None,
    title: str = "",
    pause: str | None = None,
) -> tuple[Approval, bool]:
    """Opens the approval, and returns it with whether it is new. Rules may have settled it already."""
    agent = require_agent(agent, "ask for an approval")
    key = payloads.identifier(key, "key")
    pause = "" if pause is None else payloads.identifier(pause, "pause")
    drafts = payloads.drafts_of(action_requests, review_configs, agent.name)
    lifetime = payloads.lifetime(expires_in)
    assignee, title = _one_line(assignee, "assignee"), _one_line(title, "title")
    tools = [[draft.tool, sorted(draft.allowed_decisions), draft.schema] for draft in drafts]
    terms = hashlib.sha256(_canonical([tools, assignee.lower(), lifetime.total_seconds(), title]).encode()).hexdigest()

    with log.atomic():
        agent = lock_agent(agent)  # It may have moved to another team since its token was read.
        if earlier := Submission.objects.select_related("approval").filter(agent=agent, key=key).first():
            if earlier.terms != terms or not _same_text(earlier.approval, drafts):
                raise Conflict(
                    f"This key belongs to approval {earlier.pk}, which has other content. Use a new key.",
                    code="key_reused",
                )
            return earlier.approval, False
        # Refused and not altered, since the agent would run something other than what was approved.
        texts = (text for draft in drafts for text in (as_text(draft.text_arg, draft.args), draft.note))
        erased_secrets().refuse("\n".join([title, *texts]))
        if pause:
            _withdraw_replaced(agent, pause)
        approval = Approval(
            team=agent.team,
            agent=agent,
            thread=str(uuid.uuid4()),
            key=key,
            title=shorten(title or f"{agent.name}: {', '.join(dict.fromkeys(d.tool for d in drafts))}", TITLE_CHARS),
            context={"agent": agent.name},
            assignee=assignable(agent.team, assignee) if assignee else None,
            expires_at=timezone.now() + lifetime,
        )
        open_approval(approval, drafts)
        Submission.objects.create(approval=approval, agent=agent, key=key, pause=pause, terms=terms)
    return approval, True


def _withdraw_replaced(agent: Agent, pause: str) -> None:
    """Its key is freed, so that going back to those arguments asks afresh and gets no rejection."""
    waiting = Approval.objects.filter(agent=agent, status=Approval.Status.PENDING, submission__pause=pause)
    replaced = Approval.objects.filter(pk__in=list(waiting.values_list("pk", flat=True)))
    close_pending(replaced, Approval.Status.CANCELLED, "Its agent asked again with other arguments.")
    Submission.objects.filter(approval__in=replaced.filter(status=Approval.Status.CANCELLED)).delete()


def _one_line(text: Any, where: str) -> str:
    if not isinstance(text, str | None):
        raise Invalid(f"{where} must be text.")
    return shorten(" ".join(clean(text or "").split()), TITLE_CHARS)


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _same_text(approval: Approval, drafts: Sequence[Draft]) -> bool:
    """Tells whether the drafts are the stored ones. No hash is kept for this, since it would outlive an erasure."""
    for state, draft in zip(proposal_states(approval), drafts, strict=True):
        proposal, note = state.original, state.original.note
        if not proposal.draft.erased and _canonical(proposal.args) != _canonical(draft.args):
            return False
        if not (note and note.erased) and (note.body if note else "") != draft.note:
            return False
    return True


def submitted(*, agent: User | Agent, key: str) -> Approval:
    agent = require_agent(agent, "look an approval up by its key")
    if found := Submission.objects.filter(agent=agent, key=payloads.identifier(key, "key")).first():
        return get_approval(agent, found.pk)
    raise NotFound("No approval has that key.")


@log.atomic()
def withdraw(*, agent: User | Agent, approval_id: UUID | str) -> Approval:
    approval = get_approval(agent, approval_id, lock=True)
    require_agent(agent, "withdraw an approval")
    if approval.status != Approval.Status.CANCELLED:
        require_pending(approval)
        close_pending(Approval.objects.filter(pk=approval.pk), Approval.Status.CANCELLED, "Withdrawn by its agent.")
        approval.refresh_from_db(fields=["status", "settled_at"])
    return approval


def resume_value(approval: Approval, states: Sequence[ProposalState]) -> dict[str, Any] | None:
    """Returns the agent's resume value, or None while the approval waits and for the portal's own reviews."""
    if approval.is_pending or approval.is_review:
        return None
    if cause := _why_void(approval, states):
        return {"decisions": [{"type": "reject", "message": _reason(each) or cause} for each in states]}
    return {"decisions": [_decision(each) for each in states]}


def _why_void(approval: Approval, states: Sequence[ProposalState]) -> str | None:
    """Returns the reason why no action may be taken, not even a signed one, or None."""
    if approval.status != Approval.Status.DECIDED:
        return EXPIRED if approval.status == Approval.Status.EXPIRED else WITHDRAWN
    texts = [each.closed_by[0].message if each.outcome == DecisionType.RESPOND else each.final for each in states]
    return ERASED if any(text and text.erased for text in texts) else None


def _reason(state: ProposalState) -> str:
    if state.outcome != DecisionType.REJECT:
        return ""
    rejection = state.closed_by[0]
    if rejection.message:
        return "The reason was erased." if rejection.message.erased else rejection.message.body
    return "" if rejection.reason in ("", Reason.NIT, Reason.OTHER) else str(Reason(rejection.reason).label)


def _decision(state: ProposalState) -> dict[str, Any]:
    if state.outcome == DecisionType.RESPOND:
        return {"type": "respond", "message": state.message}
    if not state.is_signed:
        return {"type": "reject", "message": reason} if (reason := _reason(state)) else {"type": "reject"}
    if state.final == state.original.draft:
        return {"type": "approve"}
    return {"type": "edit", "edited_action": {"name": state.proposal.tool, "args": state.final_args}}
