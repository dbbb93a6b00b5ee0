"""What a run will send and cost, as far as can be told without calling the model."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from agent.contract import ModelSettings
from agent.files.plan import make_plan, skipped_files
from agent.llm import prompts
from agent.llm.capacity import capacity_of
from agent.llm.conversation import MAX_STEPS
from reviews.errors import Refusal
from reviews.evaluation.cases import Case
from reviews.evaluation.changes import brief_of
from reviews.hosts.protocol import HostError
from reviews.llms.spending import cost_of, money

CHARS_PER_TOKEN = 3
REPLY_TOKENS = 1000
CALLS_WHEN_READING = 5  # For one part. Each call sends the conversation again.


@dataclass(frozen=True)
class Estimate:
    model: ModelSettings
    parts: int
    input_tokens: int  # With one call for each part.

    def __str__(self) -> str:
        return (
            f"With one call for each of {self.parts:,} parts, that is about {self._spent(1)}. "
            f"With {CALLS_WHEN_READING} each, as when a model reads around the change, it is about "
            f"{self._spent(CALLS_WHEN_READING)}, and more for what it reads. A part gets at most {MAX_STEPS} calls."
        )

    def _spent(self, calls: int) -> str:
        tokens = {"input_tokens": self.input_tokens * calls, "output_tokens": self.parts * calls * REPLY_TOKENS}
        cost = cost_of(self.model, tokens)
        return f"{sum(tokens.values()):,} tokens, {'with no price' if cost is None else f'costing {money(cost)}'}"


def estimate(cases: Iterable[Case], model: ModelSettings) -> Estimate:
    parts = chars = 0
    for case in cases:
        try:
            brief = brief_of(case)
        except (HostError, Refusal):  # The run will report it, and it will cost nothing.
            continue
        plan = make_plan(brief, skipped_files(brief), capacity_of(model).part_chars)
        shared = (prompts.SYSTEM, json.dumps(prompts.TOOLS), brief.description, brief.instructions, *brief.lessons)
        read = {piece[0] for part in plan.parts for piece in part}
        parts += len(plan.parts)
        chars += len(plan.parts) * sum(map(len, shared)) + sum(len(brief.files[index].patch) for index in read)
    return Estimate(model, parts, chars // CHARS_PER_TOKEN)
