"""`countersign`: Django's command line, with whatever a command needs started around it.

A command class may say what it needs:

    needs_database(argv) -> bool   a static method, given the arguments after the command's name; default True
    needs_schema = False           the tables may be missing or out of date
    needs_workers(argv) -> bool    if there are none, workers run for as long as the command does; default False
"""

import atexit
import gc
import os
import signal
import sys
from contextlib import ExitStack

import django
import psycopg
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, ManagementUtility, get_commands, load_command_class
from django.db import OperationalError, connections

from portal.embedded import sharing
from portal.embedded.daemon import StartupError
from portal.embedded.processes import SUPERVISED
from reviews.audit.origin import acting
from reviews.errors import Refusal
from reviews.jobs.kinds import Lane

WORKER_SECONDS = 10
SERVICES = {"serve", "worker", "scheduler"}
WITHOUT_DATABASE = {"check", "diffsettings", "findstatic", "sendtestemail", "spectacular"}
WITHOUT_SCHEMA = {"dbshell", "makemigrations", "showmigrations", "sqlmigrate"}


def main() -> None:
    atexit.register(gc.freeze)  # Or a quarter of a short command's time goes on collecting the libraries' objects.
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
    name, *arguments = sys.argv[1:] or ["help"]
    if name not in SERVICES:
        os.environ.setdefault("COUNTERSIGN_LOG_FORMAT", "text")
    _unwind_on_signals()
    try:
        if name == "findings":
            _run_if_remote(arguments)
        # One connection is enough for a command, and a service gets its pool once it is ready to run (and to fork).
        options = settings.DATABASES["default"]["OPTIONS"]
        pool = options.pop("pool")
        django.setup()
        with ExitStack() as stack:
            if name in get_commands() and name not in WITHOUT_DATABASE and not {"-h", "--help"} & set(arguments):
                _provide(name, load_command_class(get_commands()[name], name), arguments, stack)
            if name in SERVICES:
                connections.close_all()
                options["pool"] = pool
            else:
                stack.enter_context(acting("command"))
            ManagementUtility(["countersign", name, *arguments]).execute()
    except (Refusal, StartupError, ImproperlyConfigured) as error:
        sys.exit(str(error))
    except (OperationalError, psycopg.OperationalError) as error:
        sys.exit(f"The database cannot be used: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _run_if_remote(arguments: list[str]) -> None:
    """Comes before the settings are read, since they need a data directory and an author's machine has none.

    So do the help and the refusal of a slip, which may be what has lost --url.
    """
    from portal.findings import command  # Other commands need not load its HTTP client.

    if command.parse(arguments)["url"] is not None:
        sys.exit(command.run_remotely(arguments))


def _unwind_on_signals() -> None:
    """Turns signals into KeyboardInterrupt, so that the stack unwinds and whatever was started is stopped."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        signal.signal(signal.SIGHUP, signal.default_int_handler)


def _provide(name: str, command: BaseCommand, arguments: list[str], stack: ExitStack) -> None:
    from portal.database import schema  # Reads the settings.

    if os.environ.get(SUPERVISED) or not getattr(command, "needs_database", lambda argv: True)(arguments):
        return
    stack.enter_context(sharing.servers())
    stack.callback(connections.close_all)
    if getattr(command, "needs_schema", name not in WITHOUT_SCHEMA):
        schema.require(upgrade=settings.EMBEDDED_DATABASE)
    if getattr(command, "needs_workers", lambda argv: False)(arguments) and not _has_outside_workers():
        stack.enter_context(sharing.workers())


def _has_outside_workers() -> bool:
    """Whether an operator's own supervisor runs workers, which outlast every command."""
    from portal import health  # Reads the settings.

    if sharing.embedded_servers() or sharing.workers_are_shared():
        return False
    if problem := health.broker_problem():
        raise StartupError(f"The broker cannot be used, so no worker would hear of this: {problem}")
    # Asked again, since the answer may have come from workers that another command has just started.
    return health.worker_answers(Lane.DRAFTS, WORKER_SECONDS) and not sharing.workers_are_shared()
