"""GitHub's merge queue, whose commits need the status again."""

import pytest

from reviews.gate.overrides import override_gate
from reviews.hosts.protocol import Verdict
from reviews.intake.models import Delivery
from reviews.jobs.kinds import Kind
from reviews.jobs.queue import schedule
from reviews.reviewing.signing import sign_review
from tests.support.pipeline import drafted, give_login, poll, run_now, sign, work

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("repo", ["github"], indirect=True)]


@pytest.fixture
def gated(connect_repo, repo, lead, senior):
    give_login(lead, senior)
    repo.allow_statuses()
    return connect_repo(gate="findings")


@pytest.fixture
def signed(gated, repo, lead):
    """Two pull requests whose gates are open, each with its review."""
    refs = [repo.open_pull({name: "one\n"}) for name in ("a.txt", "b.txt")]
    reviews = [drafted(gated, ref) for ref in refs]
    for review in reviews:
        sign(lead, review.approval)
    work()
    return list(zip(refs, reviews, strict=True))


def test_with_no_webhook_a_queues_commit_answers_for_all_that_it_holds(gated, repo, signed, lead, senior):
    (first, review), (second, _) = signed
    commits = [repo.enqueue(first), repo.enqueue(second)]
    poll(gated)
    work()
    assert repo.queue_would_merge() == [first.number, second.number]

    sign_review(actor=lead, review_id=review.pk, verdict=Verdict.REQUEST_CHANGES)
    work()
    assert (repo.queue_would_merge(), repo.gate(second)) == ([], "success")
    behind = repo.statuses(commits[1])
    assert behind["countersign"].description.startswith("#1 is ahead in the queue. A lead requested changes")
    assert behind["countersign/main"] == behind["countersign"]

    override_gate(actor=senior, review_id=review.pk, reason="It is needed now.")
    work()
    assert repo.queue_would_merge() == [first.number, second.number]

    repo.queue.clear()  # Its last commit is now the tip of main.
    repo.merge(first)
    poll(gated)
    work()
    assert {status.state for sha in commits for status in repo.statuses(sha).values()} == {"success"}


def test_one_webhook_stands_for_a_lost_one_and_a_rebuilt_queue_is_followed(gated, repo, signed, lead):
    (first, review), (second, _) = signed
    repo.enqueue(first)
    sign_review(actor=lead, review_id=review.pk, verdict=Verdict.REQUEST_CHANGES)
    behind = repo.enqueue(second)
    schedule(Kind.DELIVERY, Delivery.objects.create(repository=gated, number=second.number, queue_sha=behind).pk)
    run_now(Kind.DELIVERY)
    work()
    assert [repo.statuses(sha)["countersign"].state for _, _, sha in repo.queue] == ["failure", "failure"]

    repo.queue.clear()
    repo.enqueue(second)
    poll(gated)
    work()
    assert repo.queue_would_merge() == [second.number]
    assert repo.statuses(behind)["countersign"].state == "failure"
