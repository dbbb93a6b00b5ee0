"""OpenAI's Chat Completions, as compatible servers and Azure's dated versions speak it."""

import json

from agent.contract import COMMENT_TOOL
from tests.support.model_server.scripts import OUTPUT_TOKENS, Message, event, halves, require

ROUTE = r"/v1/chat/completions|/openai/deployments/[^/]+/chat/completions\?api-version=[\w-]+"
REASONING = {  # Models that want a field of their tool calls back.
    "wants-content": {"reasoning_content": "Let me look."},
    "wants-details": {
        "reasoning_details": [
            {"type": "reasoning.text", "text": "Let me look.", "signature": "c2ln", "format": "claude-v1", "index": 0},
            {"type": "reasoning.encrypted", "data": "c2VhbGVk", "index": 0},
        ]
    },
}
SIGNS_CALLS = "signs-calls"  # As Gemini's compatible interface does.
REFUSES_STREAMS, IGNORES_STREAMS = "refuses-streams", "ignores-streams"
REPEATS_ITSELF = "repeats-itself"  # Counts tokens in every piece, and twice says why it stopped.
OVERLOADED = event({"error": {"code": 502, "message": "The provider is overloaded."}})
_SIGNED = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
_USE_RESPONSES = (
    "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)
_ENDS = {"safety": "content_filter", "blocked": "content_filter", "cut_off": "length"}


def check(body, headers, path):
    require("api-key" in headers or not path.startswith("/openai/"), "Access denied: there is no api-key header.")
    require(not (body["model"].startswith("gpt-") or "/gpt-" in path), _USE_RESPONSES, "reasoning_effort")
    require(not (body.get("stream") and body["model"] == REFUSES_STREAMS), "Cannot use tools with stream")
    require(body.get("stream") or "stream_options" not in body, "stream_options is only allowed with stream.")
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
        if waiting and body["model"] == SIGNS_CALLS:
            require(_SIGNED.items() <= message["tool_calls"][0].items(), "A call is missing its thought_signature.")
    require(not waiting, "Each tool call needs a tool message.")


def must_call(body):
    return body.get("tool_choice") == "required"


def messages(body):
    return [Message(message["role"], message.get("content") or "") for message in body["messages"]]


def error(status, detail, param=None):
    return {"error": {"code": status, "message": detail, "param": param}}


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
        if talk.body["model"] == SIGNS_CALLS:
            message["tool_calls"][0] |= _SIGNED
    end = _ENDS.get(reply.fault, "tool_calls" if functions else "stop")
    return {
        "id": "chatcmpl-loopback",
        "object": "chat.completion",
        "created": 0,
        "model": talk.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": end}],
        "usage": {
            "prompt_tokens": reply.input_tokens,
            "prompt_tokens_details": {
                "cached_tokens": reply.cached_tokens,
                "cache_write_tokens": reply.cache_write_tokens,
            },
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": reply.input_tokens + OUTPUT_TOKENS,
        },
    }


def streams(body, path):
    return body.get("stream") and body["model"] != IGNORES_STREAMS


def events(whole, body):
    """Tokens are counted only if that was asked for, in a last piece with no choices."""
    (choice,), repeats = whole["choices"], body["model"] == REPEATS_ITSELF
    frame = {**whole, "object": "chat.completion.chunk", "usage": whole["usage"] if repeats else None}
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in _deltas(choice["message"])]
    choices += [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}] * (1 + repeats)
    pieces = [{**frame, "choices": [each]} for each in choices]
    if body.get("stream_options", {}).get("include_usage"):
        pieces.append({**frame, "choices": [], "usage": whole["usage"]})
    return [*map(event, pieces), "data: [DONE]\n\n"]


def _deltas(said):
    yield {"role": "assistant", "content": ""}
    for detail in said.get("reasoning_details", ()):
        unsigned = [{**detail, "text": half, "signature": None} for half in halves(detail.get("text", ""))]
        last = {**detail, "text": ""} if unsigned else detail
        yield from ({"reasoning_details": [piece]} for piece in (*unsigned, last))
    for name in ("reasoning_content", "content"):
        yield from ({name: half} for half in halves(said.get(name) or ""))
    for index, call in enumerate(said.get("tool_calls", ())):
        yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
        for half in halves(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": half}}]}
