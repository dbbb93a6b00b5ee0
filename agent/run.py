"""Start, resume and recovery, as one step that is safe to repeat."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import cache
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, Durability, Interrupt
from langsmith import tracing_context
from psycopg import Connection

from agent import graph
from agent.branches import PARTS_AT_ONCE
from agent.context import RunContext
from agent.contract import (
    MODEL_SOURCE,
    OUT_OF_STEPS,
    PASSES,
    TOKEN_COUNTS,
    WITHOUT_MODEL,
    Answer,
    Coverage,
    Finding,
    Finished,
    HeldBack,
    Paused,
    Report,
    ReviewFailed,
    Run,
)
from agent.files.coverage import gaps_in
from agent.llm.conversation import MAX_PASS_STEPS, MAX_STEPS, Conversation
from agent.state import State, conversations_in, passes_finished, passes_in
from reviews.text import clean_all, shorten

MAX_ACCOUNTS_CHARS = 4000  # Those of all parts together.


def saver_for(connection: Connection[Any]) -> PostgresSaver:
    """A saver that rebuilds no class that a checkpoint names."""
    if not connection.autocommit:
        raise ValueError("The saver's connection must be in autocommit mode, or its checkpoints would be lost.")
    return PostgresSaver(connection, serde=JsonPlusSerializer(allowed_msgpack_modules=None))


def advance(
    saver: BaseCheckpointSaver[Any], thread_id: str, run: Run, answer_for: Callable[[str], Answer | None]
) -> Paused | Finished:
    """Take the thread as far as it can go. The caller holds the thread's lock, on the saver's connection.

    After any exception, ReviewFailed included, calling again goes on from the last checkpoint.
    `run.brief` and `run.publish` are only called on the caller's thread.
    """
    reviewer = _compiled().copy({"checkpointer": saver})
    config: RunnableConfig = {
        "configurable": {"thread_id": thread_id},
        "recursion_limit": 2 * (MAX_STEPS + MAX_PASS_STEPS) + 12,
        "max_concurrency": PARTS_AT_ONCE + len(PASSES) + 4,  # Branches and checkpoints share the pool.
    }
    snapshot = reviewer.get_state(config)
    context = RunContext(run)
    start: State | Command | None
    if snapshot.created_at is None:
        start = State(round=0)
    elif snapshot.interrupts:
        pause = snapshot.interrupts[0]
        if (answer := answer_for(pause.id)) is None:
            return _paused(pause, snapshot.values, run)
        value = clean_all(asdict(answer))
        graph.Resume(**value)
        start = Command(resume={pause.id: value})
    elif snapshot.tasks:  # Not `next`, which is empty between a node's writes and their checkpoint.
        start = None
        if any(task.name in PASSES for task in snapshot.tasks):  # Branches run on other threads.
            _ = context.guidelines
    else:
        return _finished(snapshot.values)
    # With no model, no step costs enough to be worth a checkpoint of its own.
    durability: Durability = "sync" if run.model else "exit"
    with tracing_context(enabled=False):
        state: Any = reviewer.invoke(start, config, context=context, durability=durability)
    pauses = state.get("__interrupt__")
    return _paused(pauses[0], state, run) if pauses else _finished(state)


@cache
def _compiled() -> CompiledStateGraph[Any, Any, Any, Any]:
    return graph.build().compile()


def _paused(pause: Interrupt, state: Any, run: Run) -> Paused:
    if question := pause.value["question"]:
        return Paused(pause.id, _report(state), question=question)
    findings = [Finding(**stored) for stored in state["proposed"]]
    return Paused(pause.id, _report(state), findings, can_redraft=bool(run.model) and graph.can_redraft(state))


def _finished(state: Any) -> Finished:
    if not state.get("ended"):
        raise ReviewFailed("This review stopped at a step that this version does not have. Start a new review.")
    return Finished(_report(state))


def _report(state: State) -> Report:
    gap = state.get("model_gap", "")
    talks = [*conversations_in(state), *passes_in(state)]
    unfinished = _unfinished(state, talks)
    used = [entry["usage"] for entry in state.get("log", ()) if "usage" in entry]
    tokens = {name: sum(usage.get(name, 0) for usage in used) for name in TOKEN_COUNTS}
    accounts = (entry.get("account") for talk in talks for entry in talk.first_round)
    return Report(
        coverage=[_coverage(state, Coverage(*row), unfinished.get(at)) for at, row in enumerate(state["coverage"])],
        held_back=[HeldBack(Finding(**stored), reason) for stored, reason in state.get("held_back", ())],
        looks_fixed={each["id"]: each["reason"] for entry in state.get("log", ()) for each in entry.get("fixed", ())},
        usage={**tokens, "calls": len(used)},
        prompt_version=state.get("prompt_version", ""),
        instruction_files=state.get("instruction_files", []),
        search_gap=state.get("search_gap", ""),
        history_gap=state.get("history_gap", ""),
        model_gap=gap,
        read_since=state.get("read_since", ""),
        files_reread=len({piece[0] for part in state.get("parts", ()) for piece in part}),
        earlier_model=state.get("earlier_model", ""),
        account=shorten("\n\n".join(filter(None, dict.fromkeys(accounts))), MAX_ACCOUNTS_CHARS),
        passes=passes_finished(state),
        deep_scope=state.get("deep_scope", ""),
    )


def _unfinished(state: State, talks: Sequence[Conversation]) -> dict[int, str]:
    """Why each file, by its index, does not count as read. Every pass that was due must have finished."""
    stopped: dict[int, list[Conversation]] = defaultdict(list)
    for talk in talks:
        if talk.capped or (state.get("model_gap") and talk.wants_model):
            for piece in state["parts"][talk.part]:
                stopped[piece[0]].append(talk)

    def why(talks: Sequence[Conversation]) -> str:
        names = dict.fromkeys(talk.pass_name for talk in talks)
        where = "" if "" in names else f" in the {' and the '.join(PASSES[name] for name in names)}"
        return (OUT_OF_STEPS if all(talk.capped for talk in talks) else WITHOUT_MODEL) + where

    return {index: why(each) for index, each in stopped.items()}


def _coverage(state: State, file: Coverage, why_unfinished: str | None) -> Coverage:
    analysers = state.get("checked_by", {}).get(file.path, [])
    if why_unfinished:
        return Coverage(file.path, False, "; ".join([why_unfinished, *gaps_in(file.reason)]), analysers)
    by_model = file.reviewed and (state.get("parts") or state.get("read_since"))
    silenced = state.get("silenced", {}).get(file.path, [])
    return replace(file, checked_by=[MODEL_SOURCE, *analysers] if by_model else analysers, silenced=silenced)
