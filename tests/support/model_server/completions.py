"""OpenAI's Chat Completions, as compatible servers and Azure's dated versions speak it."""

import json

from agent.contract import COMMENT_TOOL
from tests.support.model_server.scripts import OUTPUT_TOKENS, Message, require

ROUTE = r"/v1/chat/completions|/openai/deployments/[^/]+/chat/completions\?api-version=[\w-]+"
REASONING = {  # Models that want a field of their tool calls back.
    "wants-content": {"reasoning_content": "Let me look."},
    "wants-details": {"reasoning_details": [{"type": "reasoning.encrypted", "data": "c2VhbGVk", "index": 0}]},
}
_ENDS = {"safety": "content_filter", "blocked": "content_filter", "cut_off": "length"}


def check(body, headers, path):
    require("api-key" in headers or not path.startswith("/openai/"), "Access denied: there is no api-key header.")
    require(not body["model"].startswith("gpt-"), "Function tools are not supported here. Use /v1/responses.")
    require(body.get("tool_choice", "auto") in ("none", "auto", "required"), "Invalid value for tool_choice.")
    require(not (must_call(body) and body["model"] in REASONING), "Thinking mode does not support this tool_choice")
    waiting = []
    for message in body["messages"]:
        if message["role"] == "tool":
            require(waiting and message["tool_call_id"] == waiting.pop(0), "A tool message must answer a tool call.")
            continue
        require(not waiting, "Each tool call needs a tool message.")
        waiting = [call["id"] for call in message.get("tool_calls") or ()]
        require(waiting or message.get("content"), "A message needs content or tool calls.")
        wanted = REASONING.get(body["model"], {}) if waiting else {}
        require(wanted.items() <= message.items(), f"{', '.join(wanted)} must be passed back.")
    require(not waiting, "Each tool call needs a tool message.")


def must_call(body):
    return body.get("tool_choice") == "required"


def messages(body):
    return [Message(message["role"], message.get("content") or "") for message in body["messages"]]


def error(status, detail):
    return {"error": {"code": status, "message": detail}}


def functions_in(reply):
    if reply.fault == "malformed":
        return [{"name": COMMENT_TOOL, "arguments": '{"body": oops'}]
    return [{"name": call.name, "arguments": json.dumps(call.args)} for call in reply.calls]


def answer(reply, talk):
    functions = functions_in(reply)
    message = {"role": "assistant", "content": reply.text or None, **REASONING.get(talk.body["model"], {})}
    if functions:  # Like some real servers, it uses the same ids in every turn.
        message["tool_calls"] = [
            {"id": f"call_{n}", "type": "function", "function": f} for n, f in enumerate(functions)
        ]
    end = _ENDS.get(reply.fault, "tool_calls" if functions else "stop")
    return {
        "id": "chatcmpl-loopback",
        "object": "chat.completion",
        "created": 0,
        "model": talk.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": end}],
        "usage": {
            "prompt_tokens": reply.input_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": reply.input_tokens + OUTPUT_TOKENS,
        },
    }
