"""`python -m tests.client.dying FOLDER MODE WHERE` asks for a refund or resumes it, and is killed at WHERE."""

import os
import signal
import sys
import threading
from pathlib import Path

from countersign_client import Countersign
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.client.graphs import HELLO, THREAD, assistant

AROUND_A_SAVE = ("before the first result is saved", "before its checkpoint")


def agent_in(folder, mode, saver, reach=lambda point: None):
    def pay(amount):
        reach("in the tool")
        with (folder / "paid").open("a") as ledger:
            ledger.write(f"{amount}\n")

    return assistant(pay, [1], mode=mode, saver=saver)


def reach_around_the_first_save(saver, reach):
    """LangGraph saves a step's result and its checkpoint on two threads, in either order. This fixes the order."""
    put_writes = saver.put_writes

    def save_result(config, writes, *args):
        is_result = any(not channel.startswith("__") for channel, _ in writes)
        if is_result:
            reach(AROUND_A_SAVE[0])
        put_writes(config, writes, *args)
        if is_result:
            reach(AROUND_A_SAVE[1])

    saver.put_writes = save_result
    saver.put = lambda *args: threading.Event().wait(120)


def main(folder, mode, where):
    def reach(point):
        if point == where:
            os.kill(os.getpid(), signal.SIGKILL)

    with SqliteSaver.from_conn_string(folder / "threads.sqlite") as saver:
        agent = agent_in(folder, mode, saver, reach)
        invoke = agent.invoke
        invoke(HELLO, THREAD, durability="sync")

        def carry_on(*args, **options):
            reach("before the graph")
            invoke(*args, **options)
            reach("after it")

        agent.invoke = carry_on
        if where in AROUND_A_SAVE:
            reach_around_the_first_save(saver, reach)
        Countersign(agent, poll_seconds=0.05, lease_seconds=3).resume(THREAD, timeout=120)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
