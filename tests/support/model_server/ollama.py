"""Ollama's own chat API. It has no safety filter, so those faults come out as an empty reply."""

import json

from agent.contract import COMMENT_TOOL
from tests.support.model_server.completions import messages
from tests.support.model_server.scripts import OUTPUT_TOKENS, halves, require

__all__ = ["OVERLOADED", "ROUTE", "answer", "check", "error", "events", "fit", "messages", "must_call", "streams"]
ROUTE = r"/api/chat"
OVERLOADED = '{"error": "model runner has unexpectedly stopped"}\n'
THINKS = "thinks"  # A model that thinks unasked, and whose template needs that back.


def check(body, headers, path):
    waiting = []
    for message in body["messages"]:
        if message["role"] == "tool":
            require(waiting and message.get("tool_name") == waiting.pop(0), "A result must name its tool.")
            continue
        calls = [call["function"] for call in message.get("tool_calls") or ()]
        require(all(isinstance(call["arguments"], dict) for call in calls), "cannot unmarshal string into arguments")
        require(
            not calls or body["model"] != THINKS or message.get("thinking") == "Let me look.", "It lost its thinking."
        )
        waiting = [call["name"] for call in calls]


def fit(body, tokens, context):
    """Unless it is told not to, it drops the oldest message of a prompt that is too long, and says nothing."""
    if context and tokens > context:
        require(body.get("truncate", True), "the input length exceeds the context length")
        body["messages"].remove(next(message for message in body["messages"] if message["role"] != "system"))


def must_call(body):
    return False  # Its API has no such field.


def error(status, detail):
    return {"error": detail}


def answer(reply, talk):
    functions = [{"name": call.name, "arguments": call.args} for call in reply.calls]
    if reply.fault == "malformed":
        functions = [{"name": COMMENT_TOOL, "arguments": '{"body": oops'}]
    message = {"role": "assistant", "content": reply.text, "tool_calls": [{"function": f} for f in functions]}
    if talk.body["model"] == THINKS:
        message["thinking"] = "Let me look."
    return {
        "model": talk.body["model"],
        "message": message,
        "done": True,
        "done_reason": "length" if reply.fault == "cut_off" else "stop",
        "prompt_eval_count": reply.input_tokens,
        "eval_count": OUTPUT_TOKENS,
    }


def streams(body, path):
    return body.get("stream", True)


def events(whole, body):
    said, blank = whole["message"], {"role": "assistant", "content": ""}
    pieces = [{name: half} for name in ("thinking", "content") for half in halves(said.get(name, ""))]
    pieces += [{"tool_calls": [call]} for call in said["tool_calls"]]
    lines = [{"model": whole["model"], "message": blank | piece, "done": False} for piece in pieces]
    return [json.dumps(line) + "\n" for line in (*lines, {**whole, "message": blank})]
