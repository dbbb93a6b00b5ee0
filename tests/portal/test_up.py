import os
import signal

import pytest

from portal.embedded import layout
from tests.support.stack import Stack, wait_for

pytestmark = pytest.mark.slow
PARTS = ("postgres", "redis", "web", "drafts", "posts", "chores", "scheduler")


def running(stack):
    return {name: pid for name in PARTS if (pid := stack.pid(name))}


def test_up_supervises_recovers_from_a_kill_and_stops_cleanly(tmp_path):
    with Stack(tmp_path, data="data with spaces", fresh=True) as stack:
        assert stack.readiness() == 200
        wait_for(lambda: "countersign user add NAME --admin" in stack.output)
        stack.run("user", "add", "admin", "--admin")

        second = stack.run("up", "--port", stack.port, check=False)
        assert second.returncode == 1
        assert f"already running on {stack.data_dir}, at {stack.url} (process {stack.up.pid})" in second.stderr

        before = running(stack)
        for name in ("web", "postgres", "redis"):
            os.kill(before[name], signal.SIGKILL)
        wait_for(lambda: all(stack.pid(name) not in (None, before[name]) for name in ("web", "postgres", "redis")))
        stack.wait_until_ready()

        stack.stop(signal.SIGKILL)
        orphans = running(stack)
        stack.start()
        assert [name for name in PARTS if stack.pid(name) in (None, orphans[name])] == ["postgres", "redis"]
        assert stack.sql("SELECT username FROM teams_user") == [("admin",)]

        assert stack.stop(signal.SIGINT) == 0
        assert running(stack) == {}
        assert not layout.socket_dir(stack.data_dir).exists()


def test_commands_share_servers_without_up_and_leave_none_running(tmp_path, repository):
    stack = Stack(tmp_path)
    try:
        together = [stack.popen("user", "add", name, "--team", "web", "--role", "viewer") for name in ("one", "two")]
        assert [process.wait() for process in together] == [0, 0], [process.stderr.read() for process in together]
        assert running(stack) == {}

        refused = stack.run("token", "add", "nobody", check=False)
        assert (refused.returncode, refused.stdout) == (1, "")
        assert len(refused.stderr.splitlines()) == 1

        stack.run("repo", "add", repository.path, "--team", "web")
        review = stack.run("review", "app", "--base", "main", "--head", "one")
        assert "http://localhost:8000/" in review.stdout
        assert running(stack) == {}
    finally:
        stack.close()


def test_a_database_of_ones_own_goes_with_the_embedded_broker(tmp_path, postgres_url):
    with Stack(tmp_path, env={"DATABASE_URL": postgres_url}) as stack:
        assert set(running(stack)) == set(PARTS) - {"postgres"}
        assert stack.readiness() == 200
        assert stack.stop() == 0
        assert running(stack) == {}
