"""Gemini's generateContent, on Google's own API and on Vertex AI."""

from base64 import urlsafe_b64decode
from urllib.parse import parse_qs

import jwt

from tests.support.model_server.scripts import OUTPUT_TOKENS, Message, event, halves, require

ROUTE = (
    r"/(v1beta|v1beta1/(projects/[^/]+/locations/[^/]+/)?publishers/google)/models/[^/]+"
    r":(generateContent|streamGenerateContent\?alt=sse)"
)
OVERLOADED = event({"error": {"code": 503, "message": "The model is overloaded.", "status": "UNAVAILABLE"}})
SIGNATURE = "d2l0aCBpZHMh"
SIGNATURE_WITHOUT_IDS = "c2lnbmVk"  # From before Gemini gave its calls ids.
_ENDS = {"safety": "SAFETY", "malformed": "MALFORMED_FUNCTION_CALL", "cut_off": "MAX_TOKENS"}
_ACCEPTED = [urlsafe_b64decode(each) for each in (SIGNATURE, SIGNATURE_WITHOUT_IDS, "skip_thought_signature_validator")]


def token_for(form):
    claims = jwt.decode(parse_qs(form.decode())["assertion"][0], options={"verify_signature": False})
    return {"access_token": f"token-for-{claims['iss']}", "expires_in": 3600, "token_type": "Bearer"}


def check(body, headers, path):
    if "/projects/" in path:
        require(headers.get("authorization", "").startswith("Bearer token-for-"), "Expected an OAuth 2 access token.")
    else:
        require(headers.get("x-goog-api-key"), "Method doesn't allow unregistered callers.")
    for declaration in (each for tool in body["tools"] for each in tool["functionDeclarations"]):
        require("parameters" not in declaration or declaration["parameters"].get("properties"), "Empty properties.")
    contents = body["contents"]
    require(contents[-1]["role"] == "user", "The last turn must be the user's.")
    for content, following in zip(contents, [*contents[1:], {"parts": []}], strict=True):
        require(content["parts"], "contents.parts must not be empty.")
        require(all(part.get("text") != "" or len(part) > 1 for part in content["parts"]), "Empty text parameter.")
        signed = [part for part in content["parts"] if "functionCall" in part]
        calls = [part["functionCall"] for part in signed]
        results = [part["functionResponse"] for part in following["parts"] if "functionResponse" in part]
        require(_keys(calls) == _keys(results), "Each function call needs a response with its name and id.")
        if signed:
            signature = signed[0].get("thoughtSignature", "")
            require(urlsafe_b64decode(signature) in _ACCEPTED, "Function call is missing a valid thought_signature.")
            require(signature != SIGNATURE or all(call.get("id") for call in calls), "A function call lost its id.")
            require(signature != SIGNATURE_WITHOUT_IDS or not any("id" in call for call in calls), "Unknown name id.")


def _keys(calls):
    return [(call["name"], call.get("id")) for call in calls]


def must_call(body):
    return body.get("toolConfig", {}).get("functionCallingConfig", {}).get("mode") == "ANY"


def messages(body):
    found = [Message("system", part["text"]) for part in body.get("systemInstruction", {}).get("parts", ())]
    for content in body["contents"]:
        results = [part["functionResponse"]["response"] for part in content["parts"] if "functionResponse" in part]
        found += [Message("tool", str(result.get("output", result))) for result in results]
        text = "".join(part.get("text", "") for part in content["parts"])
        if text or not results:
            found.append(Message("assistant" if content["role"] == "model" else "user", text))
    return found


def error(status, detail):
    return {"error": {"code": status, "message": detail}}


def answer(reply, talk):
    if reply.fault == "blocked":
        return {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}
    parts = [
        {"functionCall": {"id": f"issued-{talk.turn}-{number}", "name": call.name, "args": call.args}}
        for number, call in enumerate(reply.calls)
    ]
    if parts:
        parts[0]["thoughtSignature"] = SIGNATURE
    if reply.text:
        parts.insert(0, {"text": reply.text})
    return {
        "candidates": [{"finishReason": _ENDS.get(reply.fault, "STOP"), "content": {"role": "model", "parts": parts}}],
        "modelVersion": "gemini-3.8-flash",
        "usageMetadata": {
            "promptTokenCount": reply.input_tokens,
            "cachedContentTokenCount": reply.cached_tokens,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": reply.input_tokens + OUTPUT_TOKENS,
        },
    }


def streams(body, path):
    return "streamGenerateContent" in path


def events(whole, body):
    """Each piece has the counts so far. A call comes whole, and the last piece has only the reason for stopping."""
    if "candidates" not in whole:
        return [event(whole)]
    (candidate,), pieces = whole["candidates"], []
    for part in candidate["content"]["parts"]:
        pieces += [{"text": half} for half in halves(part["text"])] if "text" in part else [part]
    so_far = {**whole, "usageMetadata": {**whole["usageMetadata"], "candidatesTokenCount": 1}}
    last = {**candidate, "content": {"role": "model", "parts": [{"text": ""}]}}
    return [
        *(event({**so_far, "candidates": [{"content": {"role": "model", "parts": [piece]}}]}) for piece in pieces),
        event({**whole, "candidates": [last]}),
    ]
