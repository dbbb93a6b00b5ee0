"""A person decides. Pages and the API both come through `decide`."""

import copy
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn
from uuid import UUID

from django.utils import timezone

from reviews.approvals import access, rights
from reviews.approvals.ceremony import Ceremony, fingerprint_in, team_demand
from reviews.approvals.choices import Choice, check_choice, edited_args, tidy
from reviews.approvals.evidence import decided_facts, proposal_facts, record_decisions
from reviews.approvals.joining import check_joined_length
from reviews.approvals.models import VERDICT_TOOL, Approval, Decision, DecisionType, Proposal, Rule
from reviews.approvals.opening import Draft, as_text, summarise, unsaved_proposal
from reviews.approvals.policy import Policy
from reviews.approvals.settling import expire, settle_if_complete
from reviews.approvals.state import SIGNING, ProposalState, deciders, proposal_states
from reviews.audit import log
from reviews.audit.events import Event
from reviews.audit.models import Text
from reviews.audit.texts import store_text
from reviews.errors import Conflict, Forbidden, Invalid, Refusal
from reviews.hosts.protocol import Verdict
from reviews.teams.access import role_in
from reviews.teams.models import Agent, User

Status = Approval.Status
ENDINGS: dict[str, str] = {
    Status.EXPIRED: "This approval expired before anyone decided it.",
    Status.STALE: "A new commit arrived, so this approval no longer applies.",
    Status.CANCELLED: "This approval was cancelled.",
    Status.UNASKED: "These drafts are still with their author. Have the review handed over to decide them.",
    Status.REPLACED: "These drafts were handed over, and are now in the review's newest approval.",
}


def decide(
    *,
    actor: User | Agent,
    approval_id: UUID | str,
    digest: str,
    choices: Sequence[Choice],
    own: Sequence[Draft] = (),
    paths: Sequence[str] = (),
    ceremony: Ceremony | None = None,
    stated: Mapping[str, Any] | None = None,
) -> Approval:
    """Stores one decision for each open proposal that the actor may decide, or none at all.

    `own` are proposals that the actor adds and signs in the same step. The team's rules judge them, given `paths`.
    Someone who contributed may only do that, and not with an approving verdict.
    Where a passkey is required, a request with no `ceremony` is refused. What the actor has `stated` joins the entry.
    """
    try:
        return _decide(actor, approval_id, digest, choices, own, paths, ceremony or Ceremony(), stated or {})
    except Refusal as refusal:
        record_refusal(actor, approval_id, refusal)
        if refusal.code == Status.EXPIRED:
            expire(Approval.objects.filter(pk=approval_id))
        raise


def refuse_malformed(actor: User | Agent, approval_id: UUID | str, detail: str, *, only_adds: bool = False) -> NoReturn:
    """Logs and refuses a request that could not be read as choices. Someone who may not decide is told only that."""
    try:
        authorise(actor, access.get_approval(actor, approval_id), only_adds=only_adds)
        raise Invalid(detail)
    except Refusal as refusal:
        record_refusal(actor, approval_id, refusal)
        raise


@log.atomic()
def record_refusal(actor: User | Agent, approval_id: UUID | str, refusal: Refusal) -> None:
    approval = Approval.objects.select_related("team").filter(pk=approval_id).first()
    role = role_in(actor, approval.team_id) if approval and isinstance(actor, User) else None
    log.record(
        Event.DECISION_REFUSED,
        actor=actor.as_actor(role) if role and isinstance(actor, User) else actor.as_actor(),
        outcome="refused",
        about=approval.about if approval else log.About(approval=str(approval_id)),
        code=refusal.code,
        detail=store_text(refusal.detail),
    )


def authorise(actor: User | Agent, approval: Approval, *, only_adds: bool = False) -> tuple[User, str]:
    if isinstance(actor, Agent):
        raise Forbidden("An agent can never decide.")
    role = role_in(actor, approval.team_id) or ""
    if reason := rights.why_barred(actor, role, approval, only_adds=only_adds):
        raise Forbidden(reason)
    return actor, role


def _approves(draft: Draft) -> bool:
    return draft.tool == VERDICT_TOOL and draft.args["verdict"] == Verdict.APPROVE


def require_pending(approval: Approval) -> None:
    if approval.status == Status.DECIDED:
        raise _already_decided(proposal_states(approval))
    status = Status.EXPIRED if approval.is_pending and approval.expires_at <= timezone.now() else approval.status
    if status != Status.PENDING:
        raise Conflict(ENDINGS[status], code=str(status))


def _already_decided(closed: Sequence[ProposalState]) -> Conflict:
    outcomes = ", ".join(dict.fromkeys(str(each.outcome) for each in closed))
    return Conflict(f"Already decided by {' and '.join(deciders(closed))}: {outcomes}.", code="already_decided")


@log.atomic()
def _decide(
    actor: User | Agent,
    approval_id: UUID | str,
    digest: str,
    choices: Sequence[Choice],
    own: Sequence[Draft],
    paths: Sequence[str],
    ceremony: Ceremony,
    stated: Mapping[str, Any],
) -> Approval:
    approval = access.get_approval(actor, approval_id, lock=True)
    user, role = authorise(actor, approval, only_adds=bool(own) and not choices and not any(map(_approves, own)))
    require_pending(approval)
    if digest != approval.digest:
        raise Conflict("The proposals changed after you opened them. Read them again first.", code="changed")

    ceremony.resume()
    current = proposal_states(approval)
    policy = Policy(approval, paths)
    matched = _match(user, role, approval, current, choices)
    if not matched and not own:
        raise Forbidden("Nothing here is yours to decide: it waits for a senior or a second person.")
    added = [_own_proposal(approval, at, draft, policy, ceremony) for at, draft in enumerate(own, len(current))]
    for proposal in added:
        current.append(ProposalState([proposal], []))
        matched.append((current[-1], Choice(str(proposal.pk), DecisionType.APPROVE)))

    decisions, successors, judged = [], [], []
    for state, choice in matched:
        check_choice(choice, state.proposal)
        decision = _unsaved_decision(user, role, digest, state.proposal, choice, ceremony)
        state.decisions.append(decision)
        decisions.append(decision)
        judged.append(state.proposal)
        if decision.type == DecisionType.EDIT:
            judged.append(successor := _as_edited(state, choice, policy))
            if choice.details or ProposalState([*state.versions, successor], state.decisions).is_open:
                state.versions.append(successor)
                successors.append(successor)
    check_joined_length(approval, current, [state.proposal for state, choice in matched if choice.type in SIGNING])

    signed = _sign(ceremony, user, role, approval, decisions, judged, stated)
    Text.objects.bulk_create(each.draft for each in added)
    Proposal.objects.bulk_create(added + successors)
    Decision.objects.bulk_create(decisions)
    record_decisions(approval, user.as_actor(role), decisions, **stated, **signed)
    if added or successors:
        summarise(approval, [each.proposal for each in current])
        approval.save(update_fields=["digest", "severities"])
        log.record(
            Event.APPROVAL_CHANGED,
            actor=user.as_actor(role),
            about=approval.about,
            digest=approval.digest,
            proposals=[proposal_facts(each) for each in added + successors],
        )
    settle_if_complete(approval, current)
    return approval


def _sign(
    ceremony: Ceremony,
    user: User,
    role: str,
    approval: Approval,
    decisions: list[Decision],
    judged: list[Proposal],
    stated: Mapping[str, Any],
) -> dict[str, Any]:
    """Has a passkey sign the decisions if the team or a rule requires it, and returns what that adds to their entry."""
    rule = next(filter(None, (each.policy.get("passkey") for each in judged)), "")
    demand = team_demand(approval.team) or (rule and f"The rule “{rule}” requires a passkey for this decision.")
    decided = {each.proposal.pk: each.proposal.details for each in decisions}
    moves = {str(each.supersedes_id): each.details for each in judged if _is_moved(each, decided)}
    more = {"moved": moves} if moves else {}
    facts = {**decided_facts(approval, decisions), **stated, **more}
    signature = ceremony.sign(demand, user, role, Event.APPROVAL_DECIDED, approval.about, facts)
    for decision in decisions:
        decision.passkey = fingerprint_in(signature)
    return signature and signature | more


def _is_moved(proposal: Proposal, decided: dict[Any, Any]) -> bool:
    return bool(decided.get(proposal.supersedes_id, proposal.details) != proposal.details)


def _match(
    user: User, role: str, approval: Approval, current: list[ProposalState], choices: Sequence[Choice]
) -> list[tuple[ProposalState, Choice]]:
    by_id = {str(each.proposal.pk): each for each in current}
    chosen: dict[str, Choice] = {}
    for choice in choices:
        state = by_id.get(choice.proposal)
        if state is None:
            raise Invalid(f"This approval has no proposal {choice.proposal!r}.")
        if choice.proposal in chosen:
            raise Invalid(f"Proposal {choice.proposal} has two decisions.")
        if not state.is_open:
            raise _already_decided([state])
        if reason := rights.why_not(user, role, state):
            signed = any(signature.user_id == user.pk for signature in state.signatures)
            raise Conflict(reason, code="already_decided") if signed else Forbidden(reason)
        chosen[choice.proposal] = choice

    mine = rights.decidable(user, role, approval, current)
    if len(chosen) < len(mine):
        raise Invalid(f"Decide every open proposal at once: {len(mine) - len(chosen)} of {len(mine)} are missing.")
    return [(each, chosen[str(each.proposal.pk)]) for each in mine]


def _unsaved_decision(
    user: User, role: str, digest: str, proposal: Proposal, choice: Choice, ceremony: Ceremony
) -> Decision:
    kind, final = choice.type, proposal.draft
    if kind in SIGNING and final.erased:
        raise Invalid("The text of this proposal was erased, so it can only be rejected.")
    if kind == DecisionType.EDIT:
        keeps_text = choice.details and not choice.args
        text = final.body if keeps_text else as_text(proposal.text_arg, edited_args(choice.args, proposal))
        if text == final.body and not choice.details and DecisionType.APPROVE in proposal.allowed_decisions:
            kind = DecisionType.APPROVE  # Nothing changed, so nobody else's signature is voided.
        else:
            final = ceremony.store_text(text)
    message = tidy(choice.message).strip()
    return Decision(
        id=ceremony.new_id("decision"),
        proposal=proposal,
        type=kind,
        user=user,
        decided_by=user.username,
        role=role,
        digest=digest,
        final=final if kind in SIGNING else None,
        message=ceremony.store_text(message) if message else None,
        reason=choice.reason,
        redraft=choice.redraft,
    )


def _own_proposal(approval: Approval, position: int, draft: Draft, policy: Policy, ceremony: Ceremony) -> Proposal:
    proposal = unsaved_proposal(approval, position, draft)
    proposal.id, proposal.draft = ceremony.new_id("proposal"), ceremony.new_text(proposal.draft.body)
    _apply_rules(proposal, policy)
    return proposal


def _apply_rules(proposal: Proposal, policy: Policy) -> None:
    """Lets the rules ask more of a person's own comment or verdict. No rule approves or rejects it for them."""
    ruling = policy.judge(proposal, proposal.args, may_decide=False)
    ruling.apply_to(proposal)
    if not set(SIGNING) & set(proposal.allowed_decisions):
        raise Invalid(f"The rule “{ruling.rule or ruling.failed[0]}” does not let this {proposal.kind} be signed.")
    _allow_approval(proposal)


def _allow_approval(proposal: Proposal) -> None:
    """A rule may allow only edits, so that a person writes the words. Here one has."""
    proposal.allowed_decisions = list(dict.fromkeys([DecisionType.APPROVE.value, *proposal.allowed_decisions]))


def _as_edited(state: ProposalState, choice: Choice, policy: Policy) -> Proposal:
    """Makes a new proposal of an edit. It is kept if it needs another signature, or changes more than the text.

    The rules judge edited arguments afresh: otherwise an approver could raise an amount past their own limit.
    """
    edited = state.proposal
    successor = copy.copy(edited)
    successor.id, successor.supersedes, successor.draft = uuid.uuid4(), edited, state.decisions[-1].final
    if not edited.text_arg:
        _judge_edit(successor, policy)
    if choice.details:
        successor.details = {**edited.details, **choice.details}
        _apply_rules(successor, policy)
    _allow_approval(successor)
    return successor


def _judge_edit(successor: Proposal, policy: Policy) -> None:
    ruling = policy.judge(successor, successor.args, is_edit=True)
    # An amount edited from 100 to "5000" makes every rule about amounts fail, and the tool might well accept it.
    if errors := [error for error in ruling.errors if error not in successor.policy.get("errors", ())]:
        raise Invalid(f"The team's rules cannot pass these arguments. {errors[0]}")
    # A rule that had failed before has made its demands already, but one that rejects has no others to make.
    if caps := [rule for rule in ruling.failed if rule.action == Rule.Action.REJECT]:
        raise Invalid(f"The rule “{caps[0]}” cannot be evaluated for these arguments, and might reject them.")
    limit = ruling.rule.allowed_decisions if ruling.rule else ()
    if ruling.action == Rule.Action.REJECT or (limit and not set(limit) & set(SIGNING)):
        raise Invalid(f"The rule “{ruling.rule}” does not let these arguments be approved.")
    if ruling.action in (Rule.Action.SENIOR, Rule.Action.TWO_PEOPLE) or ruling.passkey_rule:
        ruling.apply_to(successor)
