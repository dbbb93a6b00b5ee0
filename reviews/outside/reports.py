"""Stores an agent's reports of its actions, so that the log shows an approved action that then failed."""

from uuid import UUID

from reviews.approvals.access import get_approval
from reviews.approvals.choices import MAX_MESSAGE_CHARS, tidy
from reviews.approvals.models import Approval, Proposal
from reviews.audit import log
from reviews.audit.events import Event, Outcome
from reviews.audit.texts import store_text
from reviews.errors import Conflict, Invalid
from reviews.outside.models import Report
from reviews.outside.submissions import require_agent
from reviews.teams.models import Agent, User
from reviews.text import shorten

MAX_REPORTS = 1000


@log.atomic()
def store_report(
    *, agent: User | Agent, approval_id: UUID | str, outcome: str, proposal: UUID | str | None = None, message: str = ""
) -> tuple[Report, bool]:
    """Stores a report, and returns it with whether it is new. Repeating the last report on a proposal adds nothing."""
    approval = get_approval(agent, approval_id, lock=True)
    agent = require_agent(agent, "report on an approval")
    message = shorten(tidy(message).strip(), MAX_MESSAGE_CHARS)
    if outcome not in Report.Outcome.values:
        raise Invalid(f"outcome is {' or '.join(Report.Outcome.values)}.")
    if approval.is_pending:
        raise Conflict("This approval is still waiting, so there is nothing to report yet.", code="pending")
    about = _proposal_of(approval, proposal) if proposal else None

    last = approval.reports.filter(proposal=about).select_related("message").last()
    if last and last.outcome == outcome and (last.message.content if last.message else "") in (message, None):
        return last, False
    if approval.reports.count() >= MAX_REPORTS:
        raise Conflict(f"An approval can have at most {MAX_REPORTS:,} reports.", code="too_many_reports")
    made = approval.reports.create(proposal=about, outcome=outcome, message=store_text(message) if message else None)
    log.record(
        Event.ACTION_REPORTED,
        actor=agent.as_actor(),
        outcome=Outcome.FAILED if outcome == Report.Outcome.FAILED else Outcome.OK,
        about=approval.about,
        result=outcome,
        message=made.message,
        **({"proposal": about.pk, "tool": about.tool} if about else {}),
    )
    return made, True


def _proposal_of(approval: Approval, proposal_id: UUID | str) -> Proposal:
    for proposal in approval.proposals.all():
        if str(proposal.pk) == str(proposal_id):
            return proposal
    raise Invalid(f"This approval has no proposal {str(proposal_id)!r}.")
