import json
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from reviews.audit import witnesses
from reviews.errors import Invalid
from reviews.releases import attesting, report
from reviews.releases.answer import answer_of
from reviews.releases.ranges import release_of
from reviews.repositories.access import get_repository


def _ends_of(text: str) -> tuple[str, str]:
    if "..." in text:
        raise Invalid("Write the range with two dots, as FROM..TO. It holds the commits that TO has and FROM lacks.")
    ends = [each.strip() for each in text.split("..")]
    if len(ends) > 2:
        raise Invalid("Give one range, as FROM..TO.")
    return (ends[0], ends[1]) if len(ends) == 2 else ("", ends[0])


class Command(BaseCommand):
    help = "List the commits of a range, with how each was approved. Exits with 0 only if the range passes."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("repository", metavar="REPO")
        parser.add_argument(
            "range",
            nargs="+",
            metavar="FROM..TO",
            help="Tags, branches or commits. With TO alone, the range starts where the record does.",
        )
        parser.add_argument(
            "--out", type=Path, metavar="DIR", help="Write the report, the receipts and a signed statement there."
        )
        parser.add_argument("--json", action="store_true", help="Print what the API answers, with every commit.")

    def handle(self, *, repository: str, out: Path | None, **options: Any) -> None:
        try:
            if out:  # First, so that an earlier statement cannot outlive a run that fails.
                attesting.clear(out)
            release = release_of(get_repository(None, repository), *_ends_of(" ".join(options["range"])))
            note = attesting.write_release(release, out, retry_down=True) if out else None
        except OSError as error:
            raise CommandError(f"{error.filename or out}: {error.strerror}.") from error
        if options["json"]:
            self.stdout.write(json.dumps(answer_of(release) | {"next": None}, indent=2))
        else:
            self.stdout.write("\n".join(report.as_text(release)))
        if note:
            done = f"Wrote the report, the receipts and a statement that it {'passed' if release.passed else 'FAILED'}"
            for line in (*witnesses.missing_from(note), f"{done} to {out}."):
                self.stderr.write(line, style_func=str)
        if not release.passed:
            sys.exit(1)
