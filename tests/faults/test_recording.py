"""Workers are killed in the middle of recording commits."""

import random

import psycopg
import pytest

from tests.faults.judge import misrecorded
from tests.support.git_repo import GitRepo
from tests.support.stack import SplitStack, wait_for

# Holds the transaction that stores a chosen commit, or that moves the tip there, for as long as the test has a lock.
TRAP = """
CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtext(TG_TABLE_NAME || (to_jsonb(NEW) ->> TG_ARGV[0]))); RETURN NULL;
END $$;
CREATE TRIGGER hold AFTER INSERT ON releases_landedcommit FOR EACH ROW EXECUTE FUNCTION hold('sha');
CREATE TRIGGER hold AFTER UPDATE ON releases_recordedbranch FOR EACH ROW EXECUTE FUNCTION hold('tip');
"""
IS_HELD = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted AND mode = 'ShareLock' AND objsubid = 1"


@pytest.mark.slow
def test_each_commit_is_on_record_once_wherever_its_worker_dies(tmp_path):
    repo, dice = GitRepo(tmp_path / "app", bare=True), random.Random(1)
    start = repo.tip("main")
    with SplitStack(tmp_path / "stack", env={"COUNTERSIGN_POLL_SECONDS": "1"}) as stack:
        stack.run("repo", "add", repo.url, "--team", "web")
        stack.sql(TRAP)
        chores = stack.parts["chores"]
        for round_, table in enumerate(["landedcommit", "recordedbranch", "landedcommit"]):
            pushed = [repo.push_to("coming", {"a.txt": f"{round_} {step}\n"}) for step in range(6)]
            with psycopg.connect(stack.database_url) as holder:
                chosen = dice.choice(pushed[1:]) if table == "landedcommit" else pushed[-1]
                holder.execute("SELECT pg_advisory_lock(hashtext(%s))", [f"releases_{table}{chosen}"])
                repo.move_branch("main", pushed[-1])
                wait_for(lambda: stack.sql(IS_HELD), "the worker to be half-way")
                chores.kill()
            stack.sql("UPDATE jobs_job SET leased_until = NULL")  # The storms wait for a dead worker's lease to end.
            chores.start()
        wait_for(
            lambda: stack.sql("SELECT 1 FROM releases_recordedbranch WHERE tip = %s", pushed[-1]), "the last commit"
        )

        assert misrecorded(stack, "app", repo, start) == []
        assert stack.sql("SELECT count(*), count(DISTINCT head_sha) FROM pulls_review") == [(18, 18)]
        stack.run("audit", "verify")
