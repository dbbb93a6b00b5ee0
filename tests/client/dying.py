"""`python -m tests.client.dying FOLDER MODE WHERE` asks for a refund or resumes it, and is killed at WHERE."""

import os
import signal
import sys
from pathlib import Path

from countersign_client import Countersign
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.client.graphs import HELLO, THREAD, assistant


def agent_in(folder, mode, saver, reach=lambda point: None):
    def pay(amount):
        reach("in the tool")
        with (folder / "paid").open("a") as ledger:
            ledger.write(f"{amount}\n")

    return assistant(pay, [1], mode=mode, saver=saver)


def main(folder, mode, where):
    def reach(point):
        if point == where:
            os.kill(os.getpid(), signal.SIGKILL)

    def at(point, method):
        return lambda *args, **options: reach(point) or method(*args, **options)

    with SqliteSaver.from_conn_string(folder / "threads.sqlite") as saver:
        agent = agent_in(folder, mode, saver, reach)
        agent.invoke(HELLO, THREAD, durability="sync")
        invoke = agent.invoke
        agent.invoke = at("before the graph", lambda *args, **options: invoke(*args, **options) and reach("after it"))
        saver.put = at("before a checkpoint", saver.put)
        Countersign(agent, poll_seconds=0.05, lease_seconds=3).resume(THREAD, timeout=120)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
