"""Separate processes on external servers."""

import json

import psycopg
import pytest
from django.apps import apps

from portal import health
from tests.support.stack import SplitStack, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    stack = SplitStack(tmp_path_factory.mktemp("services"))
    try:
        stack.start_servers()
        without_owner = stack.run("setup", env={"DATABASE_OWNER_URL": ""}, check=False)
        assert "may not create tables. Set DATABASE_OWNER_URL" in without_owner.stderr
        together = [stack.popen(command) for command in ("setup", "setup", "migrate")]
        assert [process.wait() for process in together] == [0] * 3, [process.stderr.read() for process in together]
        stack.start("web", "chores")
        yield stack
    finally:
        stack.close()


def worker_answers(stack):
    """Sends a task, again and again as the scheduler would, until the worker has run it."""
    stack.sql("DELETE FROM portal_cache")

    def answered():
        with health.app.connection_for_write(stack.servers.redis_url.replace("unix", "redis+socket")) as broker:
            health.app.send_task("portal.heartbeat", ["chores"], queue="chores", connection=broker)
        return stack.sql("SELECT 1 FROM portal_cache WHERE cache_key LIKE '%heartbeat:chores'")

    return wait_for(answered, "the worker")


def test_setting_up_three_times_at_once_leaves_a_whole_schema(stack):
    assert stack.sql("SELECT indexrelid FROM pg_index WHERE NOT indisvalid") == []
    assert stack.run("setup").stdout == "The database was up to date.\n"


def test_the_running_role_can_only_add_to_append_only_tables(stack):
    tables = [model._meta.db_table for model in apps.get_models() if getattr(model, "append_only", False)]
    assert tables
    with psycopg.connect(stack.env["DATABASE_URL"], autocommit=True) as app:
        for table in tables:
            app.execute(f"SELECT FROM {table}")
            for statement in ("DELETE FROM {}", "TRUNCATE {}", "ALTER TABLE {} DISABLE TRIGGER USER", "DROP TABLE {}"):
                with pytest.raises(psycopg.errors.InsufficientPrivilege, match=r"permission denied|must be owner"):
                    app.execute(statement.format(table))


def test_a_worker_outlives_a_flushed_frozen_and_killed_broker(stack):
    worker = stack.pid("chores")
    assert worker_answers(stack)
    stack.flush_redis()
    assert worker_answers(stack)
    with stack.frozen("redis"):
        assert stack.readiness() == 503
    assert worker_answers(stack)
    stack.parts["redis"].kill()
    assert stack.readiness() == 503
    stack.parts["redis"].start()
    assert worker_answers(stack)
    assert (stack.readiness(), stack.pid("chores")) == (200, worker)


def test_processes_outlive_a_database_restart_and_log_json(stack):
    assert worker_answers(stack)
    stack.parts["postgres"].kill()
    assert stack.readiness() == 503
    stack.parts["postgres"].start()
    assert worker_answers(stack)
    assert stack.api("wrong").get("approvals/").status_code == 401
    assert all(json.loads(line)["level"] for line in stack.output.splitlines())


def test_a_database_that_is_behind_is_not_upgraded_by_the_way(stack):
    stack.sql("COMMENT ON TABLE portal_cache IS 'set up by an older version'")
    assert "Run `countersign setup`" in stack.run("clearsessions", check=False).stderr
    assert stack.run("setup").stdout == "The database is set up.\n"
