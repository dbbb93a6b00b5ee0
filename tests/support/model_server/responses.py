"""OpenAI's Responses API, for a caller whose responses may not be stored."""

from tests.support.model_server.completions import functions_in, must_call
from tests.support.model_server.scripts import OUTPUT_TOKENS, Message, event, halves, require

__all__ = ["OVERLOADED", "ROUTE", "answer", "check", "error", "events", "messages", "must_call", "streams"]
ROUTE = r"(/openai)?/v1/responses|/openai/responses\?api-version=[\w-]+"
OVERLOADED = event({"type": "error", "code": "server_error", "message": "Overloaded.", "param": None}, "error")
DOES_NOT_REASON = "does-not-reason"
_ENCRYPTED, _ISSUED = "gAAAA-sealed", "call_issued_"
_INCOMPLETE = {"safety": "content_filter", "cut_off": "max_output_tokens"}


def check(body, headers, path):
    require(body.get("store") is False, "This organisation keeps no data, so store must be false.")
    require(all("name" in tool for tool in body["tools"]), "Missing required parameter: 'tools[0].name'.")
    require(body.get("tool_choice", "auto") in ("none", "auto", "required"), "Invalid value for tool_choice.")
    require(
        all(tool.get("strict") is False for tool in body["tools"]), "Strict is the default, and needs every argument."
    )
    reasons = body["model"] != DOES_NOT_REASON
    require(reasons or not body.get("include"), "Encrypted content is not supported with this model.", "include")
    waiting, has_reasoned = [], False
    for item in body["input"]:
        kind = item.get("type", "message")
        require("id" not in item or "encrypted_content" in item, "Item not found. Items are not persisted.")
        require("status" not in item or kind != "reasoning", "Unknown parameter: 'status'.")
        require("index" not in item, "Unknown parameter: 'index'.")
        if kind == "reasoning":
            require(item["encrypted_content"] == _ENCRYPTED, "The encrypted content could not be verified.")
            require("summary" in item, "Missing required parameter: 'summary'.")
            has_reasoned = True
        elif kind == "function_call":
            is_issued = reasons and item["call_id"].startswith(_ISSUED)
            require(has_reasoned or not is_issued, "A call lacks its reasoning item.")
            waiting.append(item["call_id"])
        elif kind == "function_call_output":
            require(item["call_id"] in waiting, "No tool call found for function call output.")
            waiting.remove(item["call_id"])
            has_reasoned = False
    require(not waiting, "No tool output found for function call.")


def messages(body):
    found = []
    for item in body["input"]:
        if item.get("type") == "function_call_output":
            found.append(Message("tool", item["output"]))
        elif "role" in item:
            content = item["content"]
            found.append(Message(item["role"], content if isinstance(content, str) else content[0]["text"]))
        elif item["type"] == "function_call" and found[-1].role != "assistant":
            found.append(Message("assistant", ""))
    return found


def error(status, detail, param=None):
    return {"error": {"message": detail, "type": "invalid_request_error", "param": param, "code": None}}


def answer(reply, talk):
    output = [{"type": "reasoning", "id": f"rs_{talk.turn}", "summary": [], "status": None}]
    if "reasoning.encrypted_content" in talk.body.get("include", ()):
        output[0]["encrypted_content"] = _ENCRYPTED
    if reply.text or reply.fault == "blocked":
        said = {"type": "output_text", "text": reply.text, "annotations": []}
        content = [{"type": "refusal", "refusal": "No."} if reply.fault == "blocked" else said]
        output.append(
            {"type": "message", "id": "msg_0", "role": "assistant", "status": "completed", "content": content}
        )
    for number, function in enumerate(functions_in(reply)):
        ids = {"id": f"fc_{talk.turn}_{number}", "call_id": f"{_ISSUED}{talk.turn}_{number}"}
        output.append({"type": "function_call", "status": "completed", **ids, **function})
    reason = _INCOMPLETE.get(reply.fault)
    return {
        "id": "resp_loopback",
        "object": "response",
        "created_at": 0,
        "model": talk.body["model"],
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "error": None,
        "output": output,
        "usage": {
            "input_tokens": reply.input_tokens,
            "input_tokens_details": {
                "cached_tokens": reply.cached_tokens,
                "cache_write_tokens": reply.cache_write_tokens,
            },
            "output_tokens": OUTPUT_TOKENS,
        },
    }


def streams(body, path):
    return body.get("stream")


def events(whole, body):
    pieces = [("created", {"response": {**whole, "status": "in_progress", "output": [], "usage": None}})]
    for index, item in enumerate(whole["output"]):
        pieces += [(name, {"output_index": index, **fields}) for name, fields in _item_events(item)]
    pieces.append((whole["status"], {"response": whole}))
    return [
        event({"type": f"response.{name}", "sequence_number": number, **fields}, f"response.{name}")
        for number, (name, fields) in enumerate(pieces)
    ]


def _item_events(item):
    blank = {"message": {"content": []}, "function_call": {"arguments": ""}, "reasoning": {"encrypted_content": None}}
    at = {"item_id": item["id"]}
    yield "output_item.added", {"item": {**item, "status": "in_progress", **blank[item["type"]]}}
    for half in halves(item.get("arguments", "")):
        yield "function_call_arguments.delta", {**at, "delta": half}
    for block in item.get("content", ()):
        for half in halves(block.get("text", "")):
            yield "output_text.delta", {**at, "content_index": 0, "delta": half}
        yield f"{block['type']}.done", {**at, "content_index": 0, **{k: v for k, v in block.items() if k != "type"}}
    yield "output_item.done", {"item": item}
