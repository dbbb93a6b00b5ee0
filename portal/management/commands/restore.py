import shutil
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from portal import backups, stored_secrets
from reviews.audit import checkpoints
from reviews.errors import Invalid


class Command(BaseCommand):
    help = "Loads a backup into an empty database, and leaves posting paused."
    requires_system_checks = []
    needs_schema = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", help="what `countersign backup` wrote, or - for standard input")
        parser.add_argument(
            "--keys", metavar="FOLDER", help="the copy that you kept of the data directory's keys folder"
        )

    def handle(self, *args: Any, file: str, keys: str | None, **options: Any) -> None:
        key_folder = Path(keys).expanduser() if keys else None
        try:
            if file == "-":
                with tempfile.TemporaryFile(dir=settings.DATA_DIR) as copy:  # A zip file is read from its end.
                    shutil.copyfileobj(sys.stdin.buffer, copy)
                    restored = backups.restore(copy, key_folder)
            else:
                with Path(file).expanduser().open("rb") as source:
                    restored = backups.restore(source, key_folder)
        except OSError as error:
            raise Invalid(f"Cannot restore {file}: {error}") from None
        self.stdout.write(f"Restored the backup of {restored.made}. Posting is paused.")
        if restored.lost_keys:
            self._explain_loss(restored.lost_keys)
        self.stdout.write("Compare what is waiting with your code hosts, then run `countersign posting resume`.")

    def _explain_loss(self, lost: list[str]) -> None:
        self.stdout.write(
            f"Every record is back, but these keys are not the backup's: {', '.join(lost)}. "
            "If you have them, restore again into an empty database, with --keys."
        )
        if steps := stored_secrets.steps_to_replace():
            self.stdout.write("Otherwise these secrets must be entered again. `countersign doctor` lists those left.")
            self.stdout.write("\n".join(f"  {step}" for step in steps))
        if "AUDIT_SIGNING_KEY" in lost:
            key = checkpoints.key_for(checkpoints.sign())
            self.stdout.write(f"The log goes on under a new key. Give it to your auditors and witnesses:\n  {key}")
