"""The judge must be able to find a fault. Each scene is played as the product is, and with one guard removed."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import pytest

from portal.embedded.layout import IMPORT_ROOT
from tests.faults.faults import Post
from tests.faults.judge import Judge
from tests.faults.people import Pull, Story, push_branches
from tests.faults.world import POSTS_WORKERS, World
from tests.support.stack import COUNTERSIGN, wait_for

pytestmark = pytest.mark.slow

QUIET_SECONDS = 2  # In place of 30, so that a slow host can outlast it in a short test.
QUEUED_AGAIN_SECONDS = 14
_serials = count(1)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    env = {"COUNTERSIGN_POST_QUIET_SECONDS": str(QUIET_SECONDS), "PYTHONPATH": str(IMPORT_ROOT)}
    with World(tmp_path_factory.mktemp("mutations"), gitea_repos=2, env=env) as world:
        yield world


def run_posts_workers(world, mutation):
    program = (sys.executable, "-m", "tests.faults.mutant", mutation) if mutation else COUNTERSIGN
    if world.stack.program != program:
        world.stack.program = program
        world.kill(*POSTS_WORKERS)


@contextmanager
def deciding(world, *pulls):
    """Everyone signs. Leaving the block waits until the reviews have ended."""
    stories = [Story(world, pull) for pull in pulls]
    push_branches(world)
    for story in stories:
        story.open()
    reviews = [story.wait() for story in stories]
    with ThreadPoolExecutor() as pool:
        yield lambda: list(pool.map(Story.decide, stories, reviews))
    assert [story.wait() for story in stories] == [None] * len(stories)


def new_pull(repo):
    return Pull(repo, f"scene-{next(_serials)}", signs_all=True)


def verdict(world, *pulls):
    return {problem.kind for problem in Judge(world).problems(pulls)}


def has_posted(world, pull):
    return [review.status for review in world.reviews_of(pull)] == ["posted"]


@pytest.mark.parametrize(("mutation", "found"), [(None, set()), ("no-marker-look-up", {"duplicated"})])
def test_only_the_marker_keeps_a_post_whose_answer_was_lost_from_being_repeated(world, mutation, found):
    run_posts_workers(world, mutation)
    pull = new_pull(world.hosted[0])
    with deciding(world, pull) as decide:
        world.proxy.store_then(502, path=pull.post_path)
        decide()

    assert verdict(world, pull) == found


@pytest.mark.parametrize(("mutation", "found"), [(None, set()), ("no-locks", {"duplicated"})])
def test_only_the_locks_keep_a_second_worker_from_overtaking_a_slow_post(world, mutation, found):
    run_posts_workers(world, mutation)
    pull = new_pull(world.hosted[0])
    with deciding(world, pull) as decide:
        post = Post(world.proxy, pull.post_path)
        decide()
        wait_for(post.arrived.is_set, "the post")
        if mutation:
            wait_for(lambda: has_posted(world, pull), "a second worker to post it")
        else:
            time.sleep(QUEUED_AGAIN_SECONDS)
        post.answer(post.store())

    assert verdict(world, pull) == found


def test_a_post_that_nobody_signed_and_a_race_with_two_winners_are_found(world):
    run_posts_workers(world, None)
    pull = new_pull(world.hosted[0])
    pull.races = True
    with deciding(world, pull) as decide:
        decide()
    assert verdict(world, pull) == set()

    pull.repo.review_as("bot", pull.ref, "Nobody signed this.")
    assert verdict(world, pull) == {"unsigned"}

    for attempt in pull.attempts:
        attempt.answer = "accepted"
    assert verdict(world, pull) == {"unsigned", "race", "lost"}


def test_a_gate_that_was_ever_open_without_cause_and_a_verdict_that_nobody_gave_are_found(world):
    run_posts_workers(world, None)
    pull = new_pull(world.hosted[0])
    pull.verdict = "request_changes"
    with deciding(world, pull) as decide:
        decide()
    Story(world, pull).wait_for_last_status()
    assert verdict(world, pull) == set()

    def set_status(state):
        pull.repo.call("POST", f"/statuses/{pull.heads[-1]}", {"context": "countersign", "state": state})

    set_status("success")
    assert verdict(world, pull) == {"open", "gate"}
    set_status("failure")
    assert verdict(world, pull) == {"open"}

    pull.repo.review_as("bot", pull.ref, "", event="APPROVED")
    assert verdict(world, pull) == {"open", "verdict"}


def test_an_approval_that_was_carried_to_another_change_and_its_merge_are_found(world):
    run_posts_workers(world, None)
    pull = Pull(world.hosted[1], "carried", signs_all=True, verdict="approve", sequel=("rebase", "merge"))
    push_branches(world)
    Story(world, pull).play()
    assert (verdict(world, pull), len(pull.attempts)) == (set(), 1)

    pull.replays.clear()
    assert verdict(world, pull) == {"open", "gate", "lost", "merge"}
