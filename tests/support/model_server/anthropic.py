"""Anthropic's Messages API, for a model that thinks before it calls a tool."""

import re

from agent.contract import COMMENT_TOOL
from tests.support.model_server.scripts import OUTPUT_TOKENS, Call, Message, require

ROUTE = r"/v1/messages"
CAN_BE_FORCED = "can-be-forced"  # Any other model refuses a forced tool call, since it thinks.
_THINKING = {"type": "thinking", "thinking": "Let me look.", "signature": "c2VhbGVk"}
_ISSUED = "toolu_issued_"
_ENDS = {"safety": "refusal", "blocked": "refusal", "cut_off": "max_tokens"}


def check(body, headers, path):
    require(headers.get("x-api-key") or headers.get("authorization", "").startswith("Bearer "), "A key is required.")
    require(headers.get("anthropic-version"), "anthropic-version: header is required")
    require(body.get("max_tokens"), "max_tokens: Field required")
    require(all(tool["input_schema"]["type"] == "object" for tool in body["tools"]), "input_schema: not an object")
    require(body.get("tool_choice", {"type": "auto"})["type"] in ("auto", "any", "tool", "none"), "Bad tool_choice.")
    require(
        not must_call(body) or body["model"] == CAN_BE_FORCED, "Thinking may not be enabled when tool_choice forces it."
    )
    turns = body["messages"]
    require(turns[-1]["role"] == "user", "The conversation must end with a user message.")
    blocks = [*body.get("system", ()), *(block for turn in turns for block in turn["content"])]
    require(sum("cache_control" in block for block in blocks) <= 4, "At most 4 blocks may have cache_control.")
    require(all(block["text"].strip() for block in blocks if block["type"] == "text"), "Text blocks must be non-empty.")
    ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
    require(len(set(ids)) == len(ids) and all(re.fullmatch(r"[\w-]+", each) for each in ids), "Bad tool_use ids.")
    for turn, following in zip(turns, [*turns[1:], {"content": []}], strict=True):
        require(turn["role"] in ("user", "assistant") and turn["content"], "Each message needs a role and content.")
        calls = [block["id"] for block in turn["content"] if block["type"] == "tool_use"]
        results = [block["tool_use_id"] for block in following["content"] if block["type"] == "tool_result"]
        require(calls == results, "tool_use ids were found without tool_result blocks immediately after.")
        if any(each.startswith(_ISSUED) for each in calls):
            require(turn["content"][0] == _THINKING, "Thinking blocks must be passed back unchanged.")


def must_call(body):
    return body.get("tool_choice", {}).get("type") in ("any", "tool")


def messages(body):
    found = [Message("system", block["text"]) for block in body.get("system", ())]
    for turn in body["messages"]:
        results = [Message("tool", block["content"]) for block in turn["content"] if block["type"] == "tool_result"]
        found += results or [Message(turn["role"], "".join(block.get("text", "") for block in turn["content"]))]
    return found


def error(status, detail):
    return {"type": "error", "error": {"type": "invalid_request_error", "message": detail}}


def answer(reply, talk):
    calls = [Call(COMMENT_TOOL, '{"body": oops')] if reply.fault == "malformed" else reply.calls
    content = [_THINKING, {"type": "text", "text": reply.text}]
    for number, call in enumerate(calls):
        content.append(
            {"type": "tool_use", "id": f"{_ISSUED}{talk.turn}_{number}", "name": call.name, "input": call.args}
        )
    cached = reply.cached_tokens  # Which its count of input tokens leaves out.
    return {
        "id": "msg_loopback",
        "type": "message",
        "role": "assistant",
        "model": talk.body["model"],
        "content": content,
        "stop_reason": _ENDS.get(reply.fault, "tool_use" if calls else "end_turn"),
        "usage": {
            "input_tokens": reply.input_tokens - cached,
            "cache_read_input_tokens": cached,
            "output_tokens": OUTPUT_TOKENS,
        },
    }
