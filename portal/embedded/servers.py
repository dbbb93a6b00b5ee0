"""PostgreSQL and Redis for one data directory, on Unix sockets that only their user can reach."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psycopg

from portal.embedded import layout
from portal.embedded.daemon import Daemon, StartupError, wait_until
from portal.embedded.programs import server_program

START_SECONDS = 300  # Recovery after a crash can be long. A server that exits is noticed at once.
SPARE_IDS = range(65533, 65519, -1)  # Linux systems give these to no user, and they still fit a container's 16 bits.


class Server(Daemon):
    stop_seconds = 60.0

    def __init__(self, data_dir: Path, name: str, *, durable: bool) -> None:
        super().__init__(data_dir, name)
        self.durable = durable
        self.directory = data_dir / name

    def answers(self) -> bool:
        raise NotImplementedError

    def launch(self) -> None:
        raise NotImplementedError

    def start(self) -> None:
        """Returns once the server answers. One that is already running is left as it is."""
        self._claim_socket_dir()
        if self.running and wait_until(self.answers, 30):
            return
        super().stop()
        self.launch()
        wait_until(lambda: not self.running or self.answers(), START_SECONDS)
        if not self.answers():
            last_lines = "\n".join(self.log.read_text(errors="replace").splitlines()[-5:])
            raise StartupError(f"The embedded {self.name} did not start. The end of {self.log}:\n{last_lines}")

    def spawn(self, command: Sequence[str | Path], **options: Any) -> None:
        with self.open_log() as log:
            super().spawn(command, stdout=log, stderr=log, env={"LC_ALL": "C"}, **options)

    def _claim_socket_dir(self) -> None:
        directory = layout.socket_dir(self.data_dir)
        directory.mkdir(mode=0o700, exist_ok=True)
        if directory.is_symlink() or directory.stat().st_uid != os.geteuid():
            raise StartupError(f"{directory} belongs to another user. Have it removed, or use another data directory.")
        directory.chmod(0o711 if os.geteuid() == 0 else 0o700)

    def stop(self) -> None:
        super().stop()
        with suppress(OSError):  # Not empty while PostgreSQL runs.
            layout.postgres_socket_dir(self.data_dir).rmdir()
        with suppress(OSError):
            layout.socket_dir(self.data_dir).rmdir()


class Postgres(Server):
    stop_signal = signal.SIGINT  # Its "fast" shutdown, which does not wait for clients to leave.

    def __init__(self, data_dir: Path, *, durable: bool = True) -> None:
        super().__init__(data_dir, "postgres", durable=durable)
        self.sockets = layout.postgres_socket_dir(data_dir)

    def connect(self) -> psycopg.Connection:
        url = layout.database_url(self.data_dir, database="postgres")
        return psycopg.connect(url, autocommit=True, connect_timeout=2)

    def answers(self) -> bool:
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    def create_database(self) -> None:
        """The application's database and its two roles."""
        with self.connect() as admin:
            for role in (layout.OWNER_ROLE, layout.APP_ROLE):
                if not admin.execute("SELECT 1 FROM pg_roles WHERE rolname = %s", [role]).fetchone():
                    admin.execute(f"CREATE ROLE {role} LOGIN")
            if not admin.execute("SELECT 1 FROM pg_database WHERE datname = %s", [layout.DATABASE]).fetchone():
                admin.execute(f"CREATE DATABASE {layout.DATABASE} OWNER {layout.OWNER_ROLE}")

    def launch(self) -> None:
        if not self.directory.exists():
            self._create_cluster()
        # We know that no server is left. PostgreSQL itself would take any process with the old number for one.
        (self.directory / "postmaster.pid").unlink(missing_ok=True)
        shutil.rmtree(self.sockets, ignore_errors=True)
        owner = _spare_id()
        _hand_over(self.sockets, owner)
        cluster, options = _entering(self.directory, owner)
        flags = ["-D", cluster, "-k", str(self.sockets), "-p", "5432", "-c", "listen_addresses="]
        flags += ["-c", "jit=off"]  # Compiling a query takes longer than any of ours runs.
        self.spawn([server_program("postgres"), *flags, *([] if self.durable else ["-F"])], **options)

    def _create_cluster(self) -> None:
        draft = self.directory.with_suffix(".new")  # Renamed when whole, so an interrupted start leaves no half.
        shutil.rmtree(draft, ignore_errors=True)
        cluster, options = _entering(draft, pwd.getpwnam("nobody").pw_uid)  # initdb needs a user with a name.
        flags = ["-D", cluster, "-U", layout.SUPERUSER, "--auth=trust", "--encoding=UTF8", "--locale=C"]
        flags += ["--locale-provider=builtin", "--builtin-locale=C.UTF-8", *([] if self.durable else ["--no-sync"])]
        command = [str(server_program("initdb")), *flags]
        made = subprocess.run(command, capture_output=True, text=True, env={"TZ": "UTC"}, **options)
        if made.returncode:
            raise StartupError(f"Could not create the embedded database in {self.directory}:\n{made.stderr.strip()}")
        draft.rename(self.directory)


def _spare_id() -> int:
    """Who PostgreSQL runs as in place of root. Any process of that user can reach the database, so it has no others."""
    taken = {user.pw_uid for user in pwd.getpwall()}
    return next((each for each in SPARE_IDS if each not in taken), SPARE_IDS[0])


def _hand_over(directory: Path, owner: int) -> None:
    """Make a private directory for the user that PostgreSQL runs as: ourselves, or `owner` in place of root."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    directory.chmod(0o700)
    if os.geteuid() == 0 and directory.stat().st_uid != owner:
        for path in (*directory.rglob("*"), directory):  # A copy that root made is all root's.
            os.chown(path, owner, owner, follow_symlinks=False)


def _entering(cluster: Path, owner: int) -> tuple[str, dict[str, Any]]:
    """The name by which PostgreSQL can open the cluster, and how to start it."""
    _hand_over(cluster, owner)
    if os.geteuid() != 0:
        return str(cluster), {"cwd": cluster}
    # The child enters the directory before it gives up root, and /proc/self/cwd leads straight back there. So `owner`
    # needs no right on any directory above it.
    return "/proc/self/cwd", {"cwd": cluster, "user": owner, "group": owner, "extra_groups": []}


class Redis(Server):
    """Keeps nothing on disk: what is owed is in PostgreSQL, and the scheduler rings for it again."""

    stop_seconds = 5.0

    def __init__(self, data_dir: Path) -> None:
        super().__init__(data_dir, "redis", durable=False)
        self.socket = layout.redis_socket(data_dir)

    def answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as client, suppress(OSError):
            client.settimeout(1)
            client.connect(str(self.socket))
            client.sendall(b"PING\r\n")
            return client.recv(16).startswith(b"+PONG")
        return False

    def launch(self) -> None:
        flags = ["--port", "0", "--unixsocket", str(self.socket), "--unixsocketperm", "700", "--save", ""]
        self.spawn([server_program("redis-server"), *flags], cwd=self.pid_file.parent)
