"""A team's rules, where a senior reads one that acts in their name and switches it on or off."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from reviews.approvals.models import Rule
from reviews.approvals.policy import is_switched_on, switch_rule
from reviews.errors import Forbidden, NotFound, Refusal
from reviews.gate.rule_trials import why_idle
from reviews.teams.access import role_in, visible_to
from reviews.teams.models import Role, Team, User
from reviews.web.deciding.onwards import go_to
from reviews.web.passkeys import ceremony_for
from reviews.web.requests import PageRequest, whole_number


def visible_team(user: User, team_id: int) -> Team:
    if team := Team.objects.filter(visible_to(user, "pk"), pk=team_id).first():
        return team
    raise NotFound("There is no such team.")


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
