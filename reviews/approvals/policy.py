"""Runs a team's rules over a proposal. No model takes part, and whatever goes wrong, a person decides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from agent.contract import MODEL_SOURCE
from reviews.approvals import clauses, conditions
from reviews.approvals.ceremony import Ceremony, exception_demand
from reviews.approvals.models import VERDICT_TOOL, Approval, DecisionType, Kind, Proposal, Rule
from reviews.approvals.state import SIGNING
from reviews.audit import log
from reviews.audit.events import Event
from reviews.errors import Conflict, Forbidden, Invalid, NotFound
from reviews.teams.access import active_seniors, role_in, visible_to
from reviews.teams.models import Role, Team, User

AUTOMATIC = (Rule.Action.APPROVE, Rule.Action.REJECT)
# What a condition reads of every verdict that approves.
SIGN_OFF: dict[str, Any] = {
    "tool": VERDICT_TOOL,
    "args": {"body": "Approve", "verdict": "approve"},
    "severity": "",
    "path": "",
    "agent": "",
}


@dataclass(frozen=True)
class Ruling:
    rule: Rule | None = None
    errors: Sequence[str] = field(default_factory=list)
    failed: Sequence[Rule] = field(default_factory=list)  # Those whose conditions could not be evaluated.
    others: Sequence[Rule] = field(default_factory=list)  # Those that match too, and ask more of an approval.
    approved_as: Sequence[str] = ()  # The roles of those whose approval of the same change stands, and so counts.

    @property
    def action(self) -> str:
        return self.rule.action if self.rule else Rule.Action.ASK

    @property
    def passkey_rule(self) -> str:
        """The name of a rule that applies, or might have, and requires a passkey. Empty if there is none."""
        return next((rule.name for rule in self._in_play if rule.needs_passkey), "")

    @property
    def _in_play(self) -> list[Rule]:
        """A rule that failed might have matched, so what it asks of people applies too."""
        return [rule for rule in (self.rule, *self.others, *self.failed) if rule]

    def apply_to(self, proposal: Proposal) -> None:
        """Writes the ruling into the proposal. It can tighten what the proposal needs, and never loosen it."""
        asking = [rule for rule in self._in_play if rule.action not in AUTOMATIC]
        actions = {rule.action for rule in asking}
        proposal.needs_senior |= Rule.Action.SENIOR in actions and Role.SENIOR not in self.approved_as
        if (
            Rule.Action.TWO_PEOPLE in actions
            and not self.approved_as
            and set(SIGNING) & set(proposal.allowed_decisions)
        ):
            proposal.signers_needed = 2
        for rule in asking:
            if rule.allowed_decisions and not proposal.is_question:
                left = [kind for kind in proposal.allowed_decisions if kind in rule.allowed_decisions]
                proposal.allowed_decisions = left or [DecisionType.REJECT.value]
        if self.passkey_rule:
            proposal.policy = {**proposal.policy, "passkey": self.passkey_rule}
        if self.errors:
            proposal.policy = {**proposal.policy, "errors": list(self.errors)}
        if self.rule is None:
            return
        proposal.policy = {**proposal.policy, "rule": self.rule.name, "version": self.rule.version}
        proposal.policy |= {"rule_id": self.rule.pk, "action": self.action}
        if self.action == Rule.Action.APPROVE:
            proposal.policy["switched_on_by"] = str(self.rule.switched_on_by)


class Policy:
    def __init__(self, approval: Approval, paths: Sequence[str] = ()) -> None:
        self.approval = approval
        self.paths = list(paths)

    @cached_property
    def rules(self) -> list[Rule]:
        rules = Rule.objects.filter(team_id=self.approval.team_id, enabled=True)
        rules = rules.exclude(action=Rule.Action.LET_MERGE).select_related("switched_on_by")
        return [rule for rule in rules if rule.action != Rule.Action.APPROVE or is_switched_on(rule)]

    def facts(self, proposal: Proposal, args: Mapping[str, Any]) -> dict[str, Any]:
        """The values of a condition's variables."""
        return {
            **self.approval.context,
            "paths": self.paths,
            "tool": proposal.tool,
            "source": proposal.source,
            "args": args,
            "severity": proposal.details.get("severity") or "",
            "path": proposal.details.get("path") or "",
        }

    def judge(
        self, proposal: Proposal, args: Mapping[str, Any], *, may_decide: bool = True, is_edit: bool = False
    ) -> Ruling:
        """Finds the first rule that applies to the proposal with these arguments.

        For a verdict that approves, it finds every rule that asks for more, wherever that stands.
        """
        is_sign_off = proposal.kind == Kind.VERDICT and args.get("verdict") == SIGN_OFF["args"]["verdict"]
        matched: list[Rule] = []
        facts = self.facts(proposal, args)
        errors: list[str] = []
        failed: list[Rule] = []
        for rule in self.rules:
            approves = rule.action == Rule.Action.APPROVE
            # After an error, later rules cannot decide. They can still ask for more people, or refuse an edit.
            if rule.action in AUTOMATIC and (errors or not may_decide) and (approves or not is_edit):
                continue
            if approves and proposal.source == MODEL_SOURCE:
                continue
            if approves and proposal.kind == Kind.ACTION and is_about_whole_changes(rule):
                continue  # An action has no paths, so `paths.all(...)` would hold for every one.
            if matched and not asks_for_more(rule):
                continue
            try:
                if not conditions.holds(rule.condition, facts):
                    continue
            except conditions.ConditionError as error:
                errors.append(f"Rule “{rule.name}” failed: {error}.")
                failed.append(rule)
                continue
            if is_sign_off and rule.action not in AUTOMATIC:
                matched.append(rule)
                continue
            if approves and self.approval.assignee_id:
                break  # It is the assignee's to approve. Later rules are for what this one does not match.
            if not approves or DecisionType.APPROVE in proposal.allowed_decisions:
                return Ruling(rule, errors, failed)
            errors.append(f"Rule “{rule.name}” would approve this, which the proposal does not allow.")
        matched.sort(key=lambda rule: not asks_for_more(rule))
        approved_as = self.approval.context.get("approved_as", ()) if is_sign_off else ()
        return Ruling(next(iter(matched), None), errors, failed, matched[1:], approved_as)


def asks_for_more(rule: Rule) -> bool:
    """Whether it asks more of a signature than that an approver gives it."""
    if rule.action == Rule.Action.ASK:
        forbids = bool(rule.allowed_decisions) and DecisionType.APPROVE not in rule.allowed_decisions
        return rule.needs_passkey or forbids
    return rule.action in (Rule.Action.SENIOR, Rule.Action.TWO_PEOPLE)


def holds_back(rule: Rule, exemption: Rule) -> bool:
    """Whether a change that this rule matches needs a person, whatever the exemption says."""
    is_before = exemption.pk is None or rule.pk < exemption.pk
    is_before = rule.position < exemption.position or (rule.position == exemption.position and is_before)
    return asks_for_more(rule) or (rule.action == Rule.Action.ASK and is_before)


def is_about_whole_changes(rule: Rule) -> bool:
    """Whether its condition describes a pull request, and says nothing of what is proposed."""
    reads = conditions.variables_in(rule.condition) - {"repository"}
    return bool(reads) and reads <= {"paths", "author", "ci"}


def is_switched_on(rule: Rule) -> bool:
    """Whether someone who is still a senior of the team has switched the rule on."""
    return rule.switched_on_by is not None and role_in(rule.switched_on_by, rule.team_id) == Role.SENIOR


def switch_off_lapsed_rules(**signal: Any) -> None:
    """Switches off each rule whose senior is no longer one, so that restoring them does not bring it back."""
    has_its_senior = Exists(active_seniors().filter(team=OuterRef("team"), user=OuterRef("switched_on_by")))
    lapsed = Rule.objects.filter(~has_its_senior, switched_on_by__isnull=False)
    if lapsed.exists():
        lapsed.update(switched_on_by=None)


def switch_off_rules_after_changed(instance: Rule, **signal: Any) -> None:
    """Before a rule is saved, switches off the rules that it will no longer hold back in the same way."""
    stored = Rule.objects.filter(pk=instance.pk).first()
    if stored is None:
        return
    exposed = _held_back_by(stored)
    if instance.condition == stored.condition:
        exposed = exposed.exclude(pk__in=_held_back_by(instance))
    _require_switching_on_again(exposed)


def switch_off_rules_after_deleted(instance: Rule, origin: object, **signal: Any) -> None:
    if not isinstance(origin, Team):
        _require_switching_on_again(_held_back_by(instance))


def _held_back_by(rule: Rule) -> QuerySet[Rule]:
    """The approving rules after this one, which never see what it matches, and the exemptions that yield to it."""
    if not rule.enabled or rule.needs_switching_on:
        return Rule.objects.none()
    others = Rule.objects.filter(team=rule.team_id).exclude(pk=rule.pk)
    after = Q(position__gt=rule.position) | Q(position=rule.position, pk__gt=rule.pk)
    exemptions = others.filter(action=Rule.Action.LET_MERGE)
    may_match_a_sign_off = clauses.outcome(rule.condition, SIGN_OFF) is not False
    yielding = [each.pk for each in exemptions if may_match_a_sign_off and holds_back(rule, each)]
    return others.filter((after & Q(action=Rule.Action.APPROVE)) | Q(pk__in=yielding))


def _require_switching_on_again(rules: QuerySet[Rule]) -> None:
    """Makes a new version too, so that a page that a senior opened before the change cannot switch it on."""
    rules.update(switched_on_by=None, version=F("version") + 1)


@log.atomic()
def switch_rule(*, actor: User, rule_id: int, version: int, on: bool = True, ceremony: Ceremony | None = None) -> Rule:
    rule = Rule.objects.filter(visible_to(actor), pk=rule_id).select_for_update(of=["self"]).first()
    if rule is None:
        raise NotFound("There is no such rule.")
    if role_in(actor, rule.team_id) != Role.SENIOR:
        raise Forbidden(f"Only a senior of {rule.team} can switch a rule on or off.")
    if not rule.needs_switching_on:
        raise Invalid("Only a rule that approves, or lets a change merge, needs switching on.")
    if on and not rule.enabled:
        raise Conflict(f"“{rule}” is disabled, so it would approve nothing. An admin must enable it first.")
    if on and version != rule.version:
        raise Conflict("This rule, or one before it, changed after you opened it. Read them again.", code="changed")
    if on:
        _sign_switching_on(actor, rule, ceremony or Ceremony())
    rule.switched_on_by = actor if on else None
    rule.save()
    return rule


def _sign_switching_on(actor: User, rule: Rule, ceremony: Ceremony) -> None:
    """The rule will approve in the senior's name, so where passkeys are required they sign its terms with theirs."""
    ceremony.resume()
    event, about = Event.RULE_SWITCHED_ON, log.About(team=rule.team.name, team_id=rule.team_id)
    facts: dict[str, Any] = {
        "rule_id": rule.pk,
        "name": rule.name,
        "version": rule.version,
        "condition": rule.condition,
    }
    if signature := ceremony.sign(exception_demand(rule.team), actor, Role.SENIOR, event, about, facts):
        log.record(event, actor=actor.as_actor(Role.SENIOR), about=about, **facts, **signature)
