"""The baseline: the least that LangGraph needs to draft, pause, resume and post, in one process with no portal."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from psycopg.rows import dict_row

CALLS_BY_TURN: list[dict[str, Any]] = [{"get_diff": {}, "get_ci_status": {}}, {"post": {"body": "Please check."}}, {}]


class InstantModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "instant"

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        wanted = CALLS_BY_TURN[sum(isinstance(message, AIMessage) for message in messages)]
        calls = [{"id": uuid.uuid4().hex, "name": name, "args": arguments} for name, arguments in wanted.items()]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else "Done.", tool_calls=calls))])


def _graph(diff: str, posted: list[str]) -> StateGraph[MessagesState]:
    model = InstantModel()

    @tool
    def get_diff() -> str:
        """The change."""
        return diff

    @tool
    def get_ci_status() -> str:
        """Its checks."""
        return "passed"

    @tool
    def post(body: str) -> str:
        """Comment on it."""
        posted.append(body)
        return "posted"

    def route(state: Any) -> str:
        names = [call["name"] for call in state["messages"][-1].tool_calls]
        return "pause" if "post" in names else "tools" if names else END

    def pause(state: MessagesState) -> None:
        interrupt("May this be posted?")

    builder = StateGraph(MessagesState)
    builder.add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("pause", pause)
    builder.add_node("tools", ToolNode([get_diff, get_ci_status, post]))
    builder.add_edge(START, "agent").add_conditional_edges("agent", route)
    return builder.add_edge("pause", "tools").add_edge("tools", "agent")


@contextmanager
def bare_cycle(database_url: str, diff: str) -> Iterator[Callable[[], float]]:
    """A function that runs one review and returns its seconds. Its tables are in the schema `bare`."""
    posted: list[str] = []
    with psycopg.connect(database_url, autocommit=True, prepare_threshold=0, row_factory=dict_row) as connection:
        connection.execute("CREATE SCHEMA bare")
        connection.execute("SET search_path TO bare")
        saver = PostgresSaver(connection)
        saver.setup()
        graph = _graph(diff, posted).compile(checkpointer=saver)

        def cycle() -> float:
            config: RunnableConfig = {"configurable": {"thread_id": uuid.uuid4().hex}}
            posted.clear()
            began = time.perf_counter()
            graph.invoke({"messages": [HumanMessage("Review this change.")]}, config, durability="sync")
            (pause,) = graph.get_state(config).interrupts
            graph.invoke(Command(resume={pause.id: "approve"}), config, durability="sync")
            assert len(posted) == 1, f"The bare graph posted {len(posted)} times."
            return time.perf_counter() - began

        yield cycle
