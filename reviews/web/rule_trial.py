"""Tries a rule's condition on a team's past proposals or pull requests, and changes nothing."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from reviews.approvals import clauses, conditions
from reviews.approvals.models import Proposal, Rule
from reviews.approvals.policy import SIGN_OFF, Policy
from reviews.gate.rule_trials import MOST_TRIED, try_on_pulls, why_idle
from reviews.gate.rules import MORE_PEOPLE
from reviews.pulls.models import DiffFile
from reviews.teams.models import Team
from reviews.web.requests import PageRequest, whole_number
from reviews.web.rules import team_for_rules


class ConditionForm(forms.Form):
    condition = forms.CharField(
        max_length=conditions.MAX_CHARS, widget=forms.Textarea({"rows": 3, "spellcheck": "false"})
    )
    action = forms.ChoiceField(choices=Rule.Action.choices, required=False, initial=Rule.Action.ASK)
    position = forms.IntegerField(required=False, widget=forms.HiddenInput)

    def clean_condition(self) -> str:
        try:
            conditions.validate(self.cleaned_data["condition"])
        except conditions.ConditionError as error:
            raise forms.ValidationError(str(error)) from error
        return self.cleaned_data["condition"]


@dataclass(frozen=True)
class Trial:
    proposal: Proposal
    outcome: str  # "matches", "fails" or "other".
    error: str = ""


@require_http_methods(["GET", "HEAD", "POST"])
def try_condition(request: PageRequest, team_id: int) -> HttpResponse:
    team = team_for_rules(request.user, team_id, "try a rule")
    stored = team.rules.filter(pk=whole_number(request.GET, "rule")).first()
    if request.method == "POST":
        form = ConditionForm(request.POST)
    else:
        form = ConditionForm({name: getattr(stored, name) for name in ConditionForm.base_fields} if stored else None)
    context: dict[str, Any] = {"team": team, "form": form}
    if form.is_valid():
        given = {name: value for name, value in form.cleaned_data.items() if value not in (None, "")}
        rule = Rule(pk=stored.pk if stored else None, team=team, **given)
        asks_more_of_changes = rule.action in MORE_PEOPLE and clauses.outcome(rule.condition, SIGN_OFF) is not False
        if rule.action == Rule.Action.LET_MERGE or asks_more_of_changes:
            context |= tried_on_pulls(rule)
        if rule.action != Rule.Action.LET_MERGE:
            context |= _tried_on_proposals(rule)
    return render(request, "repositories/rule_trial.html", context)


def tried_on_pulls(rule: Rule) -> dict[str, Any]:
    trials = try_on_pulls(rule)
    return {
        "idle": why_idle(rule, list(rule.team.rules.all())),
        "exempts": rule.action == Rule.Action.LET_MERGE,
        "pulls_tried": len(trials),
        "pull_counts": dict(Counter(each.outcome for each in trials)),
        "pull_trials": [each for each in trials if each.outcome != "other"],
    }


def _tried_on_proposals(rule: Rule) -> dict[str, Any]:
    trials = _trials(rule.team, rule.condition)
    return {
        "idle": why_idle(rule),
        "tried": len(trials),
        "counts": dict(Counter(each.outcome for each in trials)),
        "trials": [each for each in trials if each.outcome != "other"],
    }


def _trials(team: Team, condition: str) -> list[Trial]:
    """Evaluates the condition for the team's newest proposals, leaving out those whose text is erased."""
    newest = team.approvals.order_by("-created_at")[:MOST_TRIED]
    found = Proposal.objects.filter(approval__in=newest, supersedes=None).select_related("approval", "draft")
    proposals = [
        each for each in found.order_by("-approval__created_at", "position")[:MOST_TRIED] if not each.draft.erased
    ]
    reviews = {UUID(each.approval.thread) for each in proposals if each.approval.is_review and "paths" in condition}
    paths = defaultdict(list)
    for review_id, path in DiffFile.objects.filter(review__in=reviews).values_list("review", "path"):
        paths[str(review_id)].append(path)
    return [_trial(each, condition, paths[each.approval.thread]) for each in proposals]


def _trial(proposal: Proposal, condition: str, paths: list[str]) -> Trial:
    try:
        holds = conditions.holds(condition, Policy(proposal.approval, paths).facts(proposal, proposal.args))
    except conditions.ConditionError as error:
        return Trial(proposal, "fails", str(error))
    return Trial(proposal, "matches" if holds else "other")
