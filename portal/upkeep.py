"""What each worker and web server does for its own machine. A job would reach only one machine."""

from contextlib import AbstractContextManager, suppress

from django.db import Error

from portal import scheduler

SECONDS = 600


def running() -> AbstractContextManager[None]:
    return scheduler.running({clean_up_mirrors: SECONDS})


def clean_up_mirrors() -> None:
    from reviews.repositories import mirrors  # The web server can be imported before Django's models are ready.

    with suppress(Error):  # The process's own work reports a database that is away.
        mirrors.clean_up()
