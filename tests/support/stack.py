"""Countersign as real processes, on a temporary data directory and a free port.

with Stack(tmp_path) as stack:             # `countersign up`
    lead = stack.add_user("lead", "--team", "web", "--role", "approver")
    stack.run("repo", "add", repository, "--team", "web")
    review = lead.wait_for_review(lead.request_review("app", base="main", head="topic"), "waiting")
    lead.decide(review["approval"])

with SplitStack(tmp_path) as stack:        # every part on its own, and nothing restarts it but the test
    stack.parts["posts"].kill()
    stack.parts["posts"].start()
    with stack.frozen("redis"): ...
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
import psycopg
import redis

from portal.embedded import layout, processes
from portal.embedded.daemon import Daemon, stop_all
from portal.embedded.servers import Postgres, Redis
from tests.support.migrated import copy_cluster
from tests.support.ports import free_port
from tests.support.servers import Servers

PATIENCE = 120
PASSWORD = "a long password for tests"
COUNTERSIGN = (sys.executable, str(layout.IMPORT_ROOT / "manage.py"))
OF_THE_TEST_PROCESS = ("DATABASE_URL", "REDIS_URL", "DJANGO_SETTINGS_MODULE", "COUNTERSIGN_LOG_FORMAT")
UNDER_WAY = ("queued", "drafting", "waiting", "posting")


def wait_for(condition, what="the condition", seconds=PATIENCE):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Waited {seconds} s for {what}"
        time.sleep(0.05)
    return value


class Api(httpx.Client):
    """An httpx client whose paths start at /api/v1/."""

    def __init__(self, url, token, **options):
        headers = {"Authorization": f"Bearer {token}"}
        super().__init__(base_url=f"{url}/api/v1/", headers=headers, timeout=60, trust_env=False, **options)
        self.token = token

    def read(self, path, **params):
        response = self.get(path, params=params or None)
        assert response.status_code == 200, response.text
        return response.json()

    def request_review(self, repository, **which):
        """`which` is number=, or base= and head=. Returns the review's id."""
        response = self.post("reviews/", json={"repository": repository, **which})
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def wait_for_review(self, review_id, *statuses, seconds=PATIENCE):
        def reached():
            review = self.read(f"reviews/{review_id}/")
            assert review["status"] in (*statuses, *UNDER_WAY), f"It ended, and not as {statuses}: {review}"
            return review["status"] in statuses and review

        return wait_for(reached, f"review {review_id} to be {' or '.join(statuses)}", seconds)

    def decide(self, approval_id, type="approve"):
        """The same decision on every proposal."""
        approval = self.read(f"approvals/{approval_id}/")
        decisions = [{"proposal": proposal["id"], "type": type} for proposal in approval["proposals"]]
        body = {"digest": approval["digest"], "decisions": decisions}
        response = self.post(f"approvals/{approval_id}/decisions/", json=body)
        assert response.status_code == 201, response.text
        return response.json()


class Stack:
    """`countersign up FLAGS`. Commands can be run before it is started and after it has stopped.

    Unless it is `fresh`, or another program, it starts on a copy of a database that is set up already.
    """

    def __init__(self, directory, *flags, env=None, program=COUNTERSIGN, data="data", fresh=False):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory.resolve()
        self.data_dir = self.directory / data
        self.flags = flags
        self.program = program
        self.fresh = fresh or program != COUNTERSIGN
        self.port = free_port()
        self.url = f"http://localhost:{self.port}"
        self.env = {name: value for name, value in os.environ.items() if name not in OF_THE_TEST_PROCESS}
        self.env |= {"COUNTERSIGN_DATA_DIR": str(self.data_dir), "PYTHONDONTWRITEBYTECODE": "", **(env or {})}
        self.database_url = layout.database_url(self.data_dir)  # As the superuser.
        self.up = None
        self._started = []
        self._clients = []

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, kind, error, traceback):
        self.close()
        if error:
            print(self.output[-20_000:])

    def start(self):
        if "DATABASE_URL" not in self.env:
            self._copy_database(Postgres(self.data_dir))
        log = self.directory / "up.log"
        with log.open("w") as output:
            self.up = self.popen("up", "--port", self.port, *self.flags, stdout=output, stderr=output)
        wait_for(lambda: "is ready at" in log.read_text() or self.up.poll() is not None, "`up` to be ready")
        assert self.up.poll() is None, self.output

    def _copy_database(self, postgres):
        if not (self.fresh or postgres.directory.exists()):
            copy_cluster(postgres.directory)

    def stop(self, number=signal.SIGTERM):
        """Returns the exit status of `up`."""
        self.up.send_signal(number)
        return self.up.wait(PATIENCE)

    def close(self):
        """Leaves no process behind, whatever the test did to them."""
        for client in self._clients:
            client.close()
        for process in self._started:
            process.kill()
            process.wait()
        for daemon in (processes.web(self.data_dir), *processes.background(self.data_dir)):
            daemon.kill()
        stop_all([Redis(self.data_dir), Postgres(self.data_dir)])
        shutil.rmtree(layout.socket_dir(self.data_dir), ignore_errors=True)

    @property
    def output(self):
        logs = [*self.directory.glob("up.log"), *sorted(self.data_dir.glob("logs/*.log"))]
        return "".join(log.read_text(errors="replace") for log in logs)

    def pid(self, name):
        """Of web, drafts, posts, chores, scheduler, postgres or redis; None when it is not running."""
        return Daemon(self.data_dir, name).pid

    def popen(self, *args, env=None, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [*self.program, *map(str, args)]
        self._started.append(
            subprocess.Popen(command, env=self.env | (env or {}), cwd=self.directory, text=True, **options)
        )
        return self._started[-1]

    def run(self, *args, input="", env=None, check=True):
        """Runs `countersign ARGS` to its end."""
        process = self.popen(*args, env=env, stdin=subprocess.PIPE)
        stdout, stderr = process.communicate(input, timeout=PATIENCE)
        assert not check or process.returncode == 0, f"{args} exited with {process.returncode}\n{stdout}{stderr}"
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def api(self, token, url=None, **options):
        self._clients.append(Api(url or self.url, token, **options))
        return self._clients[-1]

    def add_user(self, name, *flags):
        """A user whose password is PASSWORD. Returns an API client with their token."""
        self.run("user", "add", name, *flags, "--password-stdin", input=PASSWORD)
        return self.api(self.run("token", "add", name).stdout.strip())

    def sql(self, statement, *params):
        with psycopg.connect(self.database_url, autocommit=True) as connection:
            cursor = connection.execute(statement, params or None)
            return cursor.fetchall() if cursor.description else None

    def readiness(self, url=None):
        """The status of /readyz, or None when nothing answers."""
        with suppress(httpx.TransportError):
            return httpx.get(f"{url or self.url}/readyz", timeout=10, trust_env=False).status_code

    def wait_until_ready(self, url=None):
        wait_for(lambda: self.readiness(url) == 200, "/readyz")


class Part(Daemon):
    """One `countersign` service of a SplitStack."""

    def __init__(self, stack, name, *args):
        super().__init__(stack.data_dir, name)
        self.stack = stack
        self.args = args

    def start(self):
        env = {name: value for name, value in self.stack.env.items() if name != "DATABASE_OWNER_URL"}
        with self.open_log() as log:
            command = [*self.stack.program, *map(str, self.args)]
            self.spawn(command, env=env, cwd=self.stack.directory, stdout=log, stderr=log)


class SplitStack(Stack):
    """As in production: DATABASE_URL, REDIS_URL and two roles. `parts` has postgres, redis, web, drafts, posts, chores
    and scheduler, each with start(), stop(), kill() (SIGKILL, forks too), send(signal) and pid."""

    def __init__(self, directory, *, env=None, **options):
        self.servers = Servers(directory.resolve() / "servers", durable=True)
        addresses = {
            "DATABASE_URL": self.servers.database_url(role=layout.APP_ROLE),
            "DATABASE_OWNER_URL": self.servers.database_url(role=layout.OWNER_ROLE),
            "REDIS_URL": self.servers.redis_url,
        }
        super().__init__(directory, env=addresses | (env or {}), **options)
        self.env.setdefault("COUNTERSIGN_URL", self.url)
        self.database_url = self.servers.database_url()
        self.parts = {"postgres": self.servers.postgres, "redis": self.servers.redis}
        self.add_part("web", "serve", "--port", self.port)
        for lane in ("drafts", "posts", "chores"):
            self.add_part(lane, "worker", lane)
        self.add_part("scheduler", "scheduler")

    def add_part(self, name, *args):
        """Another process, such as add_part("posts-2", "worker", "posts"). It starts with the stack, or when told."""
        self.parts[name] = Part(self, name, *args)
        return self.parts[name]

    def start_servers(self):
        self.servers.postgres.start()
        self.servers.postgres.create_database()
        self.servers.redis.start()

    def start(self, *names):
        """The servers, the tables, and then the named processes, or all that are not running."""
        self._copy_database(self.servers.postgres)
        self.start_servers()
        self.run("setup")
        for name in names or self.parts:
            if not self.parts[name].running:
                self.parts[name].start()
        if self.parts["web"].running:
            self.wait_until_ready()

    def stop(self):
        stop_all([part for part in self.parts.values() if isinstance(part, Part)])
        stop_all([self.servers.redis, self.servers.postgres])

    def close(self):
        for part in self.parts.values():
            if isinstance(part, Part):
                part.kill()
        super().close()
        self.servers.close()

    def pid(self, name):
        return self.parts[name].pid

    @contextmanager
    def frozen(self, name):
        """SIGSTOP for the part's process group. PostgreSQL's sessions are not in it: only new connections hang."""
        group = self.pid(name)
        os.killpg(group, signal.SIGSTOP)
        try:
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGCONT)

    def flush_redis(self):
        with redis.Redis.from_url(self.servers.redis_url) as client:
            client.flushall()
