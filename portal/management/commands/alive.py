from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.utils import timezone

from portal import health
from reviews.jobs import Lane

LONGEST_SILENCE = timedelta(minutes=2)


class Command(BaseCommand):
    help = "A health check: exits 0 when the scheduler, or a worker for the queue, showed life in the last two minutes."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("process", type=str.lower, choices=["scheduler", *(lane.value for lane in Lane)])

    def handle(self, *args: Any, process: str, **options: Any) -> None:
        last = health.last_beat(process)
        if not last or timezone.now() - last > LONGEST_SILENCE:
            raise CommandError(
                f"No heartbeat from {process}" + (f" since {last:%Y-%m-%d %H:%M:%S} UTC." if last else ".")
            )
