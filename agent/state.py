"""What a checkpoint holds. Keys are stored data, and values are plain: a waiting thread outlives upgrades."""

import operator
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

from langgraph.channels.delta import DeltaChannel

from agent.files.plan import Part
from agent.llm.conversation import Conversation, Entry, conversations

Stored = dict[str, Any]  # A Finding's fields.


def _append(log: list[Entry], batches: Sequence[list[Entry]]) -> list[Entry]:
    return [*log, *(entry for batch in batches for entry in batch)]


class State(TypedDict, total=False):
    round: int
    parts: Sequence[Part]
    passes: dict[str, list[int]]  # Those that follow the first look, each with the numbers of its parts.
    deep_scope: str
    coverage: list[tuple[str, bool, str]]
    checked_by: dict[str, list[str]]  # A path, and the analysers that checked it.
    silenced: dict[str, list[str]]  # A path, and the rules that fired there unreported.
    analysed: list[Stored]
    prompt_version: str
    read_since: str  # The commit of the earlier reading, if the parts hold only what has changed.
    earlier_model: str
    carried: list[Stored]  # Undecided drafts of the earlier reading, at their new lines.
    instruction_files: list[str]
    search_gap: str
    history_gap: str
    model_gap: str  # Why the unfinished conversations were left so.
    # An ordinary channel would store the whole log again at every step.
    log: Annotated[list[Entry], DeltaChannel(_append, snapshot_frequency=1000)]
    proposed: list[Stored]  # In this round.
    settled: list[Stored]  # Proposed in earlier rounds, and not sent back.
    sent_back: list[Stored]
    held_back: Annotated[list[tuple[Stored, str]], operator.add]
    approved: bool  # Whether the latest answer left anything to publish.
    ended: bool


def conversations_in(state: State) -> list[Conversation]:
    """The first look at each part, in order."""
    return conversations(state.get("log", ()), range(len(state.get("parts", ()))), state["round"])


def passes_in(state: State) -> list[Conversation]:
    """The later passes' conversations. A part has them once its first look has finished."""
    due = state.get("passes", {})
    read = {talk.part for talk in conversations_in(state) if talk.as_first_read.has_finished} if due else set()
    return [
        talk
        for name, parts in due.items()
        for talk in conversations(state.get("log", ()), filter(read.__contains__, parts), state["round"], name)
    ]


def passes_finished(state: State) -> dict[str, bool]:
    """For each pass that was due, whether it finished in all of its parts."""
    finished = Counter(talk.pass_name for talk in passes_in(state) if talk.as_first_read.has_finished)
    return {name: finished[name] == len(parts) for name, parts in state.get("passes", {}).items()}


def withheld_in(state: State) -> list[tuple[str, str]]:
    return [(path, reason) for path, reviewed, reason in state["coverage"] if not reviewed]
