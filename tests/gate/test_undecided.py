"""Drafts that nobody has finished with open no gate, whatever happens just as it is worked out, or afterwards."""

import itertools
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial

import pytest
from django.db import connection

from reviews.errors import Conflict
from reviews.gate.due import mark_due
from reviews.jobs.kinds import Kind
from reviews.repositories.models import Repository
from reviews.reviewing.current_gate import current_gate
from reviews.threads.findings import settle_finding
from tests.support.gates import CHANGES, on_github
from tests.support.model_server import calls, comment, comment_on_each_file, turns
from tests.support.pipeline import drafted, fresh, sign, work

pytestmark = pytest.mark.slow


@pytest.fixture
def mode():
    return "findings"


def was_interrupted(job, act, *, before_read):
    """Runs `job`, and has another connection commit `act` just before one of its reads."""
    reads, acting = itertools.count(), []

    def elsewhere():
        try:
            act()
        finally:
            connection.close()

    def interrupt(execute, statement, *rest):
        if statement.startswith(("SELECT", "(SELECT")) and next(reads) == before_read:
            acting.append(pool.submit(elsewhere))
            wait(acting, timeout=1)  # It may need a lock that the job holds.
        return execute(statement, *rest)

    with ThreadPoolExecutor() as pool, connection.execute_wrapper(interrupt):
        job()
    return [each.result() for each in acting]


@on_github
def test_a_request_for_changes_opens_nothing_whenever_it_is_stored(gated, repo, model, lead):
    model.script = comment_on_each_file
    for number in itertools.count():
        review = drafted(gated, repo.open_pull({f"{number}.txt": "one\n"}))
        work()
        block = partial(sign, lead, review.approval, verdict=CHANGES)
        mark_due(gated, [review.pull_id])
        if not was_interrupted(partial(work, Kind.GATE), block, before_read=number):
            break

    assert number > 10
    assert {status["state"] for _, status in repo.status_log} == {"pending", "failure"}


def test_a_local_commit_does_not_pass_because_a_push_ended_its_undecided_review(repository, git_repo, model):
    model.script = comment_on_each_file
    ref = git_repo.open_pull({"a.txt": "one\n"})
    left = drafted(repository, ref).head_sha
    model.script = turns()
    git_repo.push(ref, {"a.txt": "two\n"})
    assert drafted(repository, ref).status == "clean"
    assert current_gate(repository, None, "main", left).reason.code == "not_reviewed"


def test_a_local_commit_does_not_pass_because_a_later_one_fixed_it(repository, git_repo, model, lead):
    model.script = turns(calls(comment("This loses data.", path="a.txt", line=1, severity="major")))
    ref = git_repo.open_pull({"a.txt": "one\n"})
    faulty = drafted(repository, ref)
    sign(lead, faulty.approval)
    work()
    model.script = turns()
    git_repo.push(ref, {"a.txt": "two\n"})
    mended = drafted(repository, ref)
    settle_finding(actor=lead, finding_id=faulty.posted_findings.get().pk, state="fixed")
    gates = [current_gate(repository, None, "main", each.head_sha) for each in (faulty, mended)]
    assert [each.reason.code for each in gates] == ["findings_open", "clean"]


@on_github
@pytest.mark.parametrize("mode", ["sign-off"])
def test_taking_back_a_request_for_a_sign_off_loses_no_verdict(gated, repo, model, lead):
    def block(review):
        with suppress(Conflict):
            accepted.append(sign(lead, review.approval, verdict=CHANGES))

    model.script, accepted, reviews = turns(), [], []
    for number in itertools.count():
        Repository.objects.update(gate="sign-off")
        gated.refresh_from_db()
        reviews.append(drafted(gated, repo.open_pull({f"{number}.py": "x = 1\n"})))
        work()
        Repository.objects.update(gate="findings")
        mark_due(gated, [reviews[-1].pull_id])
        if not was_interrupted(partial(work, Kind.GATE), partial(block, reviews[-1]), before_read=number):
            break

    work()
    endings = Counter(fresh(each).status for each in reviews)
    assert endings == {"posted": len(accepted), "clean": len(reviews) - len(accepted)}
