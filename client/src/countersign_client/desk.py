import math
import time
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

from countersign_client.errors import CountersignError
from countersign_client.portal import Line, Portal
from countersign_client.runtimes import Awaiting, Blocking, Runtime, finish
from countersign_client.shapes import Action, Approval, Decision, Options, Outcome
from countersign_client.thread import Thread

Config = Mapping[str, Any]


class Countersign:
    """Connects a compiled graph to a portal. One instance can serve many threads at once.

    Args:
        url, token: The portal and the agent's token. COUNTERSIGN_URL and COUNTERSIGN_TOKEN unless given.
        assignee: The one member who may decide, or a function from the graph's state to them.
        title: The line shown in the inbox, or a function from the graph's state to it.
        expires_in: Seconds, a timedelta, or text such as "72h", which is the portal's default.
        to_action: For a plain interrupt(): from its payload to what the approver is shown.
        to_resume: For a plain interrupt(): from the decision and its decider to the resume value.
        failure_in: From the final state to why the signed action was not carried out, or None if it was.
        on_waiting: Called once with each approval that is waited for.
        poll_seconds: How often to look for a decision.
        lease_seconds: How long after a process dies another may take its thread over.
        patience_seconds: How long to keep trying a portal that has stopped answering.
    """

    def __init__(
        self,
        graph: Any,
        *,
        url: str | None = None,
        token: str | None = None,
        assignee: str | Callable[[Any], str | None] | None = None,
        title: str | Callable[[Any], str] | None = None,
        expires_in: str | float | timedelta | None = None,
        to_action: Callable[[Any], Action] | None = None,
        to_resume: Callable[[Decision, str | None], Any] | None = None,
        failure_in: Callable[[Any], str | None] | None = None,
        on_waiting: Callable[[Approval], object] | None = None,
        poll_seconds: float = 2,
        lease_seconds: float = 60,
        patience_seconds: float = 900,
    ) -> None:
        if not getattr(graph, "checkpointer", None):
            raise CountersignError("A graph can wait only if it is compiled with a checkpointer.")
        if poll_seconds <= 0 or lease_seconds <= 0:
            raise CountersignError("poll_seconds and lease_seconds must be above 0.")
        self.graph = graph
        self._portal = Portal(url, token, patience_seconds)
        self._options = Options(
            assignee=assignee,
            title=title,
            expires_in=expires_in,
            to_action=to_action,
            to_resume=to_resume,
            failure_in=failure_in,
            on_waiting=on_waiting,
            poll_seconds=poll_seconds,
            lease_seconds=lease_seconds,
        )

    def invoke(
        self, input: Any, config: Config, *, wait: bool = True, timeout: float | None = None, **run_options: Any
    ) -> Outcome:
        """Run the graph on `input` and, if it pauses, `resume` it."""
        return finish(self._thread(Blocking(), config, wait, timeout, run_options).start(input))

    def resume(self, config: Config, *, wait: bool = True, timeout: float | None = None, **run_options: Any) -> Outcome:
        """Ask about the thread's pauses and act on the decisions, until it finishes or `timeout` seconds have passed.

        With wait=False it does what can be done now. `run_options`, such as context=, go to the graph.
        """
        return finish(self._thread(Blocking(), config, wait, timeout, run_options).resume())

    def withdraw(self, config: Config) -> list[Approval]:
        """Take back what the thread is waiting for. The next `resume` hands the graph rejections."""
        return finish(self._thread(Blocking(), config, False, None, {}).withdraw())

    async def ainvoke(
        self, input: Any, config: Config, *, wait: bool = True, timeout: float | None = None, **run_options: Any
    ) -> Outcome:
        return await self._thread(Awaiting(), config, wait, timeout, run_options).start(input)

    async def aresume(
        self, config: Config, *, wait: bool = True, timeout: float | None = None, **run_options: Any
    ) -> Outcome:
        return await self._thread(Awaiting(), config, wait, timeout, run_options).resume()

    async def awithdraw(self, config: Config) -> list[Approval]:
        return await self._thread(Awaiting(), config, False, None, {}).withdraw()

    def _thread(
        self, runtime: Runtime, config: Config, wait: bool, timeout: float | None, run_options: Config
    ) -> Thread:
        seconds = (math.inf if timeout is None else timeout) if wait else 0
        line = Line(self._portal, runtime, time.monotonic() + seconds)
        return Thread(self.graph, config, line, self._options, run_options)
