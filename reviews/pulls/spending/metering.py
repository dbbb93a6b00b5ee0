"""Records each reply of a model as it arrives, so that a review that fails or goes stale is counted too."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from django.db import Error

from agent.contract import ModelSettings
from reviews.database import release_connection
from reviews.pulls.models import Repository
from reviews.pulls.profiles import model_for
from reviews.pulls.spending.budgets import budget_of
from reviews.pulls.spending.models import ModelUsage
from reviews.pulls.spending.prices import cost_of

logger = logging.getLogger(__name__)

Purpose = ModelUsage.Purpose


def model_to_call(repository: Repository, purpose: Purpose) -> ModelSettings | None:
    """The repository's model, metered. Once its team's budget is spent, it has that as its fault, and no fallback."""
    model = model_for(repository)
    if model and (budget := budget_of(repository.team)) and budget.is_spent:
        return replace(model, fault=budget.refusal, fallback=None)
    return model and metered(model, repository, purpose)


def metered(model: ModelSettings, repository: Repository, purpose: Purpose) -> ModelSettings:
    fallback = model.fallback and metered(model.fallback, repository, purpose)
    return replace(model, on_usage=partial(_record, repository.team_id, repository.pk, purpose), fallback=fallback)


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
            **tokens,
        )
    except Error as error:  # Raising would lose the reply, and it would be paid for again.
        logger.warning("A call to %s went unrecorded (%s): %s", model.name, dict(tokens), error)
    finally:
        release_connection()
