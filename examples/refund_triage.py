"""Classify a customer's message, check the team's policy, act. Which amounts need whom is decided in the portal."""

import re
from argparse import ArgumentTypeError
from typing import Any, TypedDict

from countersign_client import Action
from harness import Example
from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, StateGraph
from langgraph.types import interrupt

example = Example("refund-triage", __doc__, "refunds (thread PRIMARY KEY, order_id, amount, signed_by)")

GROUNDS = {
    "damaged": r"broken|damaged|cracked|faulty",
    "not delivered": r"never (arrived|came)|not arrived|\blost\b",
    "changed their mind": r"refund|money back|\breturn",
}
REFUND_SCHEMA = {
    "type": "object",
    "properties": {"order": {"type": "string", "minLength": 1}, "amount": {"type": "number", "minimum": 0.01}},
    "required": ["order", "amount"],
    "additionalProperties": False,
}


class Ticket(TypedDict, total=False):
    message: str
    refund: dict[str, Any]
    grounds: str
    signed_by: str
    reply: str


def classify(ticket: Ticket) -> Ticket:
    for grounds, words in GROUNDS.items():
        if re.search(words, ticket["message"], re.IGNORECASE):
            return {"grounds": grounds}
    return {"reply": "This is not a refund request, so nothing was refunded."}


def check_policy(ticket: Ticket) -> Ticket:
    why = f"Classified as: {ticket['grounds']}. The customer wrote: {ticket['message']}"
    answer = interrupt({"refund": ticket["refund"], "why": why})
    if answer["type"] == "reject":
        return {"reply": f"No refund. {answer.get('message', '')}".strip()}
    refund = answer["edited_action"]["args"] if answer["type"] == "edit" else ticket["refund"]
    return {"refund": refund, "signed_by": answer["by"]}


def act(ticket: Ticket, config: RunnableConfig) -> Ticket:
    order, amount, signer = ticket["refund"]["order"], ticket["refund"]["amount"], ticket["signed_by"]
    # Keyed by the thread: after a crash this node can run a second time.
    thread = config["configurable"]["thread_id"]
    example.sql("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?, ?)", thread, order, amount, signer)
    return {"reply": f"Refunded {amount:.2f} on order {order}, signed by {signer}."}


builder = StateGraph(Ticket).add_node(classify).add_node(check_policy).add_node(act).add_edge(START, "classify")
builder.add_conditional_edges("classify", lambda ticket: END if "reply" in ticket else "check_policy")
builder.add_conditional_edges("check_policy", lambda ticket: END if "reply" in ticket else "act")


def money(text: str) -> float:
    if re.fullmatch(r"\d{1,9}([.,]\d{1,2})?", text.strip()) and (amount := float(text.replace(",", "."))):
        return amount
    raise ArgumentTypeError(f"{text!r} is not an amount above 0, such as 120 or 49.99")


if __name__ == "__main__":
    example.parser.add_argument("message", nargs="?", default="The kettle arrived broken.")
    example.parser.add_argument("--order", default="A-1001")
    example.parser.add_argument("--amount", type=money, default=120.0)
    example.run(
        builder.compile(example.checkpointer()),
        start=lambda given: {"message": given.message, "refund": {"order": given.order, "amount": given.amount}},
        reply=lambda ticket: ticket["reply"],
        title=lambda ticket: f"Refund on order {ticket['refund']['order']}",
        to_action=lambda ask: Action("refund", ask["refund"], ask["why"], ["approve", "edit", "reject"], REFUND_SCHEMA),
        to_resume=lambda decision, decided_by: {**decision, "by": decided_by},
    )
