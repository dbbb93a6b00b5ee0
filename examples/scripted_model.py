"""Not a model: a few keyword rules that make the tool calls which a model would, so that no key is needed."""

import json
import re
import uuid
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class ScriptedModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=next_turn(messages))])


def calls(name: str, arguments: list[dict[str, Any]]) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": uuid.uuid4().hex} for args in arguments])


def next_turn(messages: list[BaseMessage]) -> AIMessage:
    asked = next(each.text for each in messages if isinstance(each, HumanMessage))
    results = [each for each in messages if isinstance(each, ToolMessage)]
    orders = [json.loads(each.text) for each in results if each.name == "look_up_order"]
    if answers := [retold(each) for each in results if each.name != "look_up_order"]:
        return AIMessage(" ".join(answers))
    if not orders and (numbers := dict.fromkeys(re.findall(r"A-\d+", asked.upper()))):
        return calls("look_up_order", [{"order": number} for number in numbers])
    if "refund" in asked.lower() and (known := [order for order in orders if "paid" in order]):
        return calls("refund", [{"order": order["order"], "amount": order["paid"]} for order in known])
    if re.search(r"stock|warehouse|\bship", asked.lower()):
        return calls("ask_warehouse", [{"question": asked}])
    statuses = [f"Order {order['order']} is {order['status']}." for order in orders]
    return AIMessage(" ".join(statuses) or "Which order is this about? Its number looks like A-1001.")


def retold(result: ToolMessage) -> str:
    """Without what the middleware adds for a model's benefit."""
    if result.text.startswith("User rejected"):
        return f"I am sorry, that was declined. {result.text.partition('with reason: ')[2]}".strip()
    text = result.text.rpartition("Tool response:")[2].strip()
    return f"The warehouse says: {text}" if result.name == "ask_warehouse" else text
