from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand
from django.template.defaultfilters import pluralize

from agent.findings.reports import FORMATS, read_report
from reviews.errors import Invalid
from reviews.repositories.access import get_repository
from reviews.reviewing.additions import count_reviews_joined, upload_sarif


class Command(BaseCommand):
    help = "Add a linter's findings to the proposals for a commit."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("repository", metavar="REPO")
        parser.add_argument("commit", help="Its full hash.")
        parser.add_argument("file", type=Path, help=f"In {FORMATS}.")
        parser.add_argument("--tool", default="", help="The linter's name, for a report that has none.")

    def handle(self, *, repository: str, commit: str, file: Path, **options: Any) -> None:
        try:
            document = read_report(file.read_bytes(), options.get("tool", ""))
        except (OSError, ValueError) as error:
            raise Invalid(f"{file} cannot be read: {error}") from error
        found = get_repository(None, repository)
        count = upload_sarif(actor=None, repository=found, commit=commit, document=document)
        joined = count_reviews_joined(found, commit)
        self.stdout.write(f"Took {count} findings. They join {joined} review{pluralize(joined)}.")
        if count and not joined:
            self.stderr.write(
                "They wait for a review of this commit, which must be a pull request's head, not a merge."
            )
