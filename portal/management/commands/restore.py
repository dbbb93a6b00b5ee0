import shutil
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from portal import backups
from reviews.errors import Invalid


class Command(BaseCommand):
    help = "Loads a backup into an empty database, and leaves posting paused."
    requires_system_checks = []
    needs_schema = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", help="what `countersign backup` wrote, or - for standard input")

    def handle(self, *args: Any, file: str, **options: Any) -> None:
        try:
            if file == "-":
                with tempfile.TemporaryFile(dir=settings.DATA_DIR) as copy:  # A zip file is read from its end.
                    shutil.copyfileobj(sys.stdin.buffer, copy)
                    made = backups.restore(copy)
            else:
                with Path(file).expanduser().open("rb") as source:
                    made = backups.restore(source)
        except OSError as error:
            raise Invalid(f"Cannot restore {file}: {error}") from None
        self.stdout.write(f"Restored the backup of {made}. Posting is paused.")
        self.stdout.write("Compare what is waiting with your code hosts, then run `countersign posting resume`.")
