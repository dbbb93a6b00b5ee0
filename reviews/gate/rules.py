"""What a team's rules ask of a revision's approval, and whether one of them stands in for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from reviews.approvals import clauses, conditions
from reviews.approvals.models import LEAD_SOURCE, Rule
from reviews.approvals.policy import AUTOMATIC, SIGN_OFF, holds_back, is_switched_on
from reviews.audit.watch import as_of
from reviews.pulls.contributors import names_of
from reviews.pulls.models import PullRequest, Revision
from reviews.pulls.rounds import PORTAL_SOURCE
from reviews.teams.host_accounts import fold_login
from reviews.teams.models import Membership, Role

MORE_PEOPLE = (Rule.Action.SENIOR, Rule.Action.TWO_PEOPLE)


@dataclass(frozen=True)
class Demand:
    signers: int = 1
    senior: bool = False
    rule: str = ""  # The names of the rules that ask for more than one approver.
    reads_paths: bool = False


class TeamRules:
    """A rule that errs, or that turns on something unknown, asks for all that it could and exempts nothing."""

    def __init__(self, pull: PullRequest, revision: Revision | None, rules: Sequence[Rule] | None = None) -> None:
        """`rules` are the team's enabled ones, for a caller that has read them already."""
        self.pull = pull
        self.revision = revision if revision and revision.is_examined else None
        self._given = rules

    @cached_property
    def rules(self) -> Sequence[Rule]:
        return rules_in_force(self.pull.repository.team_id) if self._given is None else self._given

    @cached_property
    def demand(self) -> Demand:
        asking = [rule for rule in self.rules if rule.action in MORE_PEOPLE and self._may_apply(rule)]
        actions = {rule.action for rule in asking}
        return Demand(
            signers=2 if Rule.Action.TWO_PEOPLE in actions else 1,
            senior=Rule.Action.SENIOR in actions,
            rule=", ".join(rule.name for rule in asking),
            reads_paths=any("paths" in conditions.variables_in(rule.condition) for rule in asking),
        )

    @property
    def has_exemptions(self) -> bool:
        return any(rule.action == Rule.Action.LET_MERGE for rule in self.rules)

    @cached_property
    def exemption(self) -> Rule | None:
        for rule in self.rules:
            if rule.action == Rule.Action.LET_MERGE and self._answer(rule) and not self.hindrance(rule):
                return rule
        return None

    def hindrance(self, exemption: Rule) -> str:
        """What keeps an exemption from acting on this revision even if its condition holds."""
        revision, reads = self.revision, conditions.variables_in(exemption.condition)
        if revision is None or revision.unlisted_files or not revision.paths:
            return "Its changed files are not all known."
        if "contributors" in reads and "contributors" not in self.facts:
            return "Its contributors are not all known."
        if "ci" in reads and self.facts["ci"] != "passed":
            return "Its CI has not passed."
        stricter = next((rule for rule in self.rules if holds_back(rule, exemption) and self._may_apply(rule)), None)
        return f"The rule “{stricter}” asks for a person." if stricter else ""

    @property
    def turns_on_ci(self) -> bool:
        """Whether another result of CI could change what the rules say."""
        rest = {name: value for name, value in self.facts.items() if name != "ci"}
        reading = (rule for rule in self.rules if reads_ci(rule))
        return any(clauses.outcome(rule.condition, SIGN_OFF | rest) is not False for rule in reading)

    @cached_property
    def facts(self) -> dict[str, Any]:
        """The variables that are known in full."""
        pull, revision = self.pull, self.revision
        facts: dict[str, Any] = {"repository": pull.repository.name, "author": pull.author}
        if revision:
            facts["ci"] = revision.ci
            if not revision.unlisted_files:
                facts |= {"paths": revision.paths, "lines": revision.lines}
            if not revision.contributors_gap and (names := contributors_of(pull)):
                facts["contributors"] = names
        return facts

    def _may_apply(self, rule: Rule) -> bool:
        """To a lead's own approval, or to one that the portal asks for."""
        has_source = "source" in conditions.variables_in(rule.condition)
        sources = (LEAD_SOURCE, PORTAL_SOURCE) if has_source else (LEAD_SOURCE,)
        return any(self._answer(rule, source=source) is not False for source in sources)

    def _answer(self, rule: Rule, **more: str) -> clauses.Answer:
        known = SIGN_OFF | self.facts | more
        if not conditions.variables_in(rule.condition) <= known.keys():
            return clauses.outcome(rule.condition, known)
        try:
            return conditions.holds(rule.condition, known)
        except conditions.ConditionError:
            return None


def rules_in_force(team_id: int) -> list[Rule]:
    """Those that can have a say in a gate."""
    rules = Rule.objects.filter(team=team_id, enabled=True).exclude(action__in=AUTOMATIC)
    return [
        rule
        for rule in rules.select_related("switched_on_by")
        if rule.action != Rule.Action.LET_MERGE or is_switched_on(rule)
    ]


def rules_as_of(team_id: int, moment: datetime) -> list[Rule]:
    """Those that were in force then."""
    rules = sorted(as_of(Rule.objects.filter(team=team_id), moment), key=lambda rule: (rule.position, rule.pk))
    members = as_of(Membership.objects.filter(team=team_id), moment) if rules else []
    seniors = {each.user_id for each in members if (each.team_id, each.role) == (team_id, Role.SENIOR)}
    return [
        rule
        for rule in rules
        if rule.team_id == team_id and rule.enabled and rule.action not in AUTOMATIC
        if rule.action != Rule.Action.LET_MERGE or rule.switched_on_by_id in seniors
    ]


def contributors_of(pull: PullRequest) -> list[str]:
    """In lower case, since hosts take a login in any."""
    return [fold_login(name) for name in names_of(pull)]


def reads_ci(rule: Rule) -> bool:
    return "ci" in conditions.variables_in(rule.condition)
