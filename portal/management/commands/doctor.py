from contextlib import ExitStack
from typing import Any

import psycopg
from django.core.management import BaseCommand, CommandError
from django.db import connections
from django.template.defaultfilters import pluralize

from portal import doctor
from portal.embedded import sharing
from portal.embedded.daemon import StartupError


class Command(BaseCommand):
    help = "Checks the database, broker, workers, scheduler, model, mail, repositories and gates. Exits 1 on a failure."
    requires_system_checks = []

    @staticmethod
    def needs_database(argv: list[str]) -> bool:
        """A database that is down or behind is something to report, so this command provides its own."""
        return False

    def handle(self, *args: Any, **options: Any) -> None:
        self.failures = 0
        with ExitStack() as stack:
            try:
                # Starting them would wait for one that hangs, and then replace it.
                if all(server.answers() for server in sharing.embedded_servers() if server.running):
                    stack.enter_context(sharing.servers())
            except (StartupError, psycopg.OperationalError) as error:
                self.report("Start-up", doctor.Verdict("failed", str(error)))
            stack.callback(connections.close_all)
            for name, verdict in doctor.examine():
                self.report(name, verdict)
        if self.failures:
            raise CommandError(f"{self.failures} check{pluralize(self.failures)} failed.")
        self.stdout.write("Nothing failed.")

    def report(self, name: str, verdict: doctor.Verdict) -> None:
        self.failures += verdict.state == "failed"
        paint = {"ok": self.style.SUCCESS, "failed": self.style.ERROR}.get(verdict.state, self.style.WARNING)
        detail = " ".join("".join(each if each.isprintable() else " " for each in verdict.detail).split())
        self.stdout.write(f"{paint(verdict.state.ljust(8))}{name:<16} {detail}")
        for line in verdict.mend.splitlines():
            self.stdout.write(f"{'':<25}{line}")
        self.stdout.flush()
