"""Counts what one step of an evaluation spends, both on its own row and in Insights."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal

from agent.contract import ModelSettings
from reviews.evaluation.models import Attempt
from reviews.llms.spending import Purpose, cost_of, metered
from reviews.repositories.models import Repository


@contextmanager
def counted_on(row: Attempt, model: ModelSettings, repository: Repository) -> Iterator[ModelSettings]:
    """Gives the model to call. Afterwards it saves the row, with what the calls took."""
    model, used = metered(model, repository, Purpose.EVALUATION), []
    record = model.on_usage

    def count(called: ModelSettings, tokens: Mapping[str, int]) -> None:
        assert record
        used.append(tokens)
        record(called, tokens)

    began = time.monotonic()
    yield replace(model, on_usage=count)
    row.seconds, row.calls = time.monotonic() - began, len(used)
    row.input_tokens, row.output_tokens = (sum(one[name] for one in used) for name in ("input_tokens", "output_tokens"))
    row.cost = total_cost(cost_of(model, tokens) for tokens in used)
    row.save()


def total_cost(costs: Iterable[Decimal | None]) -> Decimal | None:
    """None if any is not known."""
    known = list(costs)
    return None if None in known else sum(filter(None, known), Decimal(0))
