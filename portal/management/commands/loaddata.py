from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any

from django.core.management import BaseCommand

from reviews.errors import Invalid


class Command(BaseCommand):
    """Django's own calls `Model.save_base` directly, past the override that logs a change."""

    help = "Not available: it would write past the audit log."

    @staticmethod
    def needs_database(argv: Sequence[str]) -> bool:
        return False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("fixtures", nargs="*")

    def handle(self, *args: Any, **options: Any) -> None:
        raise Invalid(
            "`loaddata` would write past the audit log. Add people and repositories with `user add` and `repo add`, "
            "or move an installation with `backup` and `restore`."
        )
