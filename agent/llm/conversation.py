"""One part's exchange with the model, replayed from the graph's log.

The log only grows, and its entries are stored data. Each has `part`, `round`, `pass` after the first look, and one of:
`reply` (with `usage`, and `discarded` if it took the place of one that called no tool), `results` (with `drafts`,
`read`, `mistake`, `question`, perhaps `fixed`, and `account` if the model finished there), `answer`, or `note` (with
`returned`, if it sends drafts back). Only versions up to 0.2 stored a reply with no calls, which ended their reading.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from agent.contract import QUESTION_TOOL

MAX_STEPS = 20  # Model calls for one part in one round.
MAX_PASS_STEPS = 10  # For one part in a pass after the first look.
MAX_TOKENS = 1_500_000  # In and out, for one part in one round.
MAX_QUESTIONS = 3  # For a whole review.

Entry = dict[str, Any]


@dataclass
class Conversation:
    part: int
    round: int
    entries: list[Entry] = field(default_factory=list)
    pass_name: str = ""  # Empty for the first look, which also takes the drafts that are sent back.

    @property
    def last(self) -> Entry:
        return self.entries[-1] if self.entries else {}

    @property
    def this_round(self) -> list[Entry]:
        return [entry for entry in self.entries if entry["round"] == self.round]

    @property
    def first_round(self) -> list[Entry]:
        return [entry for entry in self.entries if entry["round"] == 0]

    @property
    def is_active(self) -> bool:
        """Whether it takes part in this round. After the first, only parts that had drafts sent back do."""
        return self.last.get("round", 0) == self.round

    @property
    def drafts(self) -> list[dict[str, Any]]:
        return [draft for entry in self.this_round for draft in entry.get("drafts", ())]

    @property
    def steps_left(self) -> int:
        used = [entry["usage"] for entry in self.this_round if "reply" in entry]
        tokens = [usage["input_tokens"] + usage["output_tokens"] for usage in used]
        # Each call sends the whole conversation again, so it costs at least as much as the one before.
        affordable = (MAX_TOKENS - sum(tokens)) // max(tokens[-1], 1) if tokens else MAX_STEPS
        return max(min((MAX_PASS_STEPS if self.pass_name else MAX_STEPS) - len(used), affordable), 0)

    @property
    def calls(self) -> list[dict[str, Any]]:
        """The tool calls that still need results."""
        return self.last.get("reply", {}).get("tool_calls", [])

    @property
    def asks(self) -> bool:
        return any(call["name"] == QUESTION_TOOL for call in self.calls)

    @property
    def question(self) -> str | None:
        return self.last.get("question")

    @property
    def has_finished(self) -> bool:
        return "account" in self.last

    @property
    def wants_model(self) -> bool:
        return self.is_active and "reply" not in self.last and not self.has_finished and self.steps_left > 0

    @property
    def is_out_of_steps(self) -> bool:
        return "reply" not in self.last and not self.has_finished and self.steps_left == 0

    @property
    def capped(self) -> bool:
        """Whether the first reading was stopped before the model had finished."""
        return self.as_first_read.is_out_of_steps

    @property
    def as_first_read(self) -> "Conversation":
        """As it stood before any draft was sent back."""
        return replace(self, round=0, entries=self.first_round)

    def entry(self, **fields: Any) -> Entry:
        return {
            "part": self.part,
            "round": self.round,
            **({"pass": self.pass_name} if self.pass_name else {}),
            **fields,
        }


def conversations(log: Iterable[Entry], parts: Iterable[int], round: int, pass_name: str = "") -> list[Conversation]:
    talks = {part: Conversation(part, round, pass_name=pass_name) for part in parts}
    for entry in log:
        if entry.get("pass", "") == pass_name:
            talks[entry["part"]].entries.append(entry)
    return list(talks.values())
