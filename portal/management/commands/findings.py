import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from portal.findings import command
from reviews.pulls.pull_requests import pull_number
from reviews.repositories.access import get_repository
from reviews.reviewing.outstanding import outstanding


class Command(BaseCommand):
    """Reads this machine's database. With --url, `portal.cli` runs the command before Django is set up."""

    help = command.HELP

    @staticmethod
    def needs_workers(argv: list[str]) -> bool:
        return "--wait" in argv

    def add_arguments(self, parser: ArgumentParser) -> None:
        command.add_arguments(parser)

    def handle(self, **options: Any) -> None:
        repository = get_repository(None, options["repository"])
        number = pull_number(repository, options["number"])
        if status := command.run(lambda check: outstanding(None, repository, number, check_head=check), options):
            sys.exit(status)
