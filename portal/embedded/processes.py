"""Countersign's own processes, each a `countersign` command."""

import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import IO

from portal.embedded import layout
from portal.embedded.daemon import Daemon, say
from reviews.jobs.kinds import Lane

SUPERVISED = "COUNTERSIGN_SUPERVISED"  # Tells a process that its starter has seen to the servers and the tables.


class Process(Daemon):
    # Work that is cut short after the grace period is picked up again at the next start.
    stop_seconds = 4.0

    def __init__(self, data_dir: Path, name: str, *arguments: str) -> None:
        super().__init__(data_dir, name)
        self.command = [sys.executable, "-m", "portal", *arguments]

    def start(self, *, show_output: bool = False) -> None:
        environment = os.environ | {SUPERVISED: "1", "COUNTERSIGN_DATA_DIR": str(self.data_dir)}
        # Logs go to standard error. Standard output has only Celery's shutdown messages.
        options = {"cwd": layout.IMPORT_ROOT, "env": environment, "stdout": subprocess.DEVNULL}
        if not show_output:
            with self.open_log() as log:
                return self.spawn(self.command, stderr=log, **options)
        # Relayed, not inherited: if we were killed, an orphan would keep our caller's pipe open.
        self.spawn(self.command, stderr=subprocess.PIPE, **options)
        assert self.child
        threading.Thread(target=self._relay, args=[self.child.stderr], daemon=True).start()

    def _relay(self, output: IO[bytes]) -> None:
        with output:
            for line in output:
                say(f"{self.name:<9} | {line.decode(errors='replace').rstrip()}")


def web(data_dir: Path, port: int = 8000) -> Process:
    return Process(data_dir, "web", "serve", "--port", str(port))


def background(data_dir: Path) -> list[Process]:
    workers = [Process(data_dir, lane.value, "worker", lane.value) for lane in Lane]
    return [*workers, Process(data_dir, "scheduler", "scheduler")]
