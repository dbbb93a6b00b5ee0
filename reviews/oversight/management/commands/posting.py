from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from reviews.errors import Conflict
from reviews.oversight.reconciling import KINDS, reconcile
from reviews.teams.models import SiteSettings
from reviews.teams.people import save_valid


class Command(BaseCommand):
    help = "Pause or resume all posting. After a restore, resuming first compares the log with the code hosts."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["pause", "resume"])
        parser.add_argument(
            "--without",
            action="append",
            default=[],
            metavar="NAME",
            help="A repository, or a pull request as NAME#NUMBER, that is gone for good. May be repeated.",
        )

    def handle(self, *, action: str, without: list[str], **options: Any) -> None:
        if action == "resume" and SiteSettings.load().awaits_reconciliation:
            result = reconcile(without=without)
            for each in result.differences:
                self.stdout.write(f"{each.repository}#{each.pull}: {KINDS[each.kind]}: {each.url}")
            for unchecked in result.unchecked:
                self.stdout.write(f"{unchecked['name']} could not be compared: {unchecked['problem']}")
            if not result.is_complete:
                raise Conflict(
                    "Posting stays paused until everything has been compared. "
                    "If something is gone for good, name it with --without NAME."
                )
        site = SiteSettings.load()
        site.posting_paused = action == "pause"
        save_valid(site)
        self.stdout.write("Posting is paused." if site.posting_paused else "Posting has resumed.")
