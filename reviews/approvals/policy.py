"""Runs a team's rules over a proposal. No model takes part, and whatever goes wrong, a person decides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from agent.contract import MODEL_SOURCE
from reviews.approvals import conditions
from reviews.approvals.models import Approval, Proposal, Rule
from reviews.approvals.standing import SIGNING
from reviews.audit import log
from reviews.errors import Conflict, Forbidden, Invalid, NotFound
from reviews.teams.access import role_in, visible_to
from reviews.teams.models import Role, User

AUTOMATIC = (Rule.Action.APPROVE, Rule.Action.REJECT)


@dataclass(frozen=True)
class Ruling:
    rule: Rule | None = None
    errors: Sequence[str] = field(default_factory=list)

    @property
    def action(self) -> str:
        return self.rule.action if self.rule else Rule.Action.ASK

    def apply_to(self, proposal: Proposal) -> None:
        """Only ever tightens what the proposal already needs."""
        proposal.needs_senior |= self.action == Rule.Action.SENIOR
        if self.action == Rule.Action.TWO_PEOPLE and set(SIGNING) & set(proposal.allowed_decisions):
            proposal.signers_needed = 2
        if self.errors:
            proposal.policy = {**proposal.policy, "errors": list(self.errors)}
        if self.rule is None:
            return
        proposal.policy = {**proposal.policy, "rule": self.rule.name, "version": self.rule.version}
        proposal.policy |= {"rule_id": self.rule.pk, "action": self.action}
        if self.action == Rule.Action.APPROVE:
            proposal.policy["switched_on_by"] = str(self.rule.switched_on_by)
        if limited := [kind for kind in proposal.allowed_decisions if kind in self.rule.allowed_decisions]:
            proposal.allowed_decisions = limited


class Policy:
    def __init__(self, approval: Approval, paths: Sequence[str] = ()) -> None:
        self.approval = approval
        self.paths = list(paths)

    @cached_property
    def rules(self) -> list[Rule]:
        rules = Rule.objects.filter(team_id=self.approval.team_id, enabled=True).select_related("switched_on_by")
        return [rule for rule in rules if rule.action != Rule.Action.APPROVE or is_switched_on(rule)]

    def judge(self, proposal: Proposal, args: Mapping[str, Any], *, may_decide: bool = True) -> Ruling:
        facts = {
            **self.approval.context,
            "paths": self.paths,
            "tool": proposal.tool,
            "source": proposal.source,
            "args": args,
            "severity": proposal.details.get("severity") or "",
            "path": proposal.details.get("path") or "",
        }
        errors: list[str] = []
        for rule in self.rules:
            # After an error, later rules can still ask for more people, but cannot decide.
            if rule.action in AUTOMATIC and (errors or not may_decide):
                continue
            if rule.action == Rule.Action.APPROVE and proposal.source == MODEL_SOURCE:
                continue
            try:
                if not conditions.holds(rule.condition, facts):
                    continue
            except conditions.ConditionError as error:
                errors.append(f"Rule “{rule.name}” failed: {error}.")
                continue
            if rule.action not in AUTOMATIC or rule.action in proposal.allowed_decisions:
                return Ruling(rule, errors)
            errors.append(f"Rule “{rule.name}” would {rule.action} this, which the proposal does not allow.")
        return Ruling(None, errors)


def is_switched_on(rule: Rule) -> bool:
    """The senior's word lasts only while they are one."""
    return rule.switched_on_by is not None and role_in(rule.switched_on_by, rule.team_id) == Role.SENIOR


@log.atomic()
def switch_rule(*, actor: User, rule_id: int, version: int, on: bool = True) -> Rule:
    rule = Rule.objects.filter(visible_to(actor), pk=rule_id).select_for_update(of=["self"]).first()
    if rule is None:
        raise NotFound("There is no such rule.")
    if role_in(actor, rule.team_id) != Role.SENIOR:
        raise Forbidden(f"Only a senior of {rule.team} can switch an approving rule on or off.")
    if rule.action != Rule.Action.APPROVE:
        raise Invalid("Only a rule that approves needs switching on.")
    if on and version != rule.version:
        raise Conflict("This rule changed after you opened it. Read it again first.", code="changed")
    rule.switched_on_by = actor if on else None
    rule.save()
    return rule
