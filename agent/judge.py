"""Asks a model which comments of two lists make the same point. It is outside the graph and stores nothing."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from agent.contract import Finding, ModelFailed, ModelSettings
from agent.llm import clients, judge_prompt
from agent.llm.capacity import capacity_of
from agent.redaction import redact
from reviews.text import clean, shorten

LEAST_COMMENT_CHARS, MOST_COMMENT_CHARS = 300, 4000
MAX_REASON_CHARS = 300

Comments = Mapping[int, Finding]  # By the ids that the answer uses.


def same_points(
    model: ModelSettings, first: Comments, second: Comments, secrets: Sequence[str]
) -> list[tuple[int, int, str]]:
    """The ids of each pair, with the model's reason. Raises ModelFailed unless the whole answer is usable."""
    messages = [SystemMessage(judge_prompt.SYSTEM), HumanMessage(_request(model, first, second, secrets))]
    reply = clients.ask(model, messages, only=frozenset([judge_prompt.TOOL_NAME]), must_call=True)
    pairs = []
    for given in _pairs_in(reply, model):
        one, other = _id_in(given.get("first"), first), _id_in(given.get("second"), second)
        if one is None or other is None:
            raise ModelFailed(f"The model {model.name} paired a comment that it was not given.")
        reason = redact(clean(str(given.get("reason") or "")), secrets).strip()
        pairs.append((one, other, shorten(reason, MAX_REASON_CHARS) or "(no reason)"))
    return pairs


def _request(model: ModelSettings, first: Comments, second: Comments, secrets: Sequence[str]) -> str:
    capacity, count = capacity_of(model), len(first) + len(second)
    room = capacity.part_chars + capacity.reading_chars
    share = min(max(room // count // 2, LEAST_COMMENT_CHARS), MOST_COMMENT_CHARS)

    def place(path: str | None, line: int | None) -> str:
        return redact(clean(":".join(str(part) for part in (path, line) if part)), secrets)

    def described(number: int, finding: Finding) -> dict[str, Any]:
        text, also = redact(clean(finding.body), secrets), [place(each.path, each.line) for each in finding.also]
        comment = {"id": number, "at": place(finding.path, finding.line), "text": shorten(text, share)}
        return comment | ({"also": also} if also else {})

    lists = {"first": first, "second": second}
    shown = {name: [described(*each) for each in comments.items()] for name, comments in lists.items()}
    if len(request := json.dumps(shown, ensure_ascii=False)) > room:
        raise ModelFailed(f"The context of the model {model.name} is too small for these {count:,} findings.")
    return request


def _pairs_in(reply: AIMessage, model: ModelSettings) -> list[dict[str, Any]]:
    calls = [call for call in reply.tool_calls if call["name"] == judge_prompt.TOOL_NAME]
    if not calls:
        raise ModelFailed(f"The model {model.name} gave no ruling: it did not call {judge_prompt.TOOL_NAME}.")
    pairs = []
    for call in calls:
        given = call["args"].get("pairs")
        if isinstance(given, str):  # Some servers leave a list as JSON text.
            with suppress(ValueError, RecursionError):
                given = json.loads(given)
        if not (isinstance(given, list) and all(isinstance(each, dict) for each in given)):
            raise ModelFailed(f"The model {model.name} gave a ruling that is not a list of pairs.")
        pairs += given
    return pairs


def _id_in(given: object, comments: Comments) -> int | None:
    """Gemini writes a whole number as 1.0, and some models put it in quotes."""
    typed = str(given).strip().removesuffix(".0")
    return next((number for number in comments if str(number) == typed), None)
