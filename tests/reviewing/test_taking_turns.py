"""Who waits for whom: the locks around a review, and the pace at which drafts start."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError, connection

from reviews.jobs.turns import Pace
from reviews.pulls.access import locked, locked_for_step
from reviews.pulls.models import PullRequest, Review
from reviews.repositories.models import Repository
from tests.support.pipeline import save_changes
from tests.support.racing import at_once
from tests.support.stack import wait_for

PATIENCE = 60


@pytest.fixture
def review_of(transactional_db, team):
    repository = Repository.objects.create(name="app", team=team, kind="git", url="/app")

    def review(number, head):
        seen = {"seen_at": repository.created_at}
        pull, _ = PullRequest.objects.get_or_create(repository=repository, number=number, defaults=seen)
        return Review.objects.create(pull=pull, head_sha=head)

    return review


def must_wait(action):
    def attempt():
        try:
            connection.cursor().execute("SET lock_timeout = 50")
            action()
        except OperationalError as error:
            assert "lock timeout" in str(error)
            return True
        finally:
            connection.cursor().execute("RESET lock_timeout")
            connection.close()
        return False

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(attempt).result()


def taking(lock, review):
    def take():
        with lock(review):
            pass

    return take


@pytest.mark.parametrize(
    ("held", "wanted", "number", "waits"),
    [
        (locked_for_step, locked_for_step, 2, False),
        (locked_for_step, locked_for_step, 1, True),
        (locked_for_step, locked, 2, True),
        (locked, locked_for_step, 2, True),
    ],
)
def test_only_steps_on_different_pull_requests_run_side_by_side(review_of, held, wanted, number, waits):
    first, second = review_of(1, "a"), review_of(number, "b")

    with held(first):
        assert must_wait(taking(wanted, second)) == waits


def test_a_repository_is_not_changed_during_a_step(review_of):
    review = review_of(1, "a")

    with locked_for_step(review):
        assert must_wait(lambda: save_changes(review.repository))


def test_a_new_step_does_not_pass_someone_who_waits_for_the_whole_repository(review_of):
    first, second = review_of(1, "a"), review_of(2, "b")

    def is_queued():
        with connection.cursor() as cursor:
            cursor.execute("SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))")
            return cursor.rowcount

    with ThreadPoolExecutor(1) as pool, locked_for_step(first):
        pool.submit(at_once, taking(locked, second))
        wait_for(is_queued, "the wait for the whole repository")
        assert must_wait(taking(locked_for_step, second))


def start(pace):
    started = threading.Event()

    def job():
        with pace.turn():
            started.set()

    threading.Thread(target=job, daemon=True).start()
    return started


def test_a_draft_waits_until_an_earlier_one_has_ended_however_it_ends():
    pace = Pace(at_once=2, head_start_seconds=3600)

    with pace.turn():
        with pytest.raises(KeyError), pace.turn():
            third = start(pace)
            assert not third.wait(0.1)
            raise KeyError
        assert third.wait(PATIENCE)


def test_a_slow_draft_holds_up_the_next_only_for_its_head_start():
    pace = Pace(at_once=1, head_start_seconds=0.01)

    with pace.turn():
        assert start(pace).wait(PATIENCE)
