"""Anthropic's Messages API, for a model that thinks before it calls a tool."""

import json
import re
from hashlib import sha256

from agent.contract import COMMENT_TOOL
from tests.support.model_server.scripts import OUTPUT_TOKENS, Call, Message, event, halves, require

ROUTE = r"/v1/messages"
CAN_BE_FORCED = "can-be-forced"  # Any other model refuses a forced tool call, since it thinks.
REFUSES_THINKING = "refuses-thinking"  # Behind a gateway that edits the prompt, so that no signature holds.
OVERLOADED = event({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}, "error")
_UNBOUND = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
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
    turns = _turns(body)
    require(turns[-1]["role"] == "user", "The conversation must end with a user message.")
    blocks = [*_blocks(body.get("system", ())), *(block for turn in turns for block in turn["content"])]
    require(sum("cache_control" in block for block in blocks) <= 4, "At most 4 blocks may have cache_control.")
    require(all(block["text"].strip() for block in blocks if block["type"] == "text"), "Text blocks must be non-empty.")
    ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
    require(len(set(ids)) == len(ids) and all(re.fullmatch(r"[\w-]+", each) for each in ids), "Bad tool_use ids.")
    for at, (turn, following) in enumerate(zip(turns, [*turns[1:], {"content": []}], strict=True)):
        require(turn["role"] in ("user", "assistant") and turn["content"], "Each message needs a role and content.")
        calls = [block["id"] for block in turn["content"] if block["type"] == "tool_use"]
        results = [block["tool_use_id"] for block in following["content"] if block["type"] == "tool_result"]
        require(calls == results, "tool_use ids were found without tool_result blocks immediately after.")
        prefix, thoughts = _prefix(body, at), [block for block in turn["content"] if block["type"] == "thinking"]
        if body["model"] == REFUSES_THINKING:
            require(not thoughts, _UNBOUND)
            continue
        require(all(each.get("signature") == prefix for each in thoughts), _UNBOUND)
        if thoughts or any(each.startswith(_ISSUED + prefix) for each in calls):
            require(turn["content"][0] == _thinking(prefix), "Thinking blocks must be passed back unchanged.")


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _turns(body):
    return [{**turn, "content": _blocks(turn["content"])} for turn in body["messages"]]


def _prefix(body, count):
    """What thinking is bound to: the tools, the system prompt and the turns before it, wherever the cache marks are."""
    contents = [_blocks(body.get("system", ())), *(turn["content"] for turn in _turns(body)[:count])]
    unmarked = [
        [{name: value for name, value in block.items() if value and name != "cache_control"} for block in blocks]
        for blocks in contents
    ]
    return sha256(json.dumps([body["tools"], unmarked], sort_keys=True).encode()).hexdigest()[:16]


def _thinking(prefix):
    return {"type": "thinking", "thinking": "Let me look.", "signature": prefix}


def must_call(body):
    return body.get("tool_choice", {}).get("type") in ("any", "tool")


def messages(body):
    found = [Message("system", block["text"]) for block in _blocks(body.get("system", ()))]
    for turn in _turns(body):
        results = [Message("tool", block["content"]) for block in turn["content"] if block["type"] == "tool_result"]
        found += results or [Message(turn["role"], "".join(block.get("text", "") for block in turn["content"]))]
    return found


def error(status, detail):
    return {"type": "error", "error": {"type": "invalid_request_error", "message": detail}}


def answer(reply, talk):
    calls = [Call(COMMENT_TOOL, '{"body": oops')] if reply.fault == "malformed" else reply.calls
    prefix = _prefix(talk.body, len(talk.body["messages"]))
    content = [_thinking(prefix), {"type": "text", "text": reply.text}]
    for number, call in enumerate(calls):
        content.append({"type": "tool_use", "id": f"{_ISSUED}{prefix}_{number}", "name": call.name, "input": call.args})
    cached, written = reply.cached_tokens, reply.cache_write_tokens  # Which its count of input tokens leaves out.
    return {
        "id": "msg_loopback",
        "type": "message",
        "role": "assistant",
        "model": talk.body["model"],
        "content": content,
        "stop_reason": _ENDS.get(reply.fault, "tool_use" if calls else "end_turn"),
        "usage": {
            "input_tokens": reply.input_tokens - cached - written,
            "cache_creation_input_tokens": written,
            "cache_read_input_tokens": cached,
            "output_tokens": OUTPUT_TOKENS,
        },
    }


def streams(body, path):
    return body.get("stream")


def events(whole, body):
    """Input is counted at the start, and only output at the end."""
    opening = {**whole, "content": [], "stop_reason": None, "usage": {**whole["usage"], "output_tokens": 1}}
    pieces = [("message_start", {"message": opening}), ("ping", {})]
    for index, block in enumerate(whole["content"]):
        blank, deltas = _in_pieces(block)
        pieces.append(("content_block_start", {"index": index, "content_block": block | blank}))
        pieces += [("content_block_delta", {"index": index, "delta": delta}) for delta in deltas]
        pieces.append(("content_block_stop", {"index": index}))
    end = {
        "delta": {"stop_reason": whole["stop_reason"], "stop_sequence": None},
        "usage": {"output_tokens": OUTPUT_TOKENS},
    }
    return [
        event({"type": name, **fields}, name)
        for name, fields in (*pieces, ("message_delta", end), ("message_stop", {}))
    ]


def _in_pieces(block):
    kind = block["type"]
    if kind == "tool_use":
        written = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": half} for half in halves(written)]
    deltas = [{"type": f"{kind}_delta", kind: half} for half in halves(block[kind])]
    if kind == "thinking":
        return {kind: "", "signature": ""}, [*deltas, {"type": "signature_delta", "signature": block["signature"]}]
    return {kind: ""}, deltas
