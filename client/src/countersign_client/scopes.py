"""Where in a thread a pause is. An agent that runs as a subgraph keeps its tools and messages to itself."""

from dataclasses import dataclass
from typing import Any

from langgraph.types import Interrupt

from countersign_client.runtimes import Runtime


@dataclass(frozen=True)
class Scope:
    graph: Any
    values: Any
    namespace: str = ""


async def values_in(namespace: str, runtime: Runtime, graph: Any, config: Any) -> Any:
    """A subgraph's checkpoints outlast its run, so this works after it has ended too."""
    return (await _state_in(namespace, runtime, graph, config)).values


async def scope_of(interrupt: Interrupt, state: Any, runtime: Runtime, graph: Any, config: Any) -> Scope:
    """The innermost graph that LangGraph can show to be waiting on this interrupt."""
    scope = Scope(graph, state.values)
    while (task := _task_waiting_on(interrupt, state)) and task.state:
        namespace = task.state["configurable"]["checkpoint_ns"]
        state = await _state_in(namespace, runtime, graph, config)
        if not _task_waiting_on(interrupt, state):
            break  # The node has a subgraph, but paused outside it.
        scope = Scope(dict(scope.graph.get_subgraphs())[task.name], state.values, namespace)
    return scope


def _task_waiting_on(interrupt: Interrupt, state: Any) -> Any:
    return next((task for task in state.tasks if any(each.id == interrupt.id for each in task.interrupts)), None)


async def _state_in(namespace: str, runtime: Runtime, graph: Any, config: Any) -> Any:
    return await runtime.state(
        graph, {**config, "configurable": {**config["configurable"], "checkpoint_ns": namespace}}
    )
