"""Takes one thread through its pauses. Any step can be repeated, so a process may die at any point."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from langgraph.errors import GraphDrained
from langgraph.types import Command

from countersign_client.errors import AlreadyWaiting, CannotResume, CountersignError, NotWaiting, Refused
from countersign_client.guard import guarded, unsigned_calls
from countersign_client.lease import Lease
from countersign_client.pauses import Pause, digest, read_pause
from countersign_client.portal import Line
from countersign_client.results import Owed, report, result_of, signed_actions
from countersign_client.scopes import scope_of, values_in
from countersign_client.shapes import Approval, Options, Outcome

Asked = list[tuple[Pause, Approval]]


class Thread:
    def __init__(
        self, graph: Any, config: Mapping[str, Any], line: Line, options: Options, run_options: Mapping[str, Any]
    ) -> None:
        # Always the newest checkpoint: resuming an older one would fork the thread and act again.
        configurable = {key: value for key, value in config.get("configurable", {}).items() if key != "checkpoint_id"}
        if configurable.get("thread_id") is None:
            raise CountersignError('The config must name a thread: {"configurable": {"thread_id": ...}}.')
        self.id = str(configurable["thread_id"])
        self.graph, self.config = graph, {**config, "configurable": configurable}
        self.line, self.options, self.run_options = line, options, run_options
        self.acted_on: dict[str, Approval] = {}
        self.announced: set[str] = set()
        self.was_waiting = False

    async def start(self, input: Any) -> Outcome:
        state = await self._state()
        if state.interrupts or (state.tasks and await self._is_being_acted_on()):
            raise AlreadyWaiting(f"Thread {self.id!r} has a decision to wait for or to act on. Resume it first.")
        await self._run(input)
        state = await self._state()
        return await self.resume() if state.interrupts else self._outcome(state)

    async def resume(self) -> Outcome:
        while True:
            state = await self._state()
            if state.created_at is None:
                raise NotWaiting(f"There is no thread {self.id!r} in this graph's checkpointer.")
            self.was_waiting |= bool(state.interrupts)
            waiting = [approval for _, approval in await self._ask(state) if approval.is_pending]
            if not waiting:
                lease = self._lease()
                if not await lease.take():
                    self.was_waiting |= bool(state.tasks)
                elif outcome := await self._act_under(lease):
                    return outcome
                else:
                    continue
            self._announce(waiting)
            if (left := self.line.deadline - time.monotonic()) <= 0:
                return Outcome(False, state.values, waiting, list(self.acted_on.values()))
            await self.line.runtime.sleep(min(self.options.poll_seconds, left))

    async def withdraw(self) -> list[Approval]:
        approvals = [approval for _, approval in await self._ask(await self._state())]
        if not approvals:
            raise NotWaiting(f"Thread {self.id!r} is not waiting for a decision.")
        # With none left to take back, the portal's refusal says who decided.
        chosen = [each for each in approvals if each.status in ("pending", "cancelled")] or approvals
        return [Approval.from_json(await self.line.call("POST", f"approvals/{each.id}/withdraw/")) for each in chosen]

    def _lease(self) -> Lease:
        return Lease(self.line, digest(self.id), self.options.lease_seconds)

    async def _is_being_acted_on(self) -> bool:
        if not await (lease := self._lease()).take():
            return True
        await lease.let_go()
        return bool(lease.progress.get("acting"))

    async def _state(self) -> Any:
        return await self.line.runtime.state(self.graph, self.config)

    async def _run(self, input: Any, unsigned: Sequence[str] = (), **options: Any) -> None:
        # In the other modes a crash can lose the decision after the action, or act while the thread shows as waiting.
        options = {**self.run_options, **options, "durability": "sync"}
        await self.line.runtime.invoke(self.graph, input, guarded(self.config, unsigned), **options)

    def _outcome(self, state: Any) -> Outcome:
        return Outcome(not state.tasks, state.values, [], list(self.acted_on.values()))

    def _announce(self, waiting: list[Approval]) -> None:
        for approval in waiting:
            if self.options.on_waiting and approval.id not in self.announced:
                self.announced.add(approval.id)
                self.options.on_waiting(approval)

    async def _ask(self, state: Any) -> Asked:
        pauses = [
            read_pause(each, await scope_of(each, state, self.line.runtime, self.graph, self.config), self.options)
            for each in state.interrupts
        ]
        return [(pause, Approval.from_json(await self._approval_for(pause, state.values))) for pause in pauses]

    async def _approval_for(self, pause: Pause, values: Any) -> Any:
        """Looked up first, so that a pause outlives a release that rewords a tool or changes the expiry."""
        key, options = pause.key(self.id), self.options
        try:
            return await self.line.call("GET", "approvals/by-key/", {"key": key})
        except Refused as refusal:
            if refusal.code != "not_found":
                raise
        lifetime = options.expires_in
        terms = {
            "key": key,
            "pause": digest([self.id, pause.id]),
            "assignee": options.assignee(values) if callable(options.assignee) else options.assignee,
            "title": options.title(values) if callable(options.title) else options.title,
            "expires_in": lifetime.total_seconds() if isinstance(lifetime, timedelta) else lifetime,
        }
        return await self.line.call("POST", "approvals/", pause.request() | terms)

    async def _act_under(self, lease: Lease) -> Outcome | None:
        """None when the thread must be looked at again."""
        try:
            outcome = await self._act(lease)
        except Exception as error:
            await lease.let_go()
            if lease.is_lost_through(error):
                return None
            raise
        finally:
            lease.let_lapse()  # After a cancellation a tool may still be running, so the lease is not handed on early.
        await lease.let_go()
        return outcome

    async def _act(self, lease: Lease) -> Outcome | None:
        state = await self._state()  # Again: another process may have acted since it was read.
        if lease.progress.get("acting"):
            # The last holder did not finish. Its answer may be saved already, and LangGraph would hand a second copy
            # to the node's next interrupt. So carry on without one: a node that still needs it pauses again.
            self.was_waiting = True
            if state.tasks:
                await self._run_and_own_up(None, lease)
        elif state.interrupts:
            asked = await self._ask(state)
            if any(approval.is_pending for _, approval in asked) or not await self._answer(asked, lease):
                return None
        elif self.was_waiting:
            return self._outcome(state)
        else:
            raise NotWaiting(f"Thread {self.id!r} is not waiting for a decision.")
        state = await self._state()
        owed = await self._report(lease.progress.get("owed", []), state)
        await lease.save({"owed": owed} if owed else {})
        return None if state.interrupts else self._outcome(state)

    async def _answer(self, asked: Asked, lease: Lease) -> bool:
        unsigned = unsigned_calls(asked)
        if _objection(asked):
            await self._run(None, unsigned)  # Pauses again, with what the tools allow today.
            again = await self._ask(await self._state())
            if objection := _objection([each for each in again if not each[1].is_pending]):
                raise CannotResume(objection)
            return False
        command: Command = Command(resume={pause.id: pause.resume_with(approval) for pause, approval in asked})
        owed = {each["proposal"]: each for each in [*lease.progress.get("owed", []), *signed_actions(asked)]}
        await lease.save({"acting": True, "owed": list(owed.values()), "unsigned": unsigned})
        self.acted_on |= {approval.id: approval for _, approval in asked}
        await self._run_and_own_up(command, lease)
        return True

    async def _run_and_own_up(self, command: Command | None, lease: Lease) -> None:
        try:
            await self._run(command, lease.progress.get("unsigned", ()), control=lease.control)
        except GraphDrained:
            raise
        except Exception as error:
            with suppress(Exception):  # The graph's own error is the one to raise.
                stopped = report(f"The run stopped with {type(error).__name__}: {error}")
                await self._report(lease.progress["owed"], await self._state(), otherwise=stopped)
            raise

    async def _report(self, owed: list[Owed], state: Any, otherwise: dict[str, str] | None = None) -> list[Owed]:
        """Returns those of which something may be known later."""
        still_owed = []
        for each in owed:
            values = state.values
            if each["namespace"]:
                values = await values_in(each["namespace"], self.line.runtime, self.graph, self.config)
            if result := result_of(each, state, values, self.options.failure_in) or otherwise:
                path = f"approvals/{each['approval']}/reports/"
                await self.line.call("POST", path, result | {"proposal": each["proposal"]})
            else:
                still_owed.append(each)
        return still_owed if state.tasks else []


def _objection(asked: Asked) -> str | None:
    return next(filter(None, (pause.unable_to_take(approval) for pause, approval in asked)), None)
