import gc
from contextlib import nullcontext
from typing import Any

from django.core.management.commands import migrate

from portal.database import schema


class Command(migrate.Command):
    help = "Applies migrations as the tables' owner, then does the rest of `setup`."
    needs_schema = False

    def handle(self, *args: Any, **options: Any) -> None:
        gc.freeze()  # Each step discards its models, and collecting them would walk every library each time.
        with nullcontext() if options["plan"] or options["check_unapplied"] else schema.changing():
            super().handle(*args, **options)
