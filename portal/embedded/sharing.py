"""Commands on one data directory share its servers and workers: the first starts them and the last stops them."""

import fcntl
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from django.conf import settings
from filelock import FileLock, lock_descriptor, unlock_descriptor

from portal import keys
from portal.embedded import layout, processes
from portal.embedded.daemon import StartupError, interruptions_deferred, open_lock, say, stop_all
from portal.embedded.servers import Postgres, Redis, Server


def control() -> AbstractContextManager[object]:
    """Holds the lock under which anything is started or stopped."""
    return FileLock(layout.run_file(settings.DATA_DIR, "control.lock"))


def claim_data_dir() -> None:
    """Refuses another user's data directory. Under sudo we would take it over, and leave it unreadable to them."""
    keys.require(settings.DATA_DIR)
    run_dir = layout.run_file(settings.DATA_DIR, "")
    try:
        run_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StartupError(f"Cannot create {run_dir}: {error.strerror}. Set COUNTERSIGN_DATA_DIR.") from None
    if (owner := run_dir.stat().st_uid) != os.geteuid():
        raise StartupError(f"{settings.DATA_DIR} is used by another user (uid {owner}). Run this command as that user.")


def embedded_servers() -> list[Server]:
    wanted = {Postgres: settings.EMBEDDED_DATABASE, Redis: settings.EMBEDDED_BROKER}
    return [kind(settings.DATA_DIR) for kind, embedded in wanted.items() if embedded]


def servers(embedded: Sequence[Server] | None = None) -> AbstractContextManager[None]:
    data_dir = settings.DATA_DIR
    embedded = embedded_servers() if embedded is None else embedded
    if not embedded:
        keys.require(data_dir)
        return nullcontext()
    claim_data_dir()

    def start(first: bool) -> None:
        for server in embedded:
            server.start()
            if isinstance(server, Postgres):
                server.create_database()

    def stop() -> None:
        stop_all([processes.web(data_dir), *processes.background(data_dir)])  # Left by an `up` that was killed.
        for server in (*embedded, Redis(data_dir), Postgres(data_dir)):
            server.stop()

    return _shared("servers", start, stop)


def workers(own: Sequence[processes.Process] | None = None) -> AbstractContextManager[None]:
    """Keeps the workers and the scheduler running during the block. Those of `up` replace any that are running."""
    background = own or processes.background(settings.DATA_DIR)

    def start(first: bool) -> None:
        if not first and not own:
            return
        if not own:
            say("Starting workers for this command")
        stop_all(background)  # They may be running older code, or with other settings.
        for process in background:
            process.start(show_output=bool(own))

    return _shared("workers", start, lambda: stop_all(background))


def workers_are_shared() -> bool:
    """Whether `up` or another command has workers, which stop with it unless we join in."""
    path = layout.run_file(settings.DATA_DIR, "workers.lock")
    if not path.exists():
        return False
    with control(), open_lock(path) as users:
        return not lock_descriptor(users.fileno(), blocking=False)


@contextmanager
def _shared(name: str, start: Callable[[bool], None], stop: Callable[[], None]) -> Iterator[None]:
    """Stops shared processes when their last user leaves. Each holds a shared lock, so only the last can upgrade it."""
    owner = os.getpid()
    with open_lock(layout.run_file(settings.DATA_DIR, f"{name}.lock")) as users:
        try:
            with control():
                first = lock_descriptor(users.fileno(), blocking=False)
                fcntl.flock(users, fcntl.LOCK_SH)  # filelock has no shared lock that can be upgraded.
                start(first)
            yield
        finally:
            if os.getpid() == owner:  # Gunicorn's forks leave by this same stack.
                with interruptions_deferred(), control():
                    if lock_descriptor(users.fileno(), blocking=False):
                        stop()
                    unlock_descriptor(users.fileno())
