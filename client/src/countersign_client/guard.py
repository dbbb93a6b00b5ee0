"""Stops a tool call that people did not sign.

The middleware asks a tool's `when` predicate again on resume. If that has turned false, it skips the decision and runs
the call as the model wrote it.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables.config import ensure_config, merge_configs

from countersign_client.errors import CannotResume, CountersignError
from countersign_client.pauses import Pause, digest
from countersign_client.shapes import Approval


def unsigned_calls(asked: Sequence[tuple[Pause, Approval]]) -> list[str]:
    """Returns a digest of each call that must not run as it was proposed. Its id is None if no state shows it."""
    proposed, signed = set(), set()
    for pause, approval in asked:
        if pause.is_plain:
            continue
        for action, decision, call in zip(pause.actions, approval.decisions, pause.call_ids, strict=True):
            proposed.add(digest([call, action.name, action.args]))
            if decision["type"] in ("approve", "edit"):
                args = decision["edited_action"]["args"] if decision["type"] == "edit" else action.args
                signed.add(digest([call, action.name, args]))
    return sorted(proposed - signed)


def guarded(config: Mapping[str, Any], unsigned: Sequence[str]) -> Mapping[str, Any]:
    if not unsigned:
        return config
    inherited = ensure_config({"callbacks": config.get("callbacks")})
    return {**config, "callbacks": merge_configs(inherited, {"callbacks": [_Guard(unsigned)]})["callbacks"]}


class _Guard(BaseCallbackHandler):
    raise_error = run_inline = True

    def __init__(self, unsigned: Sequence[str]) -> None:
        self._unsigned = set(unsigned)

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **call: Any) -> None:
        name, marks = serialized["name"], set()
        with suppress(CountersignError):  # Arguments that are not JSON were never proposed.
            marks = {digest([each, name, call.get("inputs")]) for each in (call.get("tool_call_id"), None)}
        if marks & self._unsigned:
            raise CannotResume(
                f"The graph skipped the decision on {name}, and the call was stopped because nobody signed it. "
                "A `when` predicate must give the same answer each time. Carry on in a new thread."
            )
