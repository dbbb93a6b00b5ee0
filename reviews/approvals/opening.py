"""Opening an approval and adding to it. Policy runs here, once for each proposal, and its outcome is stored."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from django.utils import timezone

from reviews.approvals.evidence import proposal_facts, record_decisions
from reviews.approvals.models import UNASKED_KEY, Approval, Decision, Proposal, Rule
from reviews.approvals.policy import AUTOMATIC, Policy
from reviews.approvals.routing import routed_names
from reviews.approvals.settling import settle_if_complete
from reviews.approvals.state import ProposalState, digest_of, proposal_states
from reviews.audit import log
from reviews.audit.erased import Erased, erased_secrets
from reviews.audit.events import Event
from reviews.audit.models import Text
from reviews.audit.origin import Actor
from reviews.audit.texts import store_text, unsaved

RULE_ROLE = "rule"
FOR_PEOPLE = "for_people"  # In an unasked approval's context: the positions of the drafts that no rule may decide.


@dataclass(frozen=True)
class Draft:
    """A proposal before it is stored. With `text_arg`, that argument alone is free text and can be edited."""

    tool: str
    source: str
    args: Mapping[str, Any]
    allowed_decisions: Sequence[str]
    text_arg: str = ""
    note: str = ""
    citations: str = ""
    schema: Mapping[str, Any] | None = field(default=None)
    fingerprint: str = ""
    can_redraft: bool = False
    may_be_automatic: bool = True


def as_text(text_arg: str, args: Mapping[str, Any]) -> str:
    return str(args[text_arg]) if text_arg else json.dumps(args, indent=2, ensure_ascii=False)


@log.atomic(savepoint=False)
def open_approval(approval: Approval, drafts: Sequence[Draft], *, paths: Sequence[str] = ()) -> Approval:
    """Saves the unsaved `approval`. Rules may have settled it by the time this returns."""
    _propose(approval, [], drafts, paths, Event.APPROVAL_OPENED)
    return approval


@log.atomic(savepoint=False)
def open_unasked(approval: Approval, drafts: Sequence[Draft]) -> Approval:
    """Saves the unsaved `approval` only to hold the drafts. No rule judges them, and nobody is asked."""
    approval.status, approval.key = Approval.Status.UNASKED, UNASKED_KEY + approval.key
    _propose(approval, [], drafts, (), Event.APPROVAL_UNASKED)
    return approval


def take_back(approval: Approval) -> tuple[str, list[Draft]]:
    """Ends an unasked approval, and returns the key and the drafts for the one that asks.

    A proposal never changes, so only a new one can be judged by the rules as they stand when people are asked.
    """
    approval.status, approval.settled_at = Approval.Status.REPLACED, timezone.now()
    approval.save(update_fields=["status", "settled_at"])
    for_people = approval.context.get(FOR_PEOPLE, ())
    proposals = (each.proposal for each in proposal_states(approval))
    drafts = [_as_draft(each, may_be_automatic=each.position not in for_people) for each in proposals]
    return approval.key.removeprefix(UNASKED_KEY), drafts


def _as_draft(proposal: Proposal, *, may_be_automatic: bool) -> Draft:
    same = ("tool", "source", "args", "allowed_decisions", "text_arg", "schema", "fingerprint", "can_redraft")
    return Draft(
        **{name: getattr(proposal, name) for name in same},
        note=proposal.note.body if proposal.note else "",
        citations=proposal.citations.body if proposal.citations and not proposal.citations.erased else "",
        may_be_automatic=may_be_automatic,
    )


@log.atomic(savepoint=False)
def add_proposals(approval: Approval, drafts: Sequence[Draft], *, paths: Sequence[str] = ()) -> None:
    """Adds to an approval, which the caller has locked and seen to be open."""
    _propose(approval, proposal_states(approval), drafts, paths, Event.APPROVAL_CHANGED)


def _propose(
    approval: Approval, earlier: list[ProposalState], drafts: Sequence[Draft], paths: Sequence[str], event: Event
) -> None:
    policy = Policy(approval, paths)
    added = []
    automatic: dict[Rule, list[ProposalState]] = defaultdict(list)
    erased = erased_secrets()
    for position, draft in enumerate((_without(erased, each) for each in drafts), len(earlier)):
        proposal = unsaved_proposal(approval, position, draft)
        added.append(ProposalState([proposal], []))
        if approval.is_unasked:
            if not draft.may_be_automatic:
                approval.context.setdefault(FOR_PEOPLE, []).append(position)
            continue
        ruling = policy.judge(proposal, draft.args, may_decide=draft.may_be_automatic)
        ruling.apply_to(proposal)
        if ruling.rule and ruling.action in AUTOMATIC:
            automatic[ruling.rule].append(added[-1])

    proposals = [each.proposal for each in added]
    current = [each.proposal for each in earlier] + proposals
    approval.kind = current[0].kind if current else approval.kind
    summarise(approval, current)
    approval.save(force_insert=event != Event.APPROVAL_CHANGED)
    Text.objects.bulk_create(text for each in proposals for text in (each.draft, each.note, each.citations) if text)
    Proposal.objects.bulk_create(proposals)
    routing: dict[str, Any] = {"routed_to": routed_names(approval)} if approval.routed_to else {}
    log.record(
        event,
        about=approval.about,
        digest=approval.digest,
        commit=approval.subject,
        expires_at=None if approval.is_unasked else approval.expires_at,
        assignee=approval.assignee and approval.assignee.username,
        proposals=[proposal_facts(each) for each in proposals],
        **routing,
    )
    for rule, matched in automatic.items():
        _decide_by_rule(approval, rule, matched)
    settle_if_complete(approval, earlier + added)


def _without(erased: Erased, draft: Draft) -> Draft:
    text = {draft.text_arg: erased.removed_from(str(draft.args[draft.text_arg]))} if draft.text_arg else {}
    note, citations = erased.removed_from(draft.note), erased.removed_from(draft.citations)
    return replace(draft, args={**draft.args, **text}, note=note, citations=citations)


def summarise(approval: Approval, current: Sequence[Proposal]) -> None:
    """Sets the approval's digest and its count of severities from its current proposals."""
    approval.digest = digest_of(approval.subject, current)
    approval.severities = Counter(each.details["severity"] for each in current if each.details.get("severity"))


def unsaved_proposal(approval: Approval, position: int, draft: Draft) -> Proposal:
    return Proposal(
        approval=approval,
        position=position,
        tool=draft.tool,
        source=draft.source,
        text_arg=draft.text_arg,
        draft=unsaved(as_text(draft.text_arg, draft.args)),
        note=unsaved(draft.note) if draft.note else None,
        citations=unsaved(draft.citations) if draft.citations else None,
        details={name: value for name, value in draft.args.items() if draft.text_arg and name != draft.text_arg},
        fingerprint=draft.fingerprint,
        schema=draft.schema,
        allowed_decisions=list(draft.allowed_decisions),
        can_redraft=draft.can_redraft,
    )


def _decide_by_rule(approval: Approval, rule: Rule, matched: Sequence[ProposalState]) -> None:
    actor = Actor(name=f"rule:{rule.name}", role=RULE_ROLE)
    approves = rule.action == Rule.Action.APPROVE
    message = None if approves else store_text(f"Rejected by the rule “{rule.name}”.")
    for each in matched:
        each.decisions.append(
            Decision(
                proposal=each.proposal,
                type=rule.action,
                decided_by=actor.name,
                role=actor.role,
                digest=approval.digest,
                final=each.proposal.draft if approves else None,
                message=message,
            )
        )
    decisions = Decision.objects.bulk_create(each.decisions[0] for each in matched)
    record_decisions(approval, actor, decisions, rule=matched[0].proposal.policy)
