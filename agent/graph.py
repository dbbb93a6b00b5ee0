"""The review graph. Node names are stored data: a thread that waits on a renamed node cannot resume.

                    second_look, security, ...   one branch for each pass, in parallel
                                ^ v
analyse -> agent <-> tools -> passes -> check -> human_review -> publish
             ^                                        |
             +----------------------------------------+   an answer, or drafts sent back
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Unpack

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, interrupt
from pydantic import ConfigDict
from pydantic.dataclasses import dataclass as validated

from agent.analysers.analysis import run_analysers
from agent.analysers.ci import failing_checks
from agent.analysers.history import secrets_in_history
from agent.branches import Setbacks, branch, can_go_on, run_parts
from agent.context import RunContext
from agent.contract import EVERY_PATH, MAX_REDRAFTS, PASSES, Earlier, Finding, ModelFailed, NothingToPropose, SentBack
from agent.files.coverage import coverage_of
from agent.files.plan import Plan, make_plan
from agent.files.sources import each
from agent.findings.check import check_findings
from agent.findings.citations import Commit
from agent.findings.placing import with_places
from agent.llm import prompts
from agent.llm.capacity import capacity_of
from agent.llm.conversation import MAX_QUESTIONS, Conversation, Entry
from agent.opening import guidelines_for, sent_back_note
from agent.passes import deep_scope, lines_changed, plan_passes
from agent.redaction import redact
from agent.search.candidates import as_shown
from agent.state import State, conversations_in, passes_finished, passes_in, withheld_in
from agent.tools.reading import READERS
from agent.turns import answer_calls, call_model, with_answers
from reviews.text import listed


@validated(config=ConfigDict(extra="forbid"))
class Resume:
    """The value that resumes a pause. `advance` validates it first, or a bad one would be saved and fail each retry."""

    publish: bool
    reply: str | None
    sent_back: list[SentBack]


def analyse(state: State, runtime: Runtime[RunContext]) -> Command:
    context = runtime.context
    if context.brief.follow_up:
        leaks, gap = secrets_in_history(context) if context.brief.has_new_commits else ([], "")
        why = "the same change was approved" if context.brief.has_new_commits else "read in the first review"
        coverage = [(file.path, False, why) for file in context.brief.files]
        return _go(state, coverage=coverage, analysed=[asdict(each) for each in leaks], history_gap=gap)
    context.run.progress(f"Reading {len(context.readable)} of {len(context.brief.files)} changed files")
    analysis = run_analysers(context)
    version = prompts.THOROUGH_VERSION if context.brief.thorough else prompts.VERSION
    last, carried = context.brief.last_read, context.carried.drafts
    scope = deep_scope(context.brief, context.readable) if context.run.model else ""
    since = _commit_read(context, version, scope)
    plan, read_before = _plan(context, since)
    update = State(
        parts=plan.parts,
        passes=plan_passes(context.brief, plan.parts, _lines_to_read(context, plan, read_before)),
        deep_scope=scope,
        coverage=coverage_of(context.brief.files, plan, analysis.unlinted, analysis.checked_by, read_before),
        checked_by=analysis.checked_by,
        silenced=analysis.silenced,
        history_gap=analysis.history_gap,
        analysed=[asdict(finding) for finding in analysis.findings],
        prompt_version=version if plan.parts or read_before else "",
    )
    if last and (read_before or carried):
        update |= State(read_since=since if read_before else "", earlier_model=last.model)
        update["carried"] = [asdict(finding) for finding in carried]
    # Each key costs the checkpoint a statement or two, and one that is missing reads as empty.
    filled: Any = {key: value for key, value in update.items() if value or key in ("parts", "coverage")}
    return _go(state, **filled)


def _commit_read(context: RunContext, version: str, scope: str) -> str:
    """The commit that this model has read with this prompt, and as deeply, if there is one to build on."""
    last, model = context.brief.last_read, context.run.model
    is_same_reader = last and model and (last.model, last.prompt_version) == (model.name, version)
    return (
        last.commit
        if last and last.files and is_same_reader and (not scope or last.deep_scope in (scope, EVERY_PATH))
        else ""
    )


def _plan(context: RunContext, since: str) -> tuple[Plan, dict[int, str]]:
    """What the model is to read, and coverage's note on each file that it need not read whole."""
    if context.run.model is None:
        return Plan([], context.skipped), {}
    readable = (index for index in range(len(context.brief.files)) if index not in context.skipped)
    only = context.rereading.to_read(readable, context.carried.in_doubt) if since else {}
    plan = make_plan(context.brief, context.skipped, capacity_of(context.model).part_chars, only)
    if only and not plan.parts and context.rereading.taken_out:  # What is left may have relied on it.
        plan.parts.append([])
    at = since[:8]
    notes = {True: f"only what changed since {at}", False: f"unchanged since the model read it at {at}"}
    return plan, {index: notes[bool(stretches)] for index, stretches in only.items() if index not in plan.left_out}


def _lines_to_read(context: RunContext, plan: Plan, read_before: Collection[int]) -> int:
    """How many changed lines are new to the model."""

    def count(index: int) -> int:
        file = context.brief.files[index]
        if index not in read_before:
            return lines_changed(file)
        return sum(len(each.before) + len(each.after) for each in context.rereading.differences(file))

    return sum(map(count, {piece[0] for part in plan.parts for piece in part}))


def agent(state: State, runtime: Runtime[RunContext]) -> Command:
    context, talks = runtime.context, conversations_in(state)
    _ = context.guidelines  # Fetched here once, not by every part at the same moment.
    withheld = withheld_in(state)
    read_again = {number for parts in state.get("passes", {}).values() for number in parts}
    any_drafts = any(talk.drafts for talk in talks)
    speaking = [talk for talk in talks if talk.wants_model]
    unread = {talk.part for talk in talks if not talk.entries}
    gap = context.run.model_gap
    if gap and state["round"]:  # Going on would drop the drafts that a lead sent back.
        raise ModelFailed(gap)

    def speak(talk: Conversation) -> Entry:
        if gap:  # Skipped here and not earlier, so that the replies that an earlier try saved are still found.
            return talk.entry()
        entry = call_model(
            context, state["parts"], talk, withheld, any_drafts=any_drafts, is_read_again=talk.part in read_again
        )
        context.run.on_reply()
        return entry

    def report(entry: Entry) -> None:
        unread.discard(entry["part"])
        if len(talks) > 1 and not gap:  # Also the portal's chance to stop a long review that is no longer wanted.
            context.run.progress(f"The model has read {len(talks) - len(unread)} of {len(talks)} parts")

    replies = [entry for entry in run_parts([partial(speak, talk) for talk in speaking], report) if "reply" in entry]
    update = State(log=replies)
    if len(replies) < len(speaking):
        update["model_gap"] = gap or "The model was not asked about every part."
    given = [each.path for entry in replies for each in guidelines_for(context, state["parts"][entry["part"]])]
    if unlisted := [path for path in dict.fromkeys(given) if path not in state.get("instruction_files", ())]:
        update["instruction_files"] = [*state.get("instruction_files", ()), *unlisted]
    if context.search_gap and not state.get("search_gap"):
        update["search_gap"] = context.search_gap
    return _go(state, **update)


def tools(state: State, runtime: Runtime[RunContext]) -> Command:
    context = runtime.context
    calling = [talk for talk in conversations_in(state) if talk.calls]
    asked = sum("answer" in entry for entry in state["log"])
    may_ask = asked < MAX_QUESTIONS and not state.get("model_gap") and context.brief.may_ask
    asker = next((talk for talk in calling if talk.asks and may_ask), None)
    _ = context.brief  # Asked for on the caller's thread, before any other needs it.
    if any(call["name"] in READERS for talk in calling for call in talk.calls):
        context.run.progress("The model is reading the code")
    log = each(lambda talk: answer_calls(context, state["parts"][talk.part], talk, may_ask=talk is asker), calling)
    return _go(state, log=log)


def passes(state: State, runtime: Runtime[RunContext]) -> Command:
    """Sends each unfinished pass down its branch. They all come back here after one turn."""
    context, talks = runtime.context, passes_in(state)
    if due := list(dict.fromkeys(talk.pass_name for talk in talks if can_go_on(talk, context))):
        _ = context.guidelines  # Fetched here once, not by every branch at the same moment.
        context.run.progress(f"The model is making its {listed([PASSES[name] for name in due], most=len(due))}")
        return Command(goto=due)
    Setbacks.of(context).raise_any()
    return _go(state, model_gap=context.run.model_gap) if any(talk.wants_model for talk in talks) else _go(state)


def check(state: State, runtime: Runtime[RunContext]) -> Command:
    brief, gap = runtime.context.brief, state.get("model_gap")
    if gap and not runtime.context.run.model_gap:
        return _go(state, model_gap="")
    talks = conversations_in(state)
    commit = _commit_of(runtime.context)
    findings = [commit.checked(Finding(**draft)) for talk in (*talks, *passes_in(state)) for draft in talk.drafts]
    restored: list[Finding] = []
    undecided: list[Finding] = []
    if state["round"] == 0:
        # Here and not in `analyse`, since CI may end while a question waits.
        findings += [] if brief.follow_up else failing_checks(brief.checks)
        findings += [*(Finding(**stored) for stored in state.get("analysed", ())), *brief.uploaded]
        restored = list(dict.fromkeys(brief.restored))
        undecided = [with_places(commit.checked(Finding(**stored))) for stored in state.get("carried", ())]
    known = {old.finding.identity for old in brief.earlier}
    settled = [*restored, *(Finding(**stored) for stored in state.get("settled", ()))]
    carried = [Earlier(old, "approved") for old in settled if old.identity not in known]
    sent_back = [Finding(**stored) for stored in state.get("sent_back", ())]
    checked = check_findings(findings, replace(brief, earlier=[*brief.earlier, *carried]), sent_back, undecided)
    proposed = with_answers(checked.proposed, talks) if state["round"] else [*restored, *checked.proposed]
    update = State(
        proposed=[asdict(finding) for finding in proposed],
        held_back=[(asdict(held.finding), held.reason) for held in checked.held_back],
    )
    if update["proposed"]:
        return Command(goto="human_review", update=update)
    if gap:
        raise NothingToPropose(gap, {} if any(talk.wants_model for talk in talks) else passes_finished(state))
    return _finish(update, approved=state.get("approved", False))


def _commit_of(context: RunContext) -> Commit:
    def read(path: str) -> str | None:
        text = None if context.kept_back.has_path(path) else context.sources.read(path)
        return text and as_shown(path, text)

    return Commit({file.path: file for file in context.readable}, read)


def human_review(state: State, runtime: Runtime[RunContext]) -> Command:
    """Pauses for people. It runs again from the top on resume, so it interrupts once and has no other effect."""
    talks = conversations_in(state)
    asker = next((talk for talk in talks if talk.question), None)
    answer = Resume(**interrupt({"question": asker.question if asker else None}))
    if asker:
        reply = prompts.NOTES["answered"].format(reply=redact(answer.reply)) if answer.reply else None
        return _go(state, log=[asker.entry(answer=reply or prompts.NOTES["declined"])])
    if not (answer.sent_back and can_redraft(state)):
        return _finish({}, approved=answer.publish)

    parts = state["parts"] or [[]]  # A draft that was carried over may have cost no call so far.
    by_part = defaultdict(list)
    for item in answer.sent_back:
        by_part[_author_of(item.finding, state)].append(item)
    returned = {item.finding.identity for item in answer.sent_back}
    reopened = [old for old in state["proposed"] if Finding(**old).identity in returned]
    next_round = state["round"] + 1
    update = State(
        round=next_round,
        parts=parts,
        approved=answer.publish,
        log=[
            Conversation(part, next_round).entry(
                note=sent_back_note(runtime.context, items), returned=[asdict(item.finding) for item in items]
            )
            for part, items in by_part.items()
        ],
        sent_back=[*state.get("sent_back", ()), *reopened],
        settled=[*state.get("settled", ()), *(old for old in state["proposed"] if old not in reopened)],
    )
    return Command(goto="agent", update=update)


def publish(state: State, runtime: Runtime[RunContext]) -> State:
    runtime.context.run.publish()
    return State(ended=True)


def can_redraft(state: State) -> bool:
    has_model = bool(state.get("parts") or state.get("read_since"))
    return has_model and state["round"] < MAX_REDRAFTS and not state.get("model_gap")


def _go(state: State, /, **update: Unpack[State]) -> Command:
    """Apply the update, and go wherever the conversations then need."""
    after: State = {**state, **update, "log": [*state.get("log", ()), *update.get("log", ())]}
    talks, has_model = conversations_in(after), not after.get("model_gap")
    needs = {
        "human_review": any(talk.question for talk in talks),
        "tools": any(talk.calls for talk in talks),
        "agent": any(talk.wants_model for talk in talks) and has_model,
        "passes": any(talk.calls or (talk.wants_model and has_model) for talk in passes_in(after)),
    }
    return Command(goto=next((node for node, needed in needs.items() if needed), "check"), update=update)


def _finish(update: State, *, approved: bool) -> Command:
    return Command(goto="publish", update=update) if approved else Command(goto=END, update={**update, "ended": True})


def _author_of(finding: Finding, state: State) -> int:
    """The part that drafted the finding or, for an analyser's, one that read its file."""

    def claim(part: int) -> tuple[bool, bool]:
        drafts = (draft for entry in state["log"] if entry["part"] == part for draft in entry.get("drafts", ()))
        wrote = any(
            (draft["path"], draft["line"]) == (finding.path, finding.line)
            if finding.path
            else draft["body"][:30] in finding.body
            for draft in drafts
        )
        return wrote, any(state["coverage"][piece[0]][0] == finding.path for piece in state["parts"][part])

    return max(range(len(state["parts"])), key=claim, default=0)


def build() -> StateGraph[State, RunContext]:
    builder = StateGraph(State, context_schema=RunContext)
    builder.add_node("analyse", analyse, destinations=("agent", "check"))
    builder.add_node("agent", agent, destinations=("tools", "check"))
    builder.add_node("tools", tools, destinations=("agent", "passes", "check", "human_review"))
    builder.add_node("passes", passes, destinations=(*PASSES, "check"))
    for name in PASSES:
        builder.add_node(name, partial(branch, name))
        builder.add_edge(name, "passes")
    builder.add_node("check", check, destinations=("agent", "passes", "human_review", "publish", END))
    builder.add_node("human_review", human_review, destinations=("agent", "publish", END))
    builder.add_node("publish", publish)
    builder.add_edge(START, "analyse")
    return builder
