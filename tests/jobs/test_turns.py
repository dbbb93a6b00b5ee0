"""Teams and hosts take turns at a worker's threads."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from reviews.jobs import turns
from reviews.jobs.turns import Turns
from tests.support.stack import PATIENCE, wait_for


class Jobs:
    """Jobs that note their start and then wait to be let go. A job's name begins with its owner's letter."""

    def __init__(self, lane, threads):
        self.lane, self.threads = lane, threads
        self.started = []
        self.endings = threading.Semaphore(0)

    def job(self, name):
        self.started.append(name)
        assert self.endings.acquire(timeout=PATIENCE)

    def send(self, *names):
        for name in names:
            task = self.threads.submit(self.lane.run, name[0], self.job, name)
            while not task.done() and name not in self.started:
                time.sleep(0.001)


@contextmanager
def worker(lane):
    with ThreadPoolExecutor(lane.threads + 1) as threads:
        jobs = Jobs(lane, threads)
        try:
            yield jobs
        finally:
            jobs.endings.release(1000)


def test_a_newcomer_starts_at_once_beside_an_owner_whose_jobs_hang():
    with worker(Turns(places=3, spare=2)) as jobs:
        jobs.send(*(f"a{number}" for number in range(50)), "b0", "b1", "c0", "d0")
        assert jobs.started == ["a0", "a1", "a2", "b0", "c0"]
        jobs.endings.release(5)
        wait_for(lambda: "d0" in jobs.started, "the owner that found no room")
    assert len(jobs.started) == 54


def test_beside_another_an_owner_starts_only_its_share():
    with worker(Turns(places=6, spare=0, share=0.5)) as jobs:
        jobs.send("b0", "a0", "a1", "a2", "a3", "b1")
        assert jobs.started == ["b0", "a0", "a1", "a2", "b1"]
    assert "a3" in jobs.started


def test_owners_alternate_and_a_job_that_is_waiting_is_not_queued_twice():
    with worker(Turns(places=1, spare=0)) as jobs:
        jobs.send("a0", "a1", "a2", "a3", "b0", "b1", "a1", "a0")
    assert jobs.started == ["a0", "a1", "b0", "a2", "b1", "a3", "a0"]


def test_a_job_that_fails_stops_no_other(caplog):
    lane, ran = Turns(places=1, spare=0), []

    def fail(name):
        lane.run("a", ran.append, "next")
        raise KeyError(name)

    lane.run("a", fail, "first")
    assert (ran, "fail(first) failed" in caplog.text) == (["next"], True)


def test_a_worker_that_is_stopping_begins_no_more(monkeypatch):
    monkeypatch.setattr(turns, "stopping", threading.Event())
    with worker(Turns(places=1, spare=0)) as jobs:
        jobs.send("a0", "a1")
        turns.stopping.set()
    assert jobs.started == ["a0"]
