"""A shop's assistant, on create_agent and HumanInTheLoopMiddleware. Look-ups run at once; the rest waits for people."""

import json
import os
from typing import Annotated, Any

from harness import Example
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import ToolException, tool
from pydantic import Field
from scripted_model import ScriptedModel

example = Example("shop-assistant", __doc__, "refunds (thread, order_id, amount, PRIMARY KEY (thread, order_id))")

ORDERS: dict[str, dict[str, Any]] = {
    "A-1001": {"item": "kettle", "paid": 80, "status": "delivered"},
    "A-1002": {"item": "floor lamp", "paid": 150, "status": "delivered"},
    "A-1003": {"item": "armchair", "paid": 190, "status": "waiting at the warehouse"},
}


@tool
def look_up_order(order: str) -> str:
    """What was bought, what was paid, and where it is."""
    return json.dumps({"order": order, **ORDERS.get(order, {"status": "unknown"})})


@tool
def refund(order: str, amount: Annotated[float, Field(gt=0)], config: RunnableConfig) -> str:
    """Pay money back on an order."""
    if order not in ORDERS or amount > ORDERS[order]["paid"]:
        raise ToolException(f"Order {order} was not refunded: {amount:.2f} is more than was paid for it.")
    # One refund for an order in a conversation, even if this runs again after a crash.
    thread = config["configurable"]["thread_id"]
    example.sql("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?)", thread, order, amount)
    [(paid_back,)] = example.sql("SELECT amount FROM refunds WHERE thread = ? AND order_id = ?", thread, order)
    return f"Refunded {paid_back:.2f} on order {order}."


refund.handle_tool_error = True


@tool
def ask_warehouse(question: str) -> str:
    """Ask the people in the warehouse about stock or shipping."""
    raise ToolException("A person answers in place of this tool, so it never runs.")


def model() -> BaseChatModel:
    if os.environ.get("GOOGLE_API_KEY"):
        return init_chat_model("google_genai:gemini-3.8-flash")
    print("GOOGLE_API_KEY is not set, so a script stands in for the model. Everything else is real.")
    return ScriptedModel()


if __name__ == "__main__":
    example.parser.add_argument("message", nargs="?", default="A-1001 and A-1002 arrived broken. Please refund both.")
    gates = HumanInTheLoopMiddleware(
        {
            "refund": {"allowed_decisions": ["approve", "edit", "reject"], "description": "A customer asked for this."},
            "ask_warehouse": {"allowed_decisions": ["respond", "reject"], "description": "A customer is waiting."},
        }
    )
    agent = create_agent(
        model(),
        [look_up_order, refund, ask_warehouse],
        system_prompt="You help a shop's customers. Look an order up first. If something is refused, tell them why.",
        middleware=[gates],
        checkpointer=example.checkpointer(),
    )
    example.run(
        agent,
        start=lambda given: {"messages": [("user", given.message)]},
        reply=lambda state: f"Assistant: {state['messages'][-1].text}",
    )
