"""The SQL statements that a running portal makes, and the processes that it starts."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.rig import Rig
from portal.embedded.layout import APP_ROLE

# Every Python of the portal imports this as it starts, those that run the analysers too.
_SITECUSTOMIZE = """
import subprocess

start = subprocess.Popen.__init__


def log_and_start(process, args, *more, **options):
    with open({log!r}, "a") as log:
        log.write(f"{{args!r}}\\n")
    start(process, args, *more, **options)


subprocess.Popen.__init__ = log_and_start
"""


@contextmanager
def process_log() -> Iterator[tuple[dict[str, str], Callable[[], list[str]]]]:
    """Gives the variables to start a portal with, and a function that lists the commands that it has run so far."""
    with tempfile.TemporaryDirectory(prefix="countersign-benchmark-") as folder:
        log = Path(folder, "processes")
        log.touch()
        Path(folder, "sitecustomize.py").write_text(_SITECUSTOMIZE.format(log=str(log)))
        yield {"PYTHONPATH": folder}, lambda: log.read_text().splitlines()


@contextmanager
def statement_log(portal: Rig) -> Iterator[Callable[[], list[str]]]:
    """Gives a function that lists the first line of each statement that PostgreSQL has had from the portal so far."""
    log = portal.stack.servers.postgres.log
    for statement in ("SET log_line_prefix = '%u '", "SET log_statement = 'all'"):
        portal.database.execute(f"ALTER SYSTEM {statement}")
    portal.database.execute("SELECT pg_reload_conf()")
    try:
        yield lambda: re.findall(rf"(?m)^{APP_ROLE} LOG:  (?:statement|execute [^:]*): (.*)", log.read_text())
    finally:
        portal.database.execute("ALTER SYSTEM RESET log_statement")
        portal.database.execute("SELECT pg_reload_conf()")
