import threading
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from portal import scheduler, work


class Command(BaseCommand):
    help = "Runs the periodic jobs: expiry, polling, and queueing again whatever is due. Two may run at once."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        settings.DATABASES["default"]["OPTIONS"]["pool"]["max_size"] = scheduler.CONNECTIONS
        with suppress(KeyboardInterrupt), scheduler.running(work.REPEATED):
            threading.Event().wait()
