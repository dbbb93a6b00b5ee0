import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from reviews.jobs.queue import QUIET_SECONDS
from tests.faults.judge import Judge
from tests.faults.people import Pull, Story
from tests.faults.world import World

PROMISED_SECONDS = 2


class TimedStory(Story):
    """Times the decision's own request, without the reading that comes before it."""

    def _send(self, attempt, approval):
        began = time.monotonic()
        super()._send(attempt, approval)
        self.seconds = time.monotonic() - began


@pytest.mark.slow
def test_with_redis_frozen_a_decision_is_stored_and_answered_within_two_seconds(tmp_path, capsys):
    with World(tmp_path, gitea_repos=0, env={"COUNTERSIGN_WEB_PROCESSES": "1"}) as world:
        stories = [TimedStory(world, Pull(world.local[0], f"frozen-{index}", signs_all=True)) for index in range(8)]
        for story in stories:
            story.open()
        with ThreadPoolExecutor(len(stories)) as pool:
            warm_up, *waiting = zip(stories, pool.map(Story.wait, stories), strict=True)

            def timed(story_and_review):
                story, review = story_and_review
                story.decide(review)
                return story.seconds

            timed(warm_up)
            stories[0].wait()
            seconds = []
            with world.stack.frozen("redis"):
                # On a connection made before the freeze, on a new one, and several at once.
                for together in (waiting[:1], waiting[1:2], waiting[2:3], waiting[3:]):
                    seconds += pool.map(timed, together)
                    time.sleep(QUIET_SECONDS)  # Or the web process would remember the failure, and not try Redis.
                stored = [world.read_reviews()[story.pull.key][0] for story, _ in waiting]
            with capsys.disabled():
                print(f"\nWith Redis frozen, decisions took {', '.join(f'{each:.2f}' for each in seconds)} s.")
            list(pool.map(Story.wait, stories))

        assert {(review.status, review.approval_status) for review in stored} == {("waiting", "decided")}
        assert max(seconds) < PROMISED_SECONDS
        assert Judge(world).problems([story.pull for story in stories]) == []
