"""What the examples share: a command line, a SQLite file, and a way into the local demo."""

import os
import secrets
import sqlite3
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from countersign_client import Approval, Countersign, CountersignError, Unreachable
from langgraph.checkpoint.sqlite import SqliteSaver

from portal import settings as local_portal  # Only to find the demo. Your own agent needs nothing from `portal`.

FOLDER = local_portal.DATA_DIR / "examples"


class Example:
    def __init__(self, name: str, about: str | None, tables: str) -> None:
        self.name, self.tables = name, tables
        self.parser = ArgumentParser(prog=f"examples/run {name}", description=about)
        self.parser.add_argument("--no-wait", action="store_true", help="exit while it is paused")
        earlier = self.parser.add_mutually_exclusive_group()
        earlier.add_argument("--resume", metavar="THREAD", help="carry on from an earlier process")
        earlier.add_argument("--withdraw", metavar="THREAD", help="take an earlier request back")

    def connect(self) -> sqlite3.Connection:
        FOLDER.mkdir(mode=0o700, parents=True, exist_ok=True)
        return sqlite3.connect(FOLDER / f"{self.name}.sqlite", timeout=30, check_same_thread=False)

    def sql(self, statement: str, *values: Any) -> list[Any]:
        with closing(self.connect()) as database, database:
            database.execute(f"CREATE TABLE IF NOT EXISTS {self.tables}")
            return database.execute(statement, values).fetchall()

    def checkpointer(self) -> SqliteSaver:
        return SqliteSaver(self.connect())

    def token(self) -> str:
        if token := os.environ.get("COUNTERSIGN_TOKEN"):
            return token
        kept = FOLDER / f"{self.name}.token"
        if not kept.exists():
            command = [sys.executable, "-m", "portal", "token", "add", self.name, "--agent"]
            added = subprocess.run(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[1])
            if added.returncode:
                sys.exit("Start `bin/countersign up --demo` first, or set COUNTERSIGN_URL and COUNTERSIGN_TOKEN.")
            kept.write_text(added.stdout)
        return kept.read_text()

    def run(self, graph: Any, start: Callable[[Namespace], Any], reply: Callable[[Any], str], **options: Any) -> None:
        given = self.parser.parse_args()
        thread = given.resume or given.withdraw or secrets.token_hex(4)
        config, wait = {"configurable": {"thread_id": thread}}, not given.no_wait

        def announce(approval: Approval) -> None:
            print(f"Waiting for a decision at {approval.url}")
            print(f"You can exit, and carry on later with: {self.parser.prog} --resume {thread}", flush=True)

        try:
            desk = Countersign(graph, url=local_portal.PORTAL_URL, token=self.token(), on_waiting=announce, **options)
            if given.withdraw:
                desk.withdraw(config)
            if given.resume or given.withdraw:
                outcome = desk.resume(config, wait=wait)
            else:
                outcome = desk.invoke(start(given), config, wait=wait)
        except Unreachable as error:
            sys.exit(f"{error}\nOnce the portal is running: {self.parser.prog} --resume {thread}")
        except CountersignError as error:
            sys.exit(str(error))
        except KeyboardInterrupt:
            sys.exit(130)
        if outcome.finished:
            print(reply(outcome.values))
        elif not outcome.waiting:
            print("Another process is acting on this thread.")
