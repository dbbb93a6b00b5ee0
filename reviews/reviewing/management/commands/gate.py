import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from reviews.gate.state import notes_on
from reviews.pulls.pull_requests import pull_number
from reviews.repositories.access import get_repository
from reviews.reviewing.current_gate import current_gate
from reviews.text import reveal

EXIT_STATUS = {"success": 0, "failure": 1, "pending": 75}  # 75 is EX_TEMPFAIL: try again later.


class Command(BaseCommand):
    help = "Say whether a change may be merged. Exits with 0 if so, with 75 while it is pending, and otherwise with 1."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("repository", metavar="REPO")
        parser.add_argument("number", nargs="?", help="The pull request's number or link, on a code host.")
        parser.add_argument("--base", default="", metavar="REF", help="For local git.")
        parser.add_argument("--head", default="", metavar="REF", help="For local git.")

    def handle(self, *, repository: str, number: str | None, base: str, head: str, **options: Any) -> None:
        found = get_repository(None, repository)
        state = current_gate(found, None if number is None else pull_number(found, number), base, head)
        status = state.status
        self.stdout.write(f"{status.state}: {status.description} {status.url}")
        for each in state.requirements:
            self._write_line(f"  {'met' if each.met else 'missing':<9}{each.label:<16}{each.detail}")
        for note in notes_on(state):
            self._write_line(f"  {note}")
        if EXIT_STATUS[status.state]:
            sys.exit(EXIT_STATUS[status.state])

    def _write_line(self, text: str) -> None:
        """A path can hold a line break or a terminal's escape."""
        self.stdout.write(reveal(text).replace("\n", " ").rstrip())
