"""CI that finishes after the draft."""

from datetime import timedelta

import pytest
from django.db.models import F

from reviews.approvals.models import Rule
from reviews.pulls.models import Review
from reviews.repositories.models import Repository
from tests.support.factories import RuleFactory
from tests.support.model_server import calls, comment, question, turns
from tests.support.pipeline import drafted, fresh, poll, sign, work
from tests.support.racing import at_once

pytestmark = pytest.mark.slow
on_github = pytest.mark.parametrize("repo", ["github"], indirect=True)


def poll_after(**time):
    passed = timedelta(**time)
    Review.objects.update(created_at=F("created_at") - passed, checks_read_at=F("checks_read_at") - passed)
    poll(Repository.objects.get())


def sources(review):
    return sorted(fresh(review).approval.proposals.values_list("source", flat=True))


def looks(proxy):
    return sum("/status" in request.path for request in proxy.requests)


@pytest.fixture
def ref(hosted, repo):
    return repo.open_pull({"a.txt": "one\n"})


@pytest.fixture
def review(hosted, repo, ref):
    repo.set_status(ref, "unit", "pending")
    return drafted(hosted, ref)


def test_ci_that_fails_while_the_review_waits_joins_it_and_is_posted(review, repo, ref, lead):
    repo.set_status(ref, "unit", "failed")
    poll_after(minutes=1)
    assert (fresh(review).ci, sources(review)) == ("failed", ["ci", "model"])
    assert fresh(review).approval.digest != review.approval.digest
    sign(lead, review.approval)
    work()
    assert any("CI is failing" in each.body for each in repo.public(ref))


@on_github
def test_the_open_page_and_the_inbox_follow_ci(review, repo, ref, lead, client):
    client.force_login(lead)
    shown = client.get(review.get_absolute_url()).context
    repo.set_status(ref, "unit", "passed")
    poll_after(minutes=1)
    live = client.get(f"{review.get_absolute_url()}live/", {"seen": shown["version"], "progress": shown["progress"]})
    assert "CI passed" in live.text
    assert "CI passed" in client.get("/").text
    assert fresh(review).approval.digest == review.approval.digest


@on_github
def test_ci_that_starts_late_is_seen_and_a_second_failure_adds_no_second_finding(hosted, repo, ref):
    review = drafted(hosted, ref)
    repo.set_status(ref, "unit", "passed")
    poll_after(minutes=1)
    repo.set_status(ref, "unit", "failed")
    repo.set_status(ref, "e2e", "pending")
    poll_after(minutes=2)
    repo.set_status(ref, "e2e", "failed")
    poll_after(minutes=4)
    assert [check["state"] for check in fresh(review).checks] == ["failed", "failed"]
    assert (sources(review), review.held_back.count()) == (["ci", "model"], 0)


@on_github
def test_ci_that_fails_while_a_question_waits_joins_the_drafts(model, hosted, repo, ref, lead):
    model.script = turns(calls(question("Why?")), calls(comment("Remove it.")))
    review = drafted(hosted, ref)
    repo.set_status(ref, "unit", "failed")
    poll_after(minutes=1)
    assert (fresh(review).ci, sources(review)) == ("failed", ["model"])
    sign(lead, review.approval, {"type": "respond", "message": "For now."})
    work()
    assert sources(review) == ["ci", "model"]


@on_github
def test_ci_that_fails_while_a_question_waits_keeps_the_review_from_ending_clean(model, hosted, repo, ref, lead):
    model.script = turns(calls(question("Why?")))
    review = drafted(hosted, ref)
    repo.set_status(ref, "unit", "failed")
    poll_after(minutes=1)
    sign(lead, review.approval, {"type": "respond", "message": "For now."})
    work()
    assert (fresh(review).status, sources(review)) == ("waiting", ["ci"])


@on_github
def test_a_late_failure_is_proposed_past_the_limit_on_findings(review, repo, ref):
    Repository.objects.update(max_findings=1)
    repo.set_status(ref, "unit", "failed")
    poll_after(minutes=1)
    assert (sources(review), review.held_back.count()) == (["ci", "model"], 0)


@on_github
def test_the_draft_says_when_ci_has_passed_since(review, repo, ref, lead, client):
    client.force_login(lead)
    repo.set_status(ref, "e2e", "failed")
    poll_after(minutes=1)
    assert "CI has passed since" not in client.get(review.get_absolute_url()).text
    for check in ("unit", "e2e"):
        repo.set_status(ref, check, "passed")
    poll_after(minutes=1)
    assert client.get(review.get_absolute_url()).text.count("CI has passed since") == 1


@on_github
def test_rules_see_the_new_state_only_for_the_new_finding(team, review, repo, ref):
    RuleFactory(team=team, condition='ci == "failed"', action=Rule.Action.SENIOR)
    repo.set_status(ref, "unit", "failed")
    poll_after(minutes=1)
    assert dict(review.approval.proposals.values_list("source", "needs_senior")) == {"model": False, "ci": True}


@on_github
def test_a_decision_taken_while_the_host_is_asked_stands(review, repo, ref, proxy, lead):
    repo.set_status(ref, "unit", "failed")
    proxy.before(lambda: at_once(lambda: sign(lead, review.approval)), path="/status")
    poll_after(minutes=1)
    work()
    assert (fresh(review).status, sources(review)) == ("posted", ["model"])


@on_github
@pytest.mark.parametrize(
    ("state", "expected"), [("pending", [1, 1, 2]), (None, [1, 1, 1]), ("passed", [1, 1, 2]), ("failed", [1, 1, 2])]
)
def test_the_host_is_asked_less_and_less(hosted, repo, ref, proxy, state, expected):
    if state:
        repo.set_status(ref, "unit", state)
    drafted(hosted, ref)
    before, so_far = looks(proxy), []
    for minutes in (120, 40, 40):
        poll_after(minutes=minutes)
        so_far.append(looks(proxy) - before)
    assert so_far == expected


@on_github
def test_a_refused_look_is_shown_and_not_repeated_at_once(review, proxy):
    poll_after(hours=1)
    proxy.refuse(403, path="/status")
    poll_after(hours=1)
    assert "403" in Repository.objects.get().poll_error
    before = looks(proxy)
    poll_after(minutes=1)
    assert (looks(proxy), fresh(review).status) == (before, "waiting")


@on_github
def test_an_ended_review_does_not_claim_that_ci_is_still_pending(review, lead, client):
    sign(lead, review.approval, "reject")
    work()
    client.force_login(lead)
    assert "CI pending when last read" in client.get(review.get_absolute_url()).text


@on_github
def test_one_passing_status_is_not_all_of_ci_when_the_token_cannot_read_the_rest(hosted, repo, ref, proxy):
    repo.set_status(ref, "deploy", "passed")
    proxy.refuse(403, path="/(check-runs|actions/runs)", times=2)
    assert drafted(hosted, ref).ci == "unknown"
