"""A team's monthly budget, and how much of it is spent. A month is a calendar month in UTC."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal

from django.db.models import Count, Q, Sum
from django.utils import timezone

from reviews.pulls.models import Repository
from reviews.pulls.profiles import model_for
from reviews.pulls.spending.models import ModelUsage
from reviews.pulls.spending.prices import money
from reviews.teams.models import Team

WARN_AT = Decimal("0.8")


@dataclass(frozen=True)
class Budget:
    team: Team
    month: date
    limit: Decimal
    spent: Decimal
    unpriced_calls: int

    @property
    def is_spent(self) -> bool:
        return self.spent >= self.limit

    @property
    def is_nearly_spent(self) -> bool:
        return not self.is_spent and self.spent >= self.limit * WARN_AT

    @property
    def renews_on(self) -> date:
        return (self.month + timedelta(days=31)).replace(day=1)

    @property
    def summary(self) -> str:
        spent, limit = money(self.spent), money(self.limit)
        return f"The team {self.team} has spent {spent} of its budget of {limit} for {self.month:%B %Y}."

    @property
    def refusal(self) -> str:
        return f"{self.summary} No model is called until 1 {self.renews_on:%B}, unless an admin raises the budget."


def month_began() -> datetime:
    return timezone.now().replace(day=1, hour=0, minute=0, second=0, microsecond=0)


def budget_of(team: Team) -> Budget | None:
    """None if it has no budget. Evaluations do not count, so that an operator's trial cannot stop a team's reviews."""
    if team.monthly_budget is None:
        return None
    began = month_began()
    usage = ModelUsage.objects.filter(team=team, created_at__gte=began).exclude(purpose=ModelUsage.Purpose.EVALUATION)
    sums = usage.aggregate(spent=Sum("cost", default=0), unpriced_calls=Count("purpose", filter=Q(cost=None)))
    return Budget(team, began.date(), team.monthly_budget, **sums)


def unpriced_warning(team: Team) -> str:
    """Names the models that the team may call and that its budget cannot limit."""
    if team.monthly_budget is None:
        return ""
    own = team.repositories.filter(is_active=True).select_related("model", "fallback_model")
    chosen = (model_for(each) for each in list(own) or [Repository(team=team)])
    called = (each for model in chosen if model for each in (model, model.fallback) if each)
    unpriced = {
        each.profile or f"{each.name} (the environment's)"
        for each in called
        if each.input_price is None or each.output_price is None
    }
    if not unpriced:
        return ""
    names = ", ".join(sorted(unpriced))
    return f"The budget of {team} does not limit calls to {names}. A model needs an input and an output price to count."


def unpriced_warnings() -> list[str]:
    return [warning for team in Team.objects.exclude(monthly_budget=None) if (warning := unpriced_warning(team))]
