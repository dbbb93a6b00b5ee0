import os
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand
from django.utils import timezone

from portal import backups, keys
from portal.embedded.daemon import say
from reviews.errors import Invalid


class Command(BaseCommand):
    help = "Writes the database and the audit log's state to one file, without the keys. Safe while everything runs."
    requires_system_checks = []
    needs_schema = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", nargs="?", default=".", help="a new file, a directory, or - for standard output")

    def handle(self, *args: Any, file: str, **options: Any) -> None:
        if file == "-":
            backups.write(sys.stdout.buffer)
        else:
            self.stdout.write(str(self._write_file(Path(file).expanduser())))
        places = ", ".join(keys.whereabouts(settings.DATA_DIR))
        say(f"The backup holds no key. Keep a copy of these, apart from it: {places}.")
        say("A restore without them loses no record, but every stored token must be entered again.")

    def _write_file(self, path: Path) -> Path:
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
        return path
