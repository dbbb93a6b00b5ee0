"""Tells what went wrong with a call to a model, and whether trying again could help."""

import json
import re
from collections.abc import Sequence

from langchain_core.exceptions import ModelError
from langchain_core.messages import AIMessage, BaseMessage

from agent.contract import ModelSettings
from agent.llm.capacity import OLLAMA_CONTEXT_TOKENS
from agent.llm.replies import BrokenOff, tokens_of
from agent.llm.transport import longest_reply
from agent.redaction import redact
from reviews.text import clean, shorten

MALFORMED = "made a malformed tool call"
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504, 529}
_NORMAL_ENDS = {"", "stop", "completed", "end_turn", "eos", "eos_token"}
_NORMAL_ENDS |= {"tool_calls", "tool_call", "tool_use", "function_call"}
_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}
_OVERFLOW = re.compile(r"context[ _](length|window|size)|prompt is too long|input token count|max_model_len", re.I)
_WORD = re.compile(r"[^\W_]+")


def fault_in(reply: AIMessage, messages: Sequence[BaseMessage], settings: ModelSettings) -> str:
    """Says why a reply is unusable, if it is. No client raises for these: each looks like an empty reply."""
    end = reply.response_metadata["end"].lower()
    if blocked := reply.response_metadata["blocked"]:
        return f"blocked the prompt ({blocked})"
    if end in _CUT_OFF:
        return "was cut off at its output limit"
    if "malformed" in end or "unexpected_tool" in end or reply.invalid_tool_calls:
        return MALFORMED
    if end not in _NORMAL_ENDS:
        return f"blocked or abandoned its reply ({clean(end)[:40]})"
    if settings.provider in ("gemini", "vertex"):
        return ""
    return _prompt_cut(tokens_of(reply)["input_tokens"], messages, settings)


def _prompt_cut(read: int, messages: Sequence[BaseMessage], settings: ModelSettings) -> str:
    """Says if the server dropped part of the prompt. Some do so silently, and only their count of tokens shows it."""
    words = sum(len(_WORD.findall(message.text)) for message in messages)  # Each is at least one token.
    if not read or read >= words:
        return ""
    return (
        f"read only {read:,} tokens of a prompt of {words:,} words, so it has not seen the whole change. Use a model, "
        f"or set its server, for a context of {settings.context_tokens or OLLAMA_CONTEXT_TOKENS:,} tokens or more"
    )


def is_timeout(error: Exception) -> bool:
    return _is_a(error, "Timeout")


def is_overflow(error: Exception) -> bool:
    return _status(error) in (400, 413) and bool(_OVERFLOW.search(str(error)))


def is_bad_request(error: Exception) -> bool:
    """Whether the server refused what was asked of it. A gateway says 404 if none of its providers can do that."""
    return _status(error) in (400, 404, 422)


def is_malformed(error: Exception) -> bool:
    """Whether the client could not read the reply. Ollama's raises for a call whose arguments are not an object."""
    return _is_a(error, "ValidationError")


def is_passing(error: Exception) -> bool:
    if getattr(error, "code", None) == "insufficient_quota":  # OpenAI's 429 for an account with no credit.
        return False
    if status := _status(error):
        return status in _PASSING_STATUSES
    # An error inside a stream comes after its status of 200.
    is_retryable = isinstance(error, BrokenOff) or (isinstance(error, ModelError) and error.is_retryable)
    return is_retryable or _is_a(error, "Timeout", "Connect", "TransportError")


def retry_after(error: Exception) -> float:
    for cause in [*_causes(error), error.__context__]:  # Ollama's client leaves the response only in the context.
        header = getattr(getattr(cause, "response", None), "headers", {}).get("retry-after", "")
        if wait := re.fullmatch(r"(\d+)", header) or re.search(r"retryDelay\W+(\d+)", str(cause)):
            return float(wait[1])
    return 0


def explain(error: Exception, settings: ModelSettings) -> str:
    """What follows "The model NAME" in a message for the lead."""
    has_begun = isinstance(error, BrokenOff)
    if has_begun and isinstance(error.__cause__, Exception):
        error = error.__cause__
    if _is_a(error, "TimeoutException"):  # The HTTP library's. A deadline raises Python's own.
        return f"timed out: it was silent for {settings.timeout:g} seconds."
    if is_timeout(error):
        return f"timed out: it did not finish its reply within {longest_reply(settings):g} seconds."
    if is_overflow(error):
        cause = "has too small a context window for this change"
    elif status := _status(error):
        cause = f"{_meaning_of(status, settings)} (HTTP {status})"
    elif has_begun:
        cause = "broke off its reply"
    elif is_passing(error):
        cause = "could not be reached"
    else:
        cause = "could not be used"
    said = _servers_words(error) or str(error) or type(error).__name__
    detail = redact(clean(said), filter(None, [settings.api_key]))
    detail = re.sub(r"^Error code: \d+ - ", "", detail)  # The status has been given.
    return f"{cause}: {shorten(' '.join(detail.split()), 300)}"


def _servers_words(error: Exception) -> str:
    """The clients print the whole body of an answer as Python, and each keeps it under a name of its own."""
    bodies = (getattr(cause, name, None) for cause in _causes(error) for name in ("body", "details", "error"))
    body = next((each for each in bodies if each and isinstance(each, str | list | dict)), "")
    return _message_in(body)


def _message_in(body: object) -> str:
    if isinstance(body, list):
        return " ".join(map(_message_in, body))
    if isinstance(body, dict):
        inner = next(filter(None, map(body.get, ("message", "error", "detail"))), None)
        return _message_in(inner) if inner else json.dumps(body, ensure_ascii=False, default=str)
    return str(body)


def _meaning_of(status: int, settings: ModelSettings) -> str:
    if status == 404:
        where = (
            f"the name and address in {settings.profile}" if settings.profile else "REVIEW_MODEL and REVIEW_MODEL_URL"
        )
        return f"was not found; check {where}"
    if status in (401, 403):
        return "refused the API key"
    return "is over its rate limit or quota" if status == 429 else "answered with an error"


def _causes(error: BaseException) -> list[BaseException]:
    return [error, *(_causes(error.__cause__) if error.__cause__ else ())]


def _is_a(error: Exception, *words: str) -> bool:
    """Goes by the names of classes, since four clients on two HTTP libraries share none."""
    return any(word in kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__ for word in words)


def _status(error: Exception) -> int | None:
    codes = (getattr(cause, name, None) for cause in _causes(error) for name in ("status_code", "code"))
    return next((code for code in codes if isinstance(code, int) and code >= 400), None)
