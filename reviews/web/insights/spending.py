"""The section on spending: what the models cost, beside the signed findings that it bought."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, fields
from decimal import Decimal
from typing import Any, NamedTuple

from django.db.models import Count, F, Q, Sum
from django.http import HttpResponse
from django.views.decorators.http import require_safe

from agent.contract import MODEL_SOURCE
from reviews.llms.models import ModelUsage
from reviews.llms.spending import budget_of, money, unpriced_warning
from reviews.teams.access import visible_to
from reviews.teams.model_profiles import model_label
from reviews.teams.models import Team
from reviews.threads.models import PostedFinding
from reviews.web.insights.scope import Filters, Scope, render_section
from reviews.web.insights.units import NOTHING, compact, count, percent, share
from reviews.web.requests import PageRequest

Purpose = ModelUsage.Purpose


class Key(NamedTuple):
    team: str
    repository: str
    model: str
    purpose: str


@dataclass
class Cost:
    known: Decimal = Decimal(0)
    priced_rows: int = 0
    unpriced_rows: int = 0
    tokens: int = 0
    unpriced_tokens: int = 0
    findings: int = 0  # The model's, signed and posted.

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))


def costs_for(scope: Scope) -> dict[Key, Cost]:
    if scope.source not in ("", MODEL_SOURCE):
        return {}
    costs: dict[Key, Cost] = defaultdict(Cost)
    wanted = {"team": scope.team_id, "repository": scope.repository_id}
    usage = ModelUsage.objects.filter(
        visible_to(scope.user), created_at__gte=scope.weeks[0], **{name: pk for name, pk in wanted.items() if pk}
    )
    tokens, unpriced = F("input_tokens") + F("output_tokens"), Q(cost=None)
    rows = usage.values_list("team__name", "repository__name", "purpose", "model", "profile").annotate(
        known=Sum("cost", default=0),
        priced_rows=Count("cost"),
        unpriced_rows=Count("pk", filter=unpriced),
        tokens=Sum(tokens),
        unpriced_tokens=Sum(tokens, filter=unpriced, default=0),
    )
    for team, repository, purpose, model, profile, *sums in rows:
        costs[Key(team, repository, model_label(model, profile), purpose)] += Cost(*sums)
    signed = PostedFinding.objects.filter(
        pull__repository__in=scope.repositories(), posted_at__gte=scope.weeks[0], source=MODEL_SOURCE
    )
    places = signed.order_by().values_list(
        "pull__repository__team__name", "pull__repository__name", "review__model", "review__model_profile"
    )
    for team, repository, model, profile, n in places.annotate(Count("pk")):
        costs[Key(team, repository, model_label(model, profile), Purpose.REVIEW)].findings += n
    return dict(costs)


def total(costs: Iterable[tuple[Key, Cost]], *, with_evaluations: bool = True) -> Cost:
    return sum((cost for key, cost in costs if with_evaluations or key.purpose != Purpose.EVALUATION), Cost())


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
