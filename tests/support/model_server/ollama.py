"""Ollama's own chat API. It has no safety filter, so those faults come out as an empty reply."""

from agent.contract import COMMENT_TOOL
from tests.support.model_server.completions import messages
from tests.support.model_server.scripts import OUTPUT_TOKENS, require

__all__ = ["ROUTE", "answer", "check", "error", "messages", "must_call"]
ROUTE = r"/api/chat"


def check(body, headers, path):
    require(body.get("stream") is False, "This fake does not stream, which Ollama does by default.")
    for call in (call for message in body["messages"] for call in message.get("tool_calls") or ()):
        require(isinstance(call["function"]["arguments"], dict), "cannot unmarshal string into arguments")


def must_call(body):
    return False  # Its API has no such field.


def error(status, detail):
    return {"error": detail}


def answer(reply, talk):
    functions = [{"name": call.name, "arguments": call.args} for call in reply.calls]
    if reply.fault == "malformed":
        functions = [{"name": COMMENT_TOOL, "arguments": '{"body": oops'}]
    return {
        "model": talk.body["model"],
        "message": {"role": "assistant", "content": reply.text, "tool_calls": [{"function": f} for f in functions]},
        "done": True,
        "done_reason": "length" if reply.fault == "cut_off" else "stop",
        "prompt_eval_count": reply.input_tokens,
        "eval_count": OUTPUT_TOKENS,
    }
