"""The one place where a model is called."""

import threading
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from time import sleep

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from agent.contract import TOKEN_COUNTS, ModelFailed, ModelSettings
from agent.llm import faults, prompts, providers
from agent.llm.history import as_message, as_turns
from agent.llm.providers.protocol import Chat, Reply
from reviews.deadlines import call_within

RETRY_WAITS = (0.5, 2.0, 6.0)
MAX_RETRY_AFTER = 10  # A longer wait is left to the caller, who need not hold a worker for it.
MAX_MALFORMED = 3  # Replies to one request. A model often gets it right at the next try.
GRACE_SECONDS = 5  # Lets the client's own timeout go first, since that one also closes the connection.
_CHECK = "This is a connection check. Call the tool get_ci_status, and then reply with the word: ready"
_building = threading.Lock()


def check_model(settings: ModelSettings) -> bool:
    """Asks the model to call a tool, and sends it the result. Returns whether it called one. Raises ModelFailed."""
    messages: list[BaseMessage] = [HumanMessage(_CHECK)]
    reply = ask(settings, messages, waits=())
    if reply.tool_calls:
        results = [ToolMessage("All checks passed.", tool_call_id=call["id"] or "") for call in reply.tool_calls]
        ask(settings, [*messages, reply, *results], waits=())
    elif not reply.text.strip():
        raise ModelFailed(f"The model {settings.name} gave an empty reply.")
    return bool(reply.tool_calls)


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
    discarded: list[Reply] = []
    while True:
        reply = _call(settings, messages, RETRY_WAITS if waits is None else waits, only, must_call)
        if settings.on_usage:
            settings.on_usage(settings, {name: getattr(reply, name) for name in TOKEN_COUNTS})
        fault = faults.fault_in(reply, messages, settings)
        if not fault:
            return as_message(settings, reply, discarded)
        discarded.append(reply)
        if fault != faults.MALFORMED or len(discarded) == MAX_MALFORMED:
            raise ModelFailed(f"The model {settings.name} {fault}.")


def _call(
    settings: ModelSettings,
    messages: Sequence[BaseMessage],
    waits: Sequence[float],
    only: frozenset[str] | None,
    must_call: bool,
) -> Reply:
    """One answer from the server. Passing errors are retried after each of `waits`, and a timeout only once."""
    system = "\n\n".join(message.text for message in messages if isinstance(message, SystemMessage))
    turns, remaining, timeouts = list(as_turns(settings, messages)), list(waits), 0
    while True:
        try:
            with _building:
                chat, slots = _client(settings, only), _slots(settings.max_calls)
            with slots:
                return call_within(settings.timeout + GRACE_SECONDS, partial(chat, system, turns, must_call))
        except Exception as error:  # The clients share no base class.
            if faults.is_malformed(error):
                return Reply(end="malformed")
            if must_call and faults.is_bad_request(error):  # Many models cannot be made to call while they think.
                must_call = False
                continue
            timeouts += faults.is_timeout(error)
            is_passing, asked_for = faults.is_passing(error), faults.retry_after(error)
            if not (remaining and is_passing) or timeouts > 1 or asked_for > MAX_RETRY_AFTER:
                cause = f"The model {settings.name} {faults.explain(error, settings)}"
                raise ModelFailed(cause, is_passing=is_passing, retry_after=asked_for) from None
            sleep(max(remaining.pop(0), asked_for))


@cache
def _slots(count: int) -> threading.Semaphore:
    return threading.Semaphore(max(count, 1))


@lru_cache(maxsize=128)
def _client(settings: ModelSettings, only: frozenset[str] | None = None) -> Chat:
    tools = [tool["function"] for tool in prompts.TOOLS if only is None or tool["function"]["name"] in only]
    return providers.connect(settings, tools)
