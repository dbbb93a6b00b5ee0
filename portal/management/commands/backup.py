import os
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand
from django.utils import timezone

from portal import backups
from portal.embedded.daemon import say
from reviews.errors import Invalid


class Command(BaseCommand):
    help = "Writes the database, the keys and the audit log's state to one file. Safe while everything is running."
    requires_system_checks = []
    needs_schema = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", nargs="?", default=".", help="a new file, a directory, or - for standard output")

    def handle(self, *args: Any, file: str, **options: Any) -> None:
        if file == "-":
            return backups.write(sys.stdout.buffer)
        path = Path(file).expanduser()
        if path.is_dir():
            path /= timezone.now().strftime("countersign-%Y%m%dT%H%M%SZ.zip")
        if path.exists():
            raise Invalid(f"{path} already exists. Choose a new name.")
        try:
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".backup-") as scratch:
                draft = Path(scratch) / path.name
                draft.touch(mode=0o600)
                with draft.open("wb") as output:
                    backups.write(output)
                    output.flush()
                    os.fsync(output.fileno())
                draft.rename(path)
        except OSError as error:
            raise Invalid(f"Cannot write {path}: {error.strerror}.") from None
        say("The backup holds every key of this installation. Keep it as you would a password.")
        self.stdout.write(str(path))
