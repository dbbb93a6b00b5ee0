"""A team's rules: reading them, switching one on or off, and trying a condition on past work."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from reviews.approvals import clauses, conditions
from reviews.approvals.models import Approval, Proposal, Rule
from reviews.approvals.policy import SIGN_OFF, Policy, is_switched_on, switch_rule
from reviews.errors import Forbidden, Refusal
from reviews.gate.rule_trials import MOST_TRIED, try_on_pulls, why_idle
from reviews.gate.rules import MORE_PEOPLE
from reviews.pulls.models import DiffFile
from reviews.teams.access import role_in
from reviews.teams.models import Role, Team, User
from reviews.web.deciding.onwards import go_to
from reviews.web.passkeys import ceremony_for
from reviews.web.requests import PageRequest, visible_team, whole_number


def team_for_rules(user: User, team_id: int, to: str) -> Team:
    team = visible_team(user, team_id)
    if not user.is_admin and role_in(user, team.pk) != Role.SENIOR:
        raise Forbidden(f"Only an admin or a senior of {team} can {to}.")
    return team


@require_safe
def rules(request: PageRequest, team_id: int) -> HttpResponse:
    team = visible_team(request.user, team_id)
    found = list(team.rules.select_related("switched_on_by"))
    context = {
        "team": team,
        "rules": [(rule, is_switched_on(rule), why_idle(rule, found)) for rule in found],
        "is_senior": role_in(request.user, team.pk) == Role.SENIOR,
    }
    return render(request, "repositories/rules.html", context)


@require_POST
def switch(request: PageRequest, rule_id: int) -> HttpResponse:
    on = request.POST.get("switch") == "on"
    version, ceremony = whole_number(request.POST, "version"), ceremony_for(request)
    try:
        rule = switch_rule(actor=request.user, rule_id=rule_id, version=version, on=on, ceremony=ceremony)
    except Refusal as refusal:
        if not request.htmx:
            raise
        messages.error(request, refusal.detail)
        return HttpResponseClientRefresh()
    acts = "approves" if rule.action == Rule.Action.APPROVE else "lets changes merge"
    messages.success(request, f"“{rule}” now {acts} in your name." if on else f"“{rule}” is switched off.")
    return go_to(request, reverse("web:rules", args=[rule.team_id]))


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
    # A replaced approval held the same drafts as the one that asks about them.
    newest = team.approvals.exclude(status=Approval.Status.REPLACED).order_by("-created_at")[:MOST_TRIED]
    found = Proposal.objects.filter(approval__in=newest, supersedes=None).select_related("approval", "draft")
    proposals = [
        each for each in found.order_by("-approval__created_at", "position")[:MOST_TRIED] if not each.draft.erased
    ]
    reviews = {UUID(each.approval.thread) for each in proposals if each.approval.is_review and "paths" in condition}
    paths: dict[str, list[str]] = defaultdict(list)
    for review_id, *both in DiffFile.objects.filter(review__in=reviews).values_list("review", "path", "old_path"):
        paths[str(review_id)] += filter(None, dict.fromkeys(both))
    return [_trial(each, condition, paths[each.approval.thread]) for each in proposals]


def _trial(proposal: Proposal, condition: str, paths: list[str]) -> Trial:
    try:
        holds = conditions.holds(condition, Policy(proposal.approval, paths).facts(proposal, proposal.args))
    except conditions.ConditionError as error:
        return Trial(proposal, "fails", str(error))
    return Trial(proposal, "matches" if holds else "other")
