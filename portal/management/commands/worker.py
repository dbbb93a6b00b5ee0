from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from portal import worker
from reviews.jobs.kinds import Lane


class Command(BaseCommand):
    help = "Runs the Celery worker for one queue."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("lane", type=str.lower, choices=[lane.value for lane in Lane])

    def handle(self, *args: Any, lane: str, **options: Any) -> None:
        raise SystemExit(worker.run(Lane(lane)))
