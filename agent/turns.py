"""The turns of a review: the model's reply, the results of its calls, and what it says of drafts sent back."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from agent.context import RunContext
from agent.contract import COMMENT_TOOL, FINISH_TOOL, FIXED_TOOL, QUESTION_TOOL, TOKEN_COUNTS, Finding, ModelFailed
from agent.diff.render import printable
from agent.files.plan import Part
from agent.findings.placing import MAX_WHY_CHARS, anchor, file_named
from agent.llm import clients
from agent.llm.capacity import capacity_of
from agent.llm.conversation import Conversation, Entry
from agent.llm.prompts import NOTES, PASS_TASKS
from agent.llm.replies import SENT_AGAIN, storable, tokens_of
from agent.opening import opening_message, system_message
from agent.redaction import redact
from agent.tools.arguments import BadCall, finding_from, number_argument, text_argument
from agent.tools.reading import READERS, read
from reviews.text import reveal, shorten

MAX_CALLS_IN_REPLY = 200
MAX_QUESTION_CHARS = 4000
MAX_ANSWER_CHARS = 8000
MAX_ACCOUNT_CHARS = 1000
MAX_STAGED_CHARS = 600  # Of each comment that a later pass is shown.
MAX_ASIDE_CHARS = 400  # Of prose beside a call to finish with no comments. More may be the review itself.
_LEAST_READ_CHARS = 2000  # What even a failed read costs, so that the allowance also bounds requests to the host.


def call_model(
    context: RunContext,
    parts: Sequence[Part],
    talk: Conversation,
    withheld: Sequence[Sequence[str]],
    *,
    any_drafts: bool = True,
    is_read_again: bool = True,
    after: Conversation | None = None,
) -> Entry:
    """One reply that calls a tool. One that would end the reading wrongly raises, and is never stored.

    A pass comes `after` the part's first look, and begins with the same messages so that a cache can serve them.
    """
    part = parts[talk.part]
    opening = context.cached(
        ("opening", talk.part),
        lambda: (system_message(context, part), opening_message(context, parts, talk.part, withheld)),
    )
    messages = [SystemMessage(opening[0]), HumanMessage(opening[1], response_metadata={SENT_AGAIN: is_read_again})]
    if after:
        messages += [AIMessage(NOTES["first_look_made"]), HumanMessage(_pass_note(context, talk.pass_name, after))]
    _add_history(messages, context, part, talk)
    replies = [clients.ask(context.model, messages)]
    if not replies[0].tool_calls:
        # The reply is left out, or the model would take a comment that it wrote as text for staged.
        replies.append(clients.ask(context.model, [*messages[:-1], _reminded(messages[-1])], must_call=True))
    reply = replies[-1]
    usage = {name: sum(tokens_of(each)[name] for each in replies) for name in TOKEN_COUNTS}
    entry = talk.entry(reply=storable(reply), usage=usage)
    if len(replies) > 1:
        entry["discarded"] = _for_the_lead(_spoken(replies[0]), MAX_ANSWER_CHARS) if talk.round else ""
    if fault := _fault(reply, replace(talk, entries=[*talk.entries, entry]), any_drafts):
        raise ModelFailed(f"The model {context.model.name} {fault}.")
    return entry


def _pass_note(context: RunContext, name: str, first_look: Conversation) -> str:
    staged = [each for draft in first_look.drafts if not context.kept_back.has_finding(each := Finding(**draft))]
    share = min(capacity_of(context.model).part_chars // 4 // max(len(staged), 1), MAX_STAGED_CHARS)

    def row(finding: Finding) -> str:
        place = f"{printable(finding.path)}:{finding.line or ''}" if finding.path else "the summary"
        return shorten(" ".join(redact(f"- on {place}: {finding.body}").split()), share)

    answers = [
        NOTES["asked_before"].format(question=shorten(asked["question"], share), answer=shorten(then["answer"], share))
        for asked, then in pairwise(first_look.entries)
        if "answer" in then
    ]
    task = NOTES["pass"].format(staged="\n".join(map(row, staged)) or NOTES["nothing_staged"], task=PASS_TASKS[name])
    return "\n\n".join([*answers, task])


def _reminded(message: BaseMessage) -> BaseMessage:
    return message.model_copy(update={"content": f"{message.text}\n\n{NOTES['no_call']}"})


def with_answers(redrafts: Sequence[Finding], talks: Sequence[Conversation]) -> list[Finding]:
    """A draft that was not written again comes back too, unless the model finished and had nothing to say of it."""
    answer = "\n\n".join(dict.fromkeys(filter(None, map(_answer_in, talks))))
    returned = [Finding(**old) for talk in talks for entry in talk.this_round for old in entry.get("returned", ())]
    is_cut_short = any(talk.is_active and talk.is_out_of_steps for talk in talks)
    again = _not_redrafted(returned, redrafts) if answer or is_cut_short else []
    return [_with_answer(finding, answer) for finding in (*redrafts, *again)]


def _with_answer(finding: Finding, answer: str) -> Finding:
    """The answer joins the draft's evidence, which the lead reads and the author never does."""
    if not answer:
        return finding
    before = f"\n\nIts evidence: {finding.why}" if finding.why else ""
    return replace(finding, why=f"The model answers your note: {answer}{before}")


def _not_redrafted(sent_back: Sequence[Finding], redrafts: Sequence[Finding]) -> list[Finding]:
    """The drafts that have no successor. Each redraft succeeds the nearest draft of its own file."""
    left = list(sent_back)
    for redraft in redrafts:
        alike = [each for each in left if each.path == redraft.path]
        if alike:
            left.remove(min(alike, key=lambda each: abs((each.line or 0) - (redraft.line or 0))))
    return left if len(redrafts) < len(sent_back) else []


def _answer_in(talk: Conversation) -> str:
    """All that the model has said in prose since drafts were last sent back to it."""
    said = []
    for entry in talk.this_round:
        said += [entry.get("discarded"), _spoken(AIMessage(**entry["reply"])) if "reply" in entry else None]
        said.append(entry.get("account"))
    return _for_the_lead("\n\n".join(filter(None, dict.fromkeys(said))), MAX_ANSWER_CHARS)


def _spoken(reply: AIMessage) -> str:
    """Its text, without the thinking that some servers leave at the start."""
    return reply.text.rpartition("</think>")[2].strip()


def answer_calls(context: RunContext, part: Part, talk: Conversation, *, may_ask: bool) -> Entry:
    """Runs the last reply's calls. A read's result is stored as None, and a question's as "" until it is answered."""
    entry = talk.entry(results=[], drafts=[], read=0, mistake="", question=None)
    allowance = capacity_of(context.model).reading_chars - sum(old.get("read", 0) for old in talk.entries)
    for call in talk.calls:
        name, arguments = call["name"], call["args"]
        result: str | None
        try:
            if name == COMMENT_TOOL:
                result = _stage(context, arguments, entry["drafts"], talk)
            elif name == QUESTION_TOOL:
                question = text_argument(arguments, "question", required=True)
                result = "" if may_ask and not entry["question"] and talk.steps_left else NOTES["no_questions"]
                if not result:
                    entry["question"] = _for_the_lead(question, MAX_QUESTION_CHARS)
            elif name == FIXED_TOOL:
                entry.setdefault("fixed", []).append(_looks_fixed(context, arguments))
                result = NOTES["looks_fixed"]
            elif name == FINISH_TOOL:
                result = NOTES["not_finished"]  # Unless `_finish` finds nothing left to deal with.
            elif name not in READERS:
                raise BadCall(f"There is no tool named {name[:60]!r}.")
            elif entry["read"] >= allowance or not talk.steps_left:
                result = NOTES["reading_spent"]
            else:
                entry["read"] += max(len(read(context, part, name, arguments)), _LEAST_READ_CHARS)
                result = None
        except BadCall as error:
            result = f"Error: {error}"
            if name not in (*READERS, FIXED_TOOL):
                entry["mistake"] = str(error)
        entry["results"].append(result)
    _finish(talk, entry)
    return entry


def _finish(talk: Conversation, entry: Entry) -> None:
    """Grants a call to finish, unless another call of that turn was refused or has a result that must be read."""
    names = [call["name"] for call in talk.calls]
    needs_no_reply = {NOTES[name] for name in ("staged", "unanchored", "repeated", "looks_fixed", "not_finished")}
    if FINISH_TOOL not in names or not needs_no_reply.issuperset(entry["results"]):
        return
    at = names.index(FINISH_TOOL)
    # With no comments the review is clean, so whatever the model wrote instead must not go unseen.
    aside = "" if entry["drafts"] or talk.drafts or talk.round else _spoken(AIMessage(**talk.last["reply"]))
    if (len(aside) > MAX_ASIDE_CHARS or COMMENT_TOOL in aside) and not _was_reminded(talk):
        entry["results"][at] = NOTES["unstaged"]
        return
    account = None if talk.pass_name else talk.calls[at]["args"].get("account")  # The first look gave one.
    said = f"{account if isinstance(account, str) else ''}\n\n{aside}"
    entry["account"] = _for_the_lead(said, MAX_ANSWER_CHARS if talk.round else MAX_ACCOUNT_CHARS)
    entry["results"][at] = NOTES["finished"]


def _was_reminded(talk: Conversation) -> bool:
    return any(NOTES["unstaged"] in entry.get("results", ()) for entry in talk.entries)


def _for_the_lead(text: str, limit: int) -> str:
    return shorten(reveal(redact(text)).strip(), limit)


def _stage(context: RunContext, arguments: dict[str, Any], drafts: list[dict[str, Any]], talk: Conversation) -> str:
    finding = replace(finding_from(arguments), found_in=talk.pass_name)
    if any(draft["body"] == finding.body and Finding(**draft) == finding for draft in (*drafts, *talk.drafts)):
        return NOTES["repeated"]
    drafts.append(asdict(finding))
    missed = finding.path and not anchor(finding, file_named(finding, context.files))
    return NOTES["unanchored" if missed else "staged"]


def _looks_fixed(context: RunContext, arguments: dict[str, Any]) -> dict[str, Any]:
    number, reason = number_argument(arguments, "finding"), text_argument(arguments, "reason", required=True)
    if number not in {each.id for each in context.brief.open_findings}:
        raise BadCall("`finding` must be the number of an open finding.")
    return {"id": number, "reason": _for_the_lead(reason, MAX_WHY_CHARS)}


def _fault(reply: AIMessage, talk: Conversation, any_drafts: bool) -> str:
    if len(reply.tool_calls) > MAX_CALLS_IN_REPLY:
        return f"made more than {MAX_CALLS_IN_REPLY} tool calls in one reply"
    if not reply.tool_calls:
        what = "wrote text instead of calling a tool" if reply.text.strip() else "gave an empty reply"
        return f"did not finish its review: asked again for a tool call, it {what}"
    has_comments = bool(talk.drafts) or any(map(_is_comment, talk.calls))
    if not _means_to_end(reply):
        fruitless = not (talk.steps_left or any_drafts or has_comments)
        return "kept calling tools and reached the limit on steps and tokens without finishing" if fruitless else ""
    if has_comments:
        return "made a malformed tool call for a comment and did not mend it" if _lost_a_comment(talk) else ""
    mistakes = [entry["mistake"] for entry in talk.this_round if entry.get("mistake")]
    return f"made a malformed tool call and did not mend it: {mistakes[-1].rstrip('.')}" if mistakes else ""


def _means_to_end(reply: AIMessage) -> bool:
    """Whether it finishes with no call that would give the model another turn."""
    others = [dict(call) for call in reply.tool_calls if call["name"] not in (FINISH_TOOL, FIXED_TOOL)]
    finishes = any(call["name"] == FINISH_TOOL for call in reply.tool_calls)
    return finishes and all(map(_is_comment, others))


def _lost_a_comment(talk: Conversation) -> bool:
    """Whether fewer comments have been staged since the last unreadable ones than there were of those."""
    staged = 0
    for entry in reversed(talk.this_round):
        calls = entry.get("reply", {}).get("tool_calls", ())
        if unreadable := sum(_has_something_to_say(call) and not _is_comment(call) for call in calls):
            return staged < unreadable
        staged += sum(map(_is_comment, calls))
    return False


def _has_something_to_say(call: dict[str, Any]) -> bool:
    arguments = call["args"]
    said = arguments.get("body", arguments if call["name"] == COMMENT_TOOL else "")
    return call["name"] != FINISH_TOOL and bool(said and str(said).strip())


def _is_comment(call: dict[str, Any]) -> bool:
    try:
        return call["name"] == COMMENT_TOOL and bool(finding_from(call["args"]))
    except BadCall:
        return False


def _add_history(messages: list[BaseMessage], context: RunContext, part: Part, talk: Conversation) -> None:
    for index, entry in enumerate(talk.entries):
        if "reply" in entry:
            if "discarded" in entry:  # A provider may bind its signed thinking to the prompt that it answered.
                messages[-1] = _reminded(messages[-1])
            messages.append(AIMessage(**entry["reply"]))
        elif "note" in entry:
            messages.append(HumanMessage(entry["note"]))
        elif "results" in entry:
            reply = AIMessage(**talk.entries[index - 1]["reply"])
            messages += clients.answers_to(reply, _results(context, part, talk, index))
            if "account" in entry:  # A note can follow, and some servers refuse one straight after a tool's result.
                messages.append(AIMessage("Done."))


def _results(context: RunContext, part: Part, talk: Conversation, index: int) -> list[str]:
    """The results in one entry, in the same words at every later call, so that caches and signed thinking hold."""
    entry, calls = talk.entries[index], talk.entries[index - 1]["reply"]["tool_calls"]
    results = [
        read(context, part, call["name"], call["args"])
        if result is None
        else result or talk.entries[index + 1]["answer"]
        for call, result in zip(calls, entry["results"], strict=True)
    ]
    if "account" not in entry and replace(talk, round=entry["round"], entries=talk.entries[:index]).steps_left <= 2:
        results[-1] += f"\n\n{NOTES['last_steps']}"
    return results
