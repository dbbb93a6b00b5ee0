import gc
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication


def port_number(text: str) -> int:
    if not text.strip().isdecimal() or not 1 <= int(text) <= 65535:
        raise ArgumentTypeError(f"{text!r} is not a port from 1 to 65535")
    return int(text)


def add_port_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=port_number, default=8000, help="default: 8000")


class Gunicorn(BaseApplication):
    def __init__(self, address: str) -> None:
        self.address = address
        super().__init__()

    def load_config(self) -> None:
        for name, value in {
            "bind": self.address,
            "worker_class": "gthread",
            "workers": settings.WEB_PROCESSES,
            "threads": settings.WEB_THREADS,
            "preload_app": True,
            "graceful_timeout": 20,
            "keepalive": 75,  # Longer than clients keep an idle connection, so that none is closed under a request.
            "limit_request_line": 8190,
            "control_socket_disable": True,
            "logconfig_dict": settings.LOGGING | {"loggers": {"gunicorn.error": {"level": "WARNING"}}},
        }.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        from portal.wsgi import application

        get_resolver().check()  # Imports every view before the fork: once, and not during someone's first request.
        gc.freeze()  # Keeps that memory shared between the forks.
        return application


class Command(BaseCommand):
    help = "Runs the web server."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on; default: 127.0.0.1")
        add_port_argument(parser)

    def handle(self, *args: Any, host: str, port: int, **options: Any) -> None:
        Gunicorn(f"[{host}]:{port}" if ":" in host else f"{host}:{port}").run()
