"""`countersign`: Django's command line, with whatever a command needs started around it.

A command class may say what it needs:

    needs_database(argv) -> bool   a static method, given the arguments after the command's name; default True
    needs_schema = False           the tables may be missing or out of date
    needs_workers = True           on an embedded broker, workers run for as long as the command does
    is_service = True              runs until stopped: keeps its connection pool and acts for nobody
"""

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

from portal.embedded.daemon import StartupError
from reviews.errors import Refusal

SERVICES = {"serve", "worker", "scheduler"}
WITHOUT_DATABASE = {"check", "diffsettings", "findstatic", "makemigrations", "sendtestemail", "spectacular"}


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
    name, *arguments = sys.argv[1:] or ["help"]
    if name not in SERVICES:
        os.environ.setdefault("COUNTERSIGN_LOG_FORMAT", "text")
    for number in (signal.SIGINT, signal.SIGTERM):  # Either unwinds the stack, which stops what was started.
        signal.signal(number, signal.default_int_handler)
    try:
        django.setup()
        with ExitStack() as stack:
            if name in get_commands() and name not in WITHOUT_DATABASE and not {"-h", "--help"} & set(arguments):
                _provide(load_command_class(get_commands()[name], name), arguments, stack)
            else:
                settings.DATABASES["default"]["OPTIONS"].pop("pool")
            ManagementUtility(["countersign", name, *arguments]).execute()
    except (Refusal, StartupError, ImproperlyConfigured) as error:
        sys.exit(str(error))
    except (OperationalError, psycopg.OperationalError) as error:
        sys.exit(f"The database cannot be used: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _provide(command: BaseCommand, arguments: list[str], stack: ExitStack) -> None:
    settings.DATABASES["default"]["OPTIONS"].pop("pool")
    stack.callback(connections.close_all)
