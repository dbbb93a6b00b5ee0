import operator
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

THREAD = {"configurable": {"thread_id": "t"}}
HELLO = {"messages": [("user", "Hello")]}
EMPTY = {"answers": []}


class Turns(BaseChatModel):
    """Asks for each turn's refunds, then repeats the last result."""

    turns: list[list[int]]
    _llm_type = "turns"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        turn = sum(each.type == "ai" for each in messages)
        amounts = self.turns[turn] if turn < len(self.turns) else []
        calls = [
            {"name": "refund", "args": {"order": "A-1", "amount": amount}, "id": f"call-{turn}-{at}"}
            for at, amount in enumerate(amounts)
        ]
        return ChatResult(generations=[ChatGeneration(message=AIMessage(messages[-1].text, tool_calls=calls))])


class Account(BaseModel):
    number: int


def assistant(pay, *turns, mode="batched", allowed=True, saver=None, is_subgraph=False, when=None):
    @tool
    def refund(order: str, amount: int, to: Account | None = None) -> str:
        """Pays money back."""
        pay(amount)
        return f"Refunded {amount}."

    refund.handle_tool_error = True
    gate = {"refund": allowed if allowed is True else {"allowed_decisions": allowed}}
    if when:
        gate = {"refund": {"allowed_decisions": ["approve", "edit", "reject"], "when": when}}
    middleware = [HumanInTheLoopMiddleware(gate, interrupt_mode=mode)]
    checkpointer = None if is_subgraph else saver or InMemorySaver()
    return create_agent(Turns(turns=list(turns)), [refund], middleware=middleware, checkpointer=checkpointer)


def around(node):
    return StateGraph(MessagesState).add_node("inner", node).add_edge(START, "inner").compile(InMemorySaver())


class State(TypedDict):
    answers: Annotated[list, operator.add]


def asking(*payloads):
    return lambda state: {"answers": [interrupt(payload) for payload in payloads]}


def doing(action):
    return lambda state: action() and None


def chain(*nodes, saver=None, **options):
    builder = StateGraph(State).add_sequence([(f"step-{at}", node) for at, node in enumerate(nodes)])
    return builder.add_edge(START, "step-0").compile(saver or InMemorySaver(), **options)


def side_by_side(*nodes):
    builder = StateGraph(State)
    for at, node in enumerate(nodes):
        builder.add_node(f"branch-{at}", node).add_edge(START, f"branch-{at}")
    return builder.compile(InMemorySaver())


def in_words(decision, decided_by):
    return f"{decision['type']} by {decided_by}"
