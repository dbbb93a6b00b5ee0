"""The one place where a model is called."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from time import sleep

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage

from agent.contract import ModelFailed, ModelSettings
from agent.llm import faults, judge_prompt, prompts, providers
from agent.llm.replies import BrokenOff, Chat, tokens_of

RETRY_WAITS = (0.5, 2.0, 6.0)
MAX_RETRY_AFTER = 10  # A longer wait is left to the caller, who need not hold a worker for it.
MAX_MALFORMED = 3  # Replies to one request. A model often gets it right at the next try.
_CHECK = "This is a connection check. Call the tool get_ci_status, and then reply with the word: ready"
_SAID = ("content", "tool_calls", "additional_kwargs")
_building = threading.Lock()


def check_model(settings: ModelSettings) -> bool:
    """Asks the model to call a tool, and sends it the result. Returns whether it called one. Raises ModelFailed."""
    messages: list[BaseMessage] = [HumanMessage(_CHECK)]
    reply = converse(settings, messages, lambda calls: ["All checks passed."] * len(calls), steps=2, waits=())
    has_called = len(messages) > 1
    if not (has_called or reply.text.strip()):
        raise ModelFailed(f"The model {settings.name} gave an empty reply.")
    return has_called


def converse(
    settings: ModelSettings,
    messages: list[BaseMessage],
    results_of: Callable[[Sequence[ToolCall]], Sequence[str]],
    *,
    steps: int,
    only: frozenset[str] | None = None,
    waits: Sequence[float] | None = None,
) -> AIMessage:
    """Answers the model's calls until it makes none, or has replied `steps` times. Returns its last reply.

    Each answered reply joins `messages` with its results, so after a failure another model can carry on.
    """
    while True:
        reply = ask(settings, messages, waits, only=only)
        if not reply.tool_calls or sum(isinstance(each, AIMessage) for each in messages) + 1 >= steps:
            return reply
        messages += [reply, *answers_to(reply, results_of(reply.tool_calls))]


def answers_to(reply: AIMessage, results: Sequence[str]) -> list[ToolMessage]:
    pairs = zip(reply.tool_calls, results, strict=True)
    return [ToolMessage(result, tool_call_id=call["id"] or "") for call, result in pairs]


def ask(
    settings: ModelSettings,
    messages: Sequence[BaseMessage],
    waits: Sequence[float] | None = None,
    *,
    only: frozenset[str] | None = None,
    must_call: bool = False,
) -> AIMessage:
    """A whole, well-formed reply, or ModelFailed. After a malformed tool call the model is asked again.

    The model is offered every tool of a review, or `only` those named. With `must_call` it is made to call one, if its
    server can do that.
    """
    if settings.fault:
        raise ModelFailed(settings.fault)
    paid = Counter[str]()
    for _ in range(MAX_MALFORMED):
        reply = _call(settings, messages, RETRY_WAITS if waits is None else waits, only, must_call)
        if reply is None:
            fault = faults.MALFORMED
            continue
        _record(settings, tokens_of(reply))
        paid.update(tokens_of(reply))
        fault = faults.fault_in(reply, messages, settings)
        if not fault:
            reply.response_metadata["tokens"] = dict(paid)  # The replies that were discarded were paid for too.
            return reply
        if fault != faults.MALFORMED:
            break
    raise ModelFailed(f"The model {settings.name} {fault}.")


def _call(
    settings: ModelSettings,
    messages: Sequence[BaseMessage],
    waits: Sequence[float],
    only: frozenset[str] | None,
    must_call: bool,
) -> AIMessage | None:
    """One answer, or None if it is unreadable. Passing errors are retried after each of `waits`, and a timeout once."""
    remaining, timeouts = list(waits), 0
    with _building:
        slots = _slots(settings.max_calls)
    while True:
        with slots:
            if refusal := settings.refusal():  # After the wait for a slot, in which a budget may have been spent.
                raise ModelFailed(refusal)
            sent = _as_sent(settings, messages)
            try:
                with _building:
                    chat = _client(settings, only)
                return chat(sent, must_call)
            except Exception as raised:  # The clients share no base class.
                error = raised
        if isinstance(error, BrokenOff):
            _record(settings, error.tokens)
        if faults.is_malformed(error):
            return None
        if must_call and faults.is_bad_request(error):  # Many models cannot be made to call while they think.
            must_call = False
            continue
        timeouts += faults.is_timeout(error)
        is_passing, asked_for = faults.is_passing(error), faults.retry_after(error)
        if not (remaining and is_passing) or timeouts > 1 or asked_for > MAX_RETRY_AFTER:
            cause = f"The model {settings.name} {faults.explain(error, settings)}"
            raise ModelFailed(cause, is_passing=is_passing, retry_after=asked_for)
        sleep(max(remaining.pop(0), asked_for))


def _as_sent(settings: ModelSettings, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    said = [{name: getattr(each, name) for name in _SAID if hasattr(each, name)} for each in messages]
    return [each.model_copy(update=fields) for each, fields in zip(messages, settings.outgoing(said), strict=True)]


def _record(settings: ModelSettings, tokens: Mapping[str, int]) -> None:
    if settings.on_usage:
        settings.on_usage(settings, tokens)


@cache
def _slots(count: int) -> threading.Semaphore:
    return threading.Semaphore(max(count, 1))


@lru_cache(maxsize=128)
def _client(settings: ModelSettings, only: frozenset[str] | None) -> Chat:
    known = prompts.TOOLS if only is None else [*prompts.TOOLS, judge_prompt.TOOL]
    tools = [tool["function"] for tool in known if only is None or tool["function"]["name"] in only]
    return providers.connect(settings, tools)
