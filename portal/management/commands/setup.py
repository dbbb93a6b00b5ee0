from typing import Any

from django.core.management import BaseCommand

from portal.database import schema


class Command(BaseCommand):
    help = "Creates or upgrades the tables and their grants. Safe to run at any time, and twice at once."
    requires_system_checks = []
    needs_schema = False

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write("The database is set up." if schema.set_up() else "The database was up to date.")
