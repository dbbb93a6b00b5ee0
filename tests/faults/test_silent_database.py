"""In a storm, a kill soon replaces a process whose connections are silent. Here nothing helps it."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults.faults import Post
from tests.faults.judge import RECOVERY_SECONDS, Judge, crashes
from tests.faults.people import Pull, Story, push_branches
from tests.faults.world import World
from tests.support.stack import wait_for

LAST_RUN = "SELECT value FROM portal_cache WHERE cache_key LIKE '%heartbeat:scheduler'"
STILL_DUE = "SELECT 1 FROM jobs_job WHERE kind = 'review'"


@pytest.mark.slow
def test_work_resumes_within_a_minute_after_every_open_connection_goes_silent(tmp_path, capsys):
    with World(tmp_path, local_repos=0, relayed=True) as world:
        posting = Story(world, Pull(world.hosted[0], "in-mid-post", signs_all=True))
        opened_later = Story(world, Pull(world.hosted[0], "opened-later", asks=False, signs_all=True))
        push_branches(world)
        posting.open()
        review, post = posting.wait(), Post(world.proxy, posting.pull.post_path)
        posting.decide(review)
        wait_for(post.arrived.is_set, "the post")

        world.relay.silence()  # The server is never told either, so it keeps the posting worker's locks.
        began, last_run = time.monotonic(), world.stack.sql(LAST_RUN)
        post.answer(post.store())
        with ThreadPoolExecutor() as pool:
            for each in [pool.submit(posting.wait), pool.submit(opened_later.play)]:
                each.result()
        wait_for(lambda: not world.stack.sql(STILL_DUE), "the silent worker's review to be finished")
        wait_for(lambda: world.stack.sql(LAST_RUN) != last_run, "the scheduler")
        seconds = time.monotonic() - began
        with capsys.disabled():
            print(f"\nAfter the database's connections went silent, everything was done in {seconds:.0f} s.")

        assert Judge(world).problems([posting.pull, opened_later.pull]) + crashes(world) == []
        assert "went silent, and was dropped" in world.stack.output
        assert seconds < RECOVERY_SECONDS
