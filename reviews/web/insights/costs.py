"""Adds up what the models cost, beside the signed findings that it bought."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, fields
from decimal import Decimal
from typing import NamedTuple

from django.db.models import Count, F, Q, Sum

from agent.contract import MODEL_SOURCE
from reviews.llms.models import ModelUsage
from reviews.teams.access import visible_to
from reviews.teams.model_profiles import model_label
from reviews.threads.models import PostedFinding
from reviews.web.insights.scope import Scope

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
    for team, repository, model, profile, count in places.annotate(Count("pk")):
        costs[Key(team, repository, model_label(model, profile), Purpose.REVIEW)].findings += count
    return dict(costs)


def total(costs: Iterable[tuple[Key, Cost]], *, with_evaluations: bool = True) -> Cost:
    return sum((cost for key, cost in costs if with_evaluations or key.purpose != Purpose.EVALUATION), Cost())
