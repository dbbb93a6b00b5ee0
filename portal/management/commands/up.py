import sys
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.management import BaseCommand, call_command
from django.db import connections

from portal.management.commands.serve import add_port_argument
from portal.supervisor import Supervisor


class Command(BaseCommand):
    help = "Runs everything on this machine, in the foreground, until Ctrl-C."
    requires_system_checks = []

    @staticmethod
    def needs_database(argv: list[str]) -> bool:
        return False  # It starts the servers itself, once it knows that the port and the data directory are free.

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_port_argument(parser)
        parser.add_argument("--demo", action="store_true", help="add sample accounts and a repository to review")

    def handle(self, *args: Any, port: int, demo: bool, **options: Any) -> None:
        supervisor = Supervisor(port)
        with suppress(KeyboardInterrupt), supervisor.running():
            self.stdout.write(f"Countersign is ready at {settings.PORTAL_URL} (Ctrl-C stops it)")
            self.stdout.flush()
            if demo:
                call_command("demo")
            elif not get_user_model().objects.exists():
                program = "bin/countersign" if sys.argv[0].endswith("manage.py") else "countersign"
                self.stdout.write(f"Nobody can sign in yet. In another terminal: {program} user add NAME --admin")
            self.stdout.flush()
            connections.close_all()
            supervisor.keep_running()
