"""What the models cost, and the teams' monthly budgets.

Each reply is recorded as it arrives, so that a review that fails or goes stale is counted too. A month is a calendar
month in UTC. There is one currency, which is never named.
"""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

from django.db import Error
from django.db.models import Count, Q, Sum
from django.utils import timezone

from agent.contract import TOKEN_COUNTS, ModelSettings
from reviews.audit.erased import erased_secrets
from reviews.database import release_connection
from reviews.llms.models import ModelUsage
from reviews.llms.profiles import model_for
from reviews.repositories.models import Repository
from reviews.teams.models import Team
from reviews.text import ERASED_CODE

logger = logging.getLogger(__name__)

PRICED_PER = 1_000_000
CACHE_WRITE_RATE = Decimal("1.25")  # Times the input price, as Anthropic and OpenAI both charge.
CENT, SMALLEST_SHOWN = Decimal("0.01"), Decimal("0.0001")
WARN_AT = Decimal("0.8")
Purpose = ModelUsage.Purpose


def cost_of(model: ModelSettings, tokens: Mapping[str, int]) -> Decimal | None:
    """None if a price is missing, or if the server counted no tokens for a model that is not free."""
    if model.input_price is None or model.output_price is None:
        return None
    read, written = tokens["input_tokens"], tokens["output_tokens"]
    if not (read or written) and (model.input_price or model.output_price):
        return None
    cached = min(tokens.get("cached_tokens", 0), read)
    cached_price = model.input_price if model.cached_price is None else model.cached_price
    cache_writes = min(tokens.get("cache_write_tokens", 0), read - cached)
    uncached = read - cached - cache_writes + cache_writes * CACHE_WRITE_RATE
    return (uncached * model.input_price + cached * cached_price + written * model.output_price) / PRICED_PER


def money(amount: Decimal) -> str:
    """Rounding never turns a little into nothing."""
    if 0 < amount < SMALLEST_SHOWN:
        return f"<{SMALLEST_SHOWN}"
    return f"{amount:.4f}" if 0 < amount < 10 * CENT else f"{amount:,.2f}"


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
    def left(self) -> Decimal:
        return max(self.limit - self.spent, Decimal())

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


def model_to_call(repository: Repository, purpose: Purpose) -> ModelSettings | None:
    """The repository's model, metered. Once its team's budget is spent, it has that as its fault, and no fallback."""
    model = model_for(repository)
    if model and (budget := budget_of(repository.team)) and budget.is_spent:
        return replace(model, fault=budget.refusal, fallback=None)
    return model and metered(model, repository, purpose)


def metered(model: ModelSettings, repository: Repository, purpose: Purpose) -> ModelSettings:
    """Its replies are recorded. Its team's budget and the erasures can change, so they are read before each call."""
    fallback = model.fallback and metered(model.fallback, repository, purpose)
    record = partial(_record, repository.team_id, repository.pk, purpose)
    model = replace(model, outgoing=_without_erased, on_usage=record, fallback=fallback)
    if purpose == Purpose.EVALUATION or repository.team.monthly_budget is None:
        return model
    return replace(model, refusal=partial(_refusal, repository.team))


def _without_erased(content: Any) -> Any:
    try:
        erased = erased_secrets()
    finally:
        release_connection()
    return erased.removed_from_all(content, ERASED_CODE)


def _refusal(team: Team) -> str:
    try:
        budget = budget_of(team)
    finally:
        release_connection()
    return budget.refusal if budget and budget.is_spent else ""


def _record(
    team_id: int, repository_id: int, purpose: Purpose, model: ModelSettings, tokens: Mapping[str, int]
) -> None:
    try:
        ModelUsage.objects.create(
            team_id=team_id,
            repository_id=repository_id,
            purpose=purpose,
            model=model.name,
            profile=model.profile,
            cost=cost_of(model, tokens),
            **{name: tokens[name] for name in TOKEN_COUNTS},
        )
    except Error as error:  # Raising would lose the reply, and it would be paid for again.
        logger.warning("A call to %s went unrecorded (%s): %s", model.name, dict(tokens), error)
    finally:
        release_connection()
