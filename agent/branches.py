"""What the graph does in parallel: the parts of a large change, and the passes that follow the first look."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from langgraph.func import task
from langgraph.runtime import Runtime

from agent.context import RunContext
from agent.contract import PASSES, ModelFailed, did_not_finish
from agent.llm.conversation import Conversation, Entry
from agent.state import State, conversations_in, passes_in, withheld_in
from agent.turns import answer_calls, call_model

PARTS_AT_ONCE = 8
T = TypeVar("T")


@task
def part(job: Callable[[], Any]) -> Any:
    """Runs one job as a checkpointed task. Its name is stored data, like a node's."""
    return job()


def run_parts(jobs: Sequence[Callable[[], T]], on_done: Callable[[T], None], at_once: int = PARTS_AT_ONCE) -> list[T]:
    """Runs the jobs, a few at once. Saved results are found by position, so a repeated step must pass the same jobs."""
    if len(jobs) == 1:
        result = jobs[0]()
        on_done(result)
        return [result]
    futures: list[Future[T]] = []
    running: set[Future[T]] = set()
    try:
        while running or len(futures) < len(jobs):
            while len(running) < at_once and len(futures) < len(jobs):
                futures.append(part(jobs[len(futures)]))
                running.add(futures[-1])
            done, running = wait(running, return_when=FIRST_COMPLETED)
            for future in done:
                on_done(future.result())
    finally:
        wait(running)  # Calls already paid for get to finish and be saved.
    return [future.result() for future in futures]


class Setbacks:
    """What has gone wrong in the passes during this run.

    A branch that raised would cut the others short. It notes its error here, and the error is raised once they have
    finished and are saved. None of this is checkpointed, so the next run tries again what failed.
    """

    def __init__(self) -> None:
        self._errors: dict[tuple[str, int], Exception] = {}

    @staticmethod
    def of(context: RunContext) -> "Setbacks":
        return context.cached("setbacks", Setbacks)

    @contextmanager
    def noted(self, talk: Conversation) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._errors[talk.pass_name, talk.part] = error

    def holds_up(self, talk: Conversation) -> bool:
        """A model's failure stops one pass. Many of them, or any other error, stop all."""
        errors = list(self._errors.values())
        is_general = len(errors) >= PARTS_AT_ONCE or not all(isinstance(each, ModelFailed) for each in errors)
        return is_general or (talk.pass_name, talk.part) in self._errors

    def raise_any(self) -> None:
        failures = {}
        for (name, _), error in self._errors.items():
            if not isinstance(error, ModelFailed):
                raise error
            failures[name] = error
        if failures:
            names = [name for name in PASSES if name in failures]
            worst = max((failures[name] for name in names), key=lambda each: (each.is_passing, each.retry_after))
            cause = f"{did_not_finish(names)}{worst}"
            raise ModelFailed(cause, is_passing=worst.is_passing, retry_after=worst.retry_after)


def can_go_on(talk: Conversation, context: RunContext) -> bool:
    has_work = bool(talk.calls) or (talk.wants_model and not context.run.model_gap)
    return has_work and not Setbacks.of(context).holds_up(talk)


def branch(name: str, state: State, runtime: Runtime[RunContext]) -> State:
    """One pass's node. It takes one turn in each of its parts."""
    context, setbacks = runtime.context, Setbacks.of(runtime.context)
    firsts, withheld = conversations_in(state), withheld_in(state)
    unfinished = [talk for talk in passes_in(state) if talk.calls or talk.wants_model]
    mine = [talk for talk in unfinished if talk.pass_name == name]

    def take_turn(talk: Conversation) -> list[Entry]:
        before = len(talk.entries)
        with setbacks.noted(talk):
            if can_go_on(talk, context) and not talk.calls:
                talk.entries.append(call_model(context, state["parts"], talk, withheld, after=firsts[talk.part]))
                context.run.on_reply()
            if talk.calls:
                talk.entries.append(answer_calls(context, state["parts"][talk.part], talk, may_ask=False))
        return talk.entries[before:]

    def report(entries: list[Entry]) -> None:
        if entries and len(mine) > 1:  # The portal's chance to stop a long review that is no longer wanted.
            count, left = len(state["passes"][name]), sum(not talk.has_finished for talk in mine)
            with setbacks.noted(mine[0]):
                context.run.progress(f"The {PASSES[name]} has read {count - left} of {count} parts")

    at_once = max(PARTS_AT_ONCE // len({talk.pass_name for talk in unfinished}), 1)
    turns = run_parts([partial(take_turn, talk) for talk in mine], report, at_once)
    return State(log=[entry for entries in turns for entry in entries])
