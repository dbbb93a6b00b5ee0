"""What reviews will send and cost, as far as can be told without calling the model."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from agent.contract import Brief, Finding, ModelSettings
from agent.files.plan import make_plan, skipped_files
from agent.llm import judge_prompt, prompts
from agent.llm.capacity import CHARS_PER_TOKEN, capacity_of
from agent.llm.conversation import MAX_STEPS
from agent.passes import lines_changed, plan_passes
from reviews.llms.spending import cost_of, money

REPLY_TOKENS = 1000
CALLS_WHEN_READING = 5  # For one look. Each call sends the conversation again.
CONTEXT_CHARS = 8000  # The code that comes with a part's diff, which takes the repository to work out.
FINDING_CHARS = 500  # For one that has not been made yet.
LIKELY_FINDINGS = 10


@dataclass(frozen=True)
class Estimate:
    """It counts on no cache, so a provider that has one charges less."""

    model: ModelSettings
    looks: int  # The first look at each part, and each pass over it.
    input_tokens: int  # With one call for each look.
    passes: Sequence[str] = ()  # The keys of those that are due for any part.

    def __str__(self) -> str:
        return (
            f"With one call for each of {self.looks:,} looks, that is about {self.spent(1)}. "
            f"With {CALLS_WHEN_READING} each, as when a model reads around the change, it is about "
            f"{self.spent(CALLS_WHEN_READING)}, and more for what it reads. A look gets at most {MAX_STEPS} calls."
        )

    def tokens(self, calls: int) -> dict[str, int]:
        return {"input_tokens": self.input_tokens * calls, "output_tokens": self.looks * calls * REPLY_TOKENS}

    def cost(self, calls: int) -> Decimal | None:
        return cost_of(self.model, self.tokens(calls))

    def spent(self, calls: int) -> str:
        total, cost = sum(self.tokens(calls).values()), self.cost(calls)
        return f"{total:,} tokens, {'with no price' if cost is None else f'costing {money(cost)}'}"


def estimate(briefs: Iterable[Brief], model: ModelSettings) -> Estimate:
    """For reading each change whole."""
    looks = chars = 0
    due: dict[str, object] = {}
    for brief in briefs:
        parts = make_plan(brief, skipped_files(brief), capacity_of(model).part_chars).parts
        read = [brief.files[index] for index in {piece[0] for part in parts for piece in part}]
        passes = plan_passes(brief, parts, sum(map(lines_changed, read)))
        due |= passes
        count = len(parts) + sum(map(len, passes.values()))
        shared = (prompts.SYSTEM, json.dumps(prompts.TOOLS), brief.description, brief.instructions, *brief.lessons)
        for_part = sum(len(file.patch) for file in read) // max(len(parts), 1) + CONTEXT_CHARS
        looks, chars = looks + count, chars + count * (for_part + sum(map(len, shared)))
    return Estimate(model, looks, chars // CHARS_PER_TOKEN, list(due))


def estimate_judging(cases: Sequence[Sequence[Finding]], unread: int, judge: ModelSettings) -> str:
    """One call for each case, which sends its findings. In `unread` of them, the model's are still to be made."""
    known = sum(len(finding.body) for findings in cases for finding in findings)
    prompt = len(judge_prompt.SYSTEM + json.dumps(judge_prompt.TOOL))
    chars = known + unread * LIKELY_FINDINGS * FINDING_CHARS + len(cases) * prompt
    return f"With one call for each, that is about {Estimate(judge, len(cases), chars // CHARS_PER_TOKEN).spent(1)}."
