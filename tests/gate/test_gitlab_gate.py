"""The gate on GitLab, where our status is a job in one pipeline."""

import re
import time

import pytest

from reviews.gate.models import Gate
from reviews.hosts.protocol import Verdict
from reviews.reviewing.signing import sign_review
from tests.support.pipeline import drafted, give_login, poll, sign, work, work_later

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("repo", ["gitlab"], indirect=True)]


@pytest.fixture
def gated(connect_repo, repo, lead):
    give_login(lead)
    repo.allow_statuses()
    return connect_repo(gate="findings")


def requests_of_a_poll(gated, repo):
    before = len(repo.forge.requests)
    poll(gated)
    work()
    return [request.path for request in repo.forge.requests[before:]]


def test_shut_gates_cost_one_query_a_poll_and_a_new_pipeline_gets_the_status_back(gated, repo):
    refs = [repo.open_pull({f"{name}.txt": "one\n"}) for name in "abc"]
    for ref in refs:
        drafted(gated, ref)
    poll(gated)  # The first one also notes the backlog.
    work()
    paths = requests_of_a_poll(gated, repo)
    assert [path for path in paths if re.search(r"graphql|statuses|merge_requests/\d+$", path)] == ["/api/graphql"]

    repo.start_pipeline(refs[1], "head")
    assert repo.gate(refs[1]) is None
    requests_of_a_poll(gated, repo)
    assert [repo.gate(ref) for ref in refs] == 3 * ["pending"]


def test_shut_gates_leave_the_quotas_reserve_alone(gated, repo, proxy):
    drafted(gated, repo.open_pull({"a.txt": "one\n"}))
    requests_of_a_poll(gated, repo)
    nearly_spent = {"RateLimit-Limit": 100, "RateLimit-Remaining": 10, "RateLimit-Reset": int(time.time()) + 3600}

    def spend(request):
        response = proxy.forward(request)
        response.headers |= nearly_spent
        return response

    proxy.intercept(spend, path="/repository/branches/")  # The last request of the listing.

    assert "/repository/branches/" in requests_of_a_poll(gated, repo)[-1]


def test_a_late_request_for_changes_stops_a_train_that_squashes(gated, repo, lead):
    review = drafted(gated, ref := repo.open_pull({"a.txt": "one\n"}))
    sign(lead, review.approval)
    work()
    train = repo.start_pipeline(ref, "train")
    repo.add_job(train, "unit", "success")

    sign_review(actor=lead, review_id=review.pk, verdict=Verdict.REQUEST_CHANGES)
    work()

    assert repo.head_pipeline(ref.number) == {**train, "status": "failed"}


def test_admins_are_told_which_right_a_protected_source_branch_needs(gated, repo, admin, client):
    ref = repo.open_pull({"a.txt": "one\n"})
    repo.protected.add(ref.head_ref)
    repo.set_status(ref, "unit", "passed")
    drafted(gated, ref)
    client.force_login(admin)
    assert f"protected branch {ref.head_ref}, so merge requests from it are not gated" in client.get("/").text

    requests_of_a_poll(gated, repo)
    assert not [path for path in requests_of_a_poll(gated, repo) if "statuses" in path]

    repo.start_pipeline(ref, "head")  # Its ref is not the branch, so it takes the status.
    requests_of_a_poll(gated, repo)
    assert (repo.gate(ref), Gate.objects.get().error) == ("pending", "")


def test_a_verdict_is_lifted_even_where_the_status_is_refused(gated, repo, lead):
    ref = repo.open_pull({"a.txt": "one\n"})
    repo.protected.add(ref.head_ref)
    sign(lead, drafted(gated, ref).approval, verdict=Verdict.APPROVE)
    work()
    assert repo.verdict(ref) == "approve"

    repo.push(ref, {"b.txt": "two\n"})
    poll(gated)
    work_later()

    assert repo.verdict(ref) is None


def test_no_job_of_ours_keeps_a_pipeline_waiting_after_a_retarget_or_a_push(gated, repo, lead):
    ref = repo.open_pull({"a.txt": "one\n"})
    drafted(gated, ref)
    left = repo.head(ref)
    repo.push(ref, {"b.txt": "two\n"})
    drafted(gated, ref)
    assert {job["name"]: job["status"] for job in repo.jobs(sha=left)} == {
        "countersign": "canceled",
        "countersign/main": "canceled",
    }

    repo.change_base(ref)
    review = drafted(gated, ref)
    assert repo.gate(ref, "countersign/main") == "pending"
    sign(lead, review.approval, verdict=Verdict.APPROVE)
    work()
    assert repo.head_pipeline(ref.number)["status"] == "success"


def test_a_job_that_a_closed_merge_request_left_does_not_hold_the_next_on_its_branch(gated, repo, lead):
    ref = repo.open_pull({"a.txt": "one\n"})
    repo.change_base(ref)
    drafted(gated, ref)
    repo.close(ref)
    requests_of_a_poll(gated, repo)

    again = repo.open_pull(branch=ref.head_ref)
    repo.pipelines[again.number] = repo.pipelines[ref.number]  # The branch's pipeline is the new one's too.
    sign(lead, drafted(gated, again).approval, verdict=Verdict.APPROVE)
    work()

    assert repo.head_pipeline(again.number)["status"] == "success"
