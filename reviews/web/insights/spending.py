"""The section on spending."""

from collections import defaultdict
from typing import Any

from django.http import HttpResponse
from django.views.decorators.http import require_safe

from reviews.llms.spending import budget_of, money, unpriced_warning
from reviews.teams.access import visible_to
from reviews.teams.models import Team
from reviews.web.insights.costs import Cost, Key, Purpose, costs_for, total
from reviews.web.insights.scope import Filters, Scope
from reviews.web.insights.sections import render_section
from reviews.web.insights.units import NOTHING, compact, count, percent, share
from reviews.web.requests import PageRequest

HEADINGS = ("Cost", "Tokens", "Tokens with no price", "Signed findings", "Cost of each")


@require_safe
def spending(request: PageRequest) -> HttpResponse:
    filters = Filters(request.user, request.GET)
    if not filters.is_valid():
        return render_section(request, "spending", filters)
    scope = filters.scope()
    context: dict[str, Any] = {"budgets": _budgets(scope), "headings": HEADINGS}
    if costs := list(costs_for(scope).items()):
        cost, tokens, unpriced, findings, each = _cells(costs)
        context["headlines"] = [
            ("Cost", cost, "at the prices of each call"),
            ("Cost of a signed finding", each, f"{findings} signed and posted"),
            ("Tokens", tokens, f"{unpriced} with no price"),
        ]
        context["tables"] = {by: _rows(costs, by) for by in Key._fields}
        context["has_unpriced"] = total(costs).unpriced_rows > 0
    return render_section(request, "spending", filters, **context)


def _rows(costs: list[tuple[Key, Cost]], by: str) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for key, cost in costs:
        groups[getattr(key, by)].append((key, cost))
    dearest_first = sorted(groups, key=lambda name: (-total(groups[name]).known, name.lower()))
    return [
        {"label": Purpose(name).label if by == "purpose" else name or "Not recorded", "cells": _cells(groups[name])}
        for name in dearest_first
    ]


def _cells(costs: list[tuple[Key, Cost]]) -> list[str]:
    whole, for_findings = total(costs), total(costs, with_evaluations=False)
    each = _amount(for_findings, whole.findings) if whole.findings else NOTHING
    return [_amount(whole), compact(whole.tokens), compact(whole.unpriced_tokens), count(whole.findings), each]


def _amount(cost: Cost, shared_by: int = 1) -> str:
    """Usage with no price is never taken for free."""
    if not cost.priced_rows:
        return "No price" if cost.unpriced_rows else NOTHING
    return f"{'At least ' if cost.unpriced_rows else ''}{money(cost.known / shared_by)}"


def _budgets(scope: Scope) -> list[dict[str, Any]]:
    teams = Team.objects.filter(visible_to(scope.user, "pk")).exclude(monthly_budget=None)
    if scope.team_id or scope.repository_id:
        teams = teams.filter(pk=scope.team_id) if scope.team_id else teams.filter(repositories=scope.repository_id)
    return [
        {
            "budget": budget,
            "warning": unpriced_warning(team),
            "limit": money(budget.limit),
            "spent": money(budget.spent),
            "share": percent(share(float(budget.spent), float(budget.limit))),
        }
        for team in teams
        if (budget := budget_of(team))
    ]
