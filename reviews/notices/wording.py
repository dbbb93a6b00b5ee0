"""What a notice says. Each part is one line of plain text; a channel escapes it for its own markup."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from django.conf import settings
from django.template.defaultfilters import pluralize
from django.utils import timezone
from django.utils.timesince import timeuntil

from reviews.approvals.models import Approval
from reviews.approvals.state import ProposalState, proposal_states
from reviews.notices.audience import lacks_senior, needs_senior
from reviews.notices.models import Notice, Occasion
from reviews.teams.models import User
from reviews.text import shorten

SETTINGS_PATH = "/settings/notifications/"
INVISIBLE_BREAK = "\N{ZERO WIDTH SPACE}"
LONGEST_TITLE = 120


@dataclass(frozen=True)
class Message:
    headline: str
    lines: list[str]
    url: str


def message_for(notice: Notice) -> Message:
    approval = notice.approval
    if approval is None:
        lines = [f"Notices for {notice.user} will arrive here."]
        return Message("A test from Countersign", lines, settings.PORTAL_URL + SETTINGS_PATH)
    lead = {
        Occasion.OPENED: _need(approval),
        Occasion.ASSIGNED: "Assigned to you",
        Occasion.EXPIRING: "Expires soon",
        Occasion.ESCALATED: "Escalated",
    }[Occasion(notice.occasion)]
    headline = f"{lead}: {shorten(one_line(approval.title), LONGEST_TITLE)}"
    lines = [_asker(approval)]
    if approval.severities and not approval.is_reply:
        lines.append(count_of_findings(approval))
    states = proposal_states(approval)
    if notice.occasion == Occasion.ESCALATED:
        lines += _escalation(approval, states)
    if any(_must_sign_again(notice.user, each) for each in states):
        lines.append("An edit voided your signature.")
    lines.append(_deadline(approval, ZoneInfo(notice.user.time_zone)))
    return Message(headline, [one_line(line) for line in lines], approval.url)


def count_of_findings(approval: Approval) -> str:
    counts = ", ".join(f"{count} {severity}" for severity, count in approval.severities.items())
    return f"Finding{pluralize(sum(approval.severities.values()))}: {counts}."


def _need(approval: Approval) -> str:
    if approval.is_reply:
        return "Answer needed"
    if approval.context.get("after_the_fact") and not approval.agent:
        return "Review needed after the fact"
    return "Approval needed" if approval.agent else "Review needed"


def _escalation(approval: Approval, states: Sequence[ProposalState]) -> list[str]:
    if lacks_senior(approval, states):
        return [f"It needs a senior, and {approval.team} has none. As an admin, you can name one."]
    lines = ["It cannot go ahead without a senior."] if needs_senior(states) else []
    if approval.assignee:
        lines.append(f"It is assigned to {approval.assignee}. You can reassign it.")
    return lines


def _must_sign_again(user: User, state: ProposalState) -> bool:
    lost = {each.user_id for each in state.voided} - {each.user_id for each in state.signatures}
    return state.is_open and user.pk in lost


def _asker(approval: Approval) -> str:
    context = approval.context
    if approval.agent or "repository" not in context:
        return f"{approval.agent or 'An agent'} waits for a decision from {approval.team}."
    author = f" by {context['author']}" if context.get("author") else ""
    if approval.is_reply:
        return f"A reply to a comment on {context['repository']}#{context.get('number')}{author} waits for an answer."
    number = context.get("number")
    what = f"{context['repository']}#{number}" if number else f"{context['repository']}@{approval.subject[:8]}"
    if context.get("after_the_fact"):
        return f"{what}{author} landed without an approval. Its review after the fact waits for a decision."
    return f"The review of {what}{author} waits for a decision."


def _deadline(approval: Approval, zone: ZoneInfo) -> str:
    soon = (approval.expires_at - timezone.now()).total_seconds() < 60
    left = "under a minute" if soon else timeuntil(approval.expires_at)
    ends = approval.expires_at.astimezone(zone)
    return f"It expires in {left}, on {ends:%a} {ends.day} {ends:%b at %H:%M %Z}. Silence approves nothing."


def one_line(text: str) -> str:
    """The text on one line, without control characters or those that change the direction of what follows."""
    reordering = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
    kept = (" " if unicodedata.category(c) == "Cc" or unicodedata.bidirectional(c) in reordering else c for c in text)
    return " ".join("".join(kept).split())
