"""Asks the model for prose about a change, with the reading tools alone. It is outside the graph and stores nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import indent

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage, ToolCall

from agent.context import RunContext
from agent.contract import MAX_COMMENT_CHARS, Finding, ModelFailed, ModelSettings, OpenFinding, ReviewFailed, Run
from agent.diff.model import Anchor
from agent.diff.render import printable
from agent.files.plan import Part, make_plan
from agent.findings.placing import fit
from agent.llm import clients, prompts
from agent.llm.capacity import capacity_of
from agent.opening import describe_thread, part_diff
from agent.redaction import redact
from agent.tools.arguments import BadCall
from agent.tools.reading import READERS, read
from reviews.text import clean

MAX_STEPS = 8
MAX_CALLS_IN_REPLY = 20
KEPT_BACK = "This is about a file that the repository skips, so it does not go to a model."


@dataclass(frozen=True)
class Advice:
    text: str  # Redacted, and safe to post as Markdown.
    model: str  # The one that wrote it, which may be the fallback.


def draft_reply(run: Run, thread: OpenFinding) -> Advice:
    context = RunContext(run)
    return _advise(context, prompts.DRAFT_REPLY.format(thread=_described(context, thread)), thread.finding.path)


def answer_question(run: Run, question: str, anchor: Anchor | None, draft: str, thread: OpenFinding | None) -> Advice:
    """Answers a lead's question about a draft, some lines, or with neither the whole change."""
    context, path = RunContext(run), anchor.path if anchor else None
    if context.kept_back.has_finding(Finding(draft, path=path)):
        raise ReviewFailed(KEPT_BACK)
    subject = f"{printable(anchor.path)}, {anchor.lines_label}" if anchor else "this change"
    quoted = f"The comment that was drafted:\n{indent(draft, '> ', lambda line: True)}\n\n" if draft else ""
    posted = f"{_described(context, thread)}\n\n" if thread else ""
    request = prompts.LEAD_ASKS.format(subject=subject, draft=posted + quoted, question=question)
    return _advise(context, request, path)


def _advise(context: RunContext, request: str, path: str | None) -> Advice:
    """The model's answer to `request`, given the diff of the file at `path`. Raises ReviewFailed."""
    part, capacity = _part_with(context, path), capacity_of(context.model)
    diff = f"\n\n## The diff\n\n{part_diff(context, part)}" if part else ""
    messages: list[BaseMessage] = [SystemMessage(prompts.ADVISER), HumanMessage(redact(clean(request)) + diff)]
    allowance, steps_left = capacity.reading_chars, MAX_STEPS

    def results_of(calls: Sequence[ToolCall]) -> list[str]:
        nonlocal allowance, steps_left
        results = []
        for number, call in enumerate(calls):
            may_read = allowance > 0 and steps_left > 2 and number < MAX_CALLS_IN_REPLY
            results.append(_result_of(context, part, call) if may_read else prompts.NOTES["reading_spent"])
            allowance -= len(results[-1])
        steps_left -= 1
        return results

    def advice_of(model: ModelSettings) -> Advice:
        reply = clients.converse(model, messages, results_of, steps=MAX_STEPS, only=frozenset(READERS))
        if reply.tool_calls:
            raise ReviewFailed(f"The model {model.name} kept calling tools and gave no answer.")
        if not reply.text.strip():
            raise ModelFailed(f"The model {model.name} gave an empty reply.")
        return Advice(fit(redact(clean(reply.text)), MAX_COMMENT_CHARS, context.brief.dialect), model.name)

    try:
        return advice_of(context.model)
    except ModelFailed:
        fallback = context.model.fallback
        if fallback is None or fallback.fault:
            raise
    return advice_of(fallback)  # Someone is waiting, so it does not wait out an outage as a review does.


def _described(context: RunContext, thread: OpenFinding) -> str:
    if context.kept_back.has_thread(thread):
        raise ReviewFailed(KEPT_BACK)
    return describe_thread(thread, capacity_of(context.model).part_chars // 2)


def _part_with(context: RunContext, path: str | None) -> Part:
    """As much of that file's diff as one conversation takes, or of the whole change if it is not in it."""
    others = {index: "" for index, file in enumerate(context.brief.files) if file.path != path}
    skipped = {**others, **context.skipped} if path in context.files else context.skipped
    plan = make_plan(context.brief, skipped, capacity_of(context.model).part_chars)
    return plan.parts[0] if plan.parts else []


def _result_of(context: RunContext, part: Part, call: ToolCall) -> str:
    try:
        if call["name"] not in READERS:
            raise BadCall("That tool is not available here. Answer in plain text.")
        return read(context, part, call["name"], call["args"])
    except BadCall as error:
        return f"Error: {error}"
