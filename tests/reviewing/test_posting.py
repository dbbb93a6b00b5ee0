"""Exactly once, whatever the host does."""

from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from reviews.errors import Conflict, Invalid
from reviews.jobs.kinds import Kind
from reviews.jobs.models import Job
from reviews.oversight.reconciling import reconcile
from reviews.pulls import lifecycle
from reviews.pulls.models import Review
from reviews.pulls.outgoing import signed_review
from reviews.reviewing import actions, observing, publishing
from reviews.teams.models import SiteSettings
from tests.support.flaky_proxy import ALWAYS
from tests.support.forges import Public
from tests.support.model_server import calls, comment, turns
from tests.support.pipeline import ask, drafted, drafted_after_waits, edit, fresh, jobs, logged, sign, work, work_later
from tests.support.racing import at_once

pytestmark = pytest.mark.slow

SIGNED = [Public("Please check this change to a.txt.", "a.txt", 1), Public("Mine.", "b.txt", 1)]
on_github = pytest.mark.parametrize("repo", ["github"], indirect=True)
on_gitlab = pytest.mark.parametrize("repo", ["gitlab"], indirect=True)
HELD_SECONDS = 3600


@pytest.fixture(autouse=True)
def waits_last_until_work_later(monkeypatch):
    """A real back-off of a second could lapse in the middle of a test."""
    postpone, put_off = lifecycle.postpone, Job._put_off

    def held(review, seconds, *args, **values):
        postpone(review, seconds and seconds + HELD_SECONDS, *args, **values)

    monkeypatch.setattr(lifecycle, "postpone", held)
    monkeypatch.setattr(
        Job, "_put_off", lambda job, this, wait, columns: put_off(job, this, wait + HELD_SECONDS, columns)
    )


@pytest.fixture
def ref(repo):
    return repo.open_pull({"a.txt": "one\n", "b.txt": "two\n"})


@pytest.fixture
def signed(hosted, ref, lead):
    """Decided, and not yet posted."""
    review = drafted(hosted, ref)
    sign(lead, review.approval, "approve", edit(body="Mine."))
    return review


def public(repo, ref):
    return sorted(repo.public(ref), key=lambda each: each.path or "")


def seconds_until(review):
    return (jobs(Kind.REVIEW, review.pk).get().due_at - timezone.now()).total_seconds() - HELD_SECONDS


@pytest.mark.parametrize("fault", ["store_then", "store_then_drop"])
def test_a_host_that_errs_after_writing_has_one_review(signed, repo, proxy, ref, fault):
    getattr(proxy, fault)()
    work()
    assert fresh(signed).status == "posting"
    work_later()
    assert (fresh(signed).status, public(repo, ref)) == ("posted", SIGNED)
    assert len(logged("review.posted")) == 1


@on_github
def test_an_error_that_comes_at_once_is_followed_by_the_whole_quiet_period(signed, proxy, monkeypatch):
    monkeypatch.setattr("reviews.reviewing.running._back_off", lambda job, review, outage: None)
    proxy.refuse(502, method="POST")
    began = timezone.now()
    work()
    assert fresh(signed).pull.post_quiet_until >= began + timedelta(seconds=30)


def test_a_push_before_the_retry_leaves_it_posted_not_stale(signed, hosted, repo, proxy, ref):
    proxy.store_then(502)
    work()
    repo.push(ref, {"c.txt": "three\n"})
    observing.sync(hosted, ref)
    work_later()
    assert (fresh(signed).status, public(repo, ref)) == ("posted", SIGNED)


def test_a_push_between_decision_and_post_posts_nothing_and_reviews_the_new_head(signed, repo, ref):
    head = repo.push(ref, {"c.txt": "three\n"})
    work()
    assert (fresh(signed).status, repo.public(ref)) == ("stale", [])
    assert drafted_after_waits(Review.objects.get(head_sha=head)).status == "waiting"


@pytest.mark.parametrize("ending", ["close", "merge"])
@on_github
def test_closing_between_decision_and_post_cancels(signed, repo, ref, ending):
    getattr(repo, ending)(ref)
    work()
    assert (fresh(signed).status, repo.public(ref)) == ("cancelled", [])


@on_github
def test_a_push_during_the_post_is_put_on_record(signed, repo, proxy, ref):
    proxy.before(lambda: repo.push(ref, {"c.txt": "three\n"}), method="POST")
    work()
    assert fresh(signed).status == "posted"
    assert logged("review.head_moved")[0].facts["head"] == repo.head(ref)


@pytest.mark.parametrize("repo", ["gitea"], indirect=True)
def test_a_persons_draft_under_our_account_is_neither_deleted_nor_published(signed, repo, ref):
    repo.review_as("bot", ref, "Draft", "PENDING", [{"path": "a.txt", "body": "Half a thought", "new_position": 1}])
    work()
    assert fresh(signed).status == "failed" and "Submit or discard it" in fresh(signed).error
    (draft,) = repo.call("GET", f"/pulls/{ref.number}/reviews", who="bot")
    assert (draft["state"], draft["comments_count"]) == ("PENDING", 1)


def test_our_marker_under_another_account_does_not_count(signed, repo, ref):
    repo.review_as("author", ref, f"<!-- countersign:{signed.marker} -->")
    work()
    assert public(repo, ref) == SIGNED


@on_github
def test_a_long_outage_is_waited_out_with_growing_pauses(signed, repo, proxy, ref):
    proxy.refuse(503, times=ALWAYS)
    pauses = []
    for _ in range(30):
        work_later()
        pauses.append(round(seconds_until(signed)))
    assert pauses[0] < pauses[3] < pauses[-1] <= 45
    assert (fresh(signed).status, len(logged("review.post_delayed"))) == ("posting", 1)
    assert "503" in fresh(signed).note

    proxy.heal()
    work_later()
    assert public(repo, ref) == SIGNED


@on_github
def test_a_rate_limit_is_waited_out_as_told(signed, repo, proxy, ref):
    proxy.rate_limit(600, method="POST")
    work()
    assert 500 < seconds_until(signed) <= 600
    work_later()
    assert public(repo, ref) == SIGNED


@on_github
def test_after_a_worker_dies_while_posting_the_host_gets_time_to_finish(signed, repo, proxy, ref, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(publishing.ReviewPost, "send", lambda *args: exit())
        work()
    requests_before = len(proxy.requests)
    work()
    assert (len(proxy.requests), fresh(signed).status) == (requests_before, "posting")
    work_later()
    assert public(repo, ref) == SIGNED


@pytest.mark.parametrize(("fault", "status"), [("store_then", "posted"), ("refuse", "cancelled")])
@on_github
def test_withdrawing_after_an_attempt_ends_as_the_host_has_it(signed, repo, proxy, ref, lead, client, fault, status):
    getattr(proxy, fault)(502, method="POST")
    work()
    client.force_login(lead)
    client.post(reverse("web:withdraw", args=[signed.pk]))
    work_later()
    assert (fresh(signed).status, public(repo, ref)) == (status, SIGNED if status == "posted" else [])
    assert [(entry.actor, entry.review) for entry in logged("review.withdrawn")] == [("lead", str(signed.pk))]


@on_github
def test_after_a_restore_what_the_host_has_is_not_posted_again(signed, repo, ref):
    repo.review_as("bot", ref, "Old summary.\n\n<!-- countersign:countersign-forgotten -->")
    host = signed.repository.host()
    earlier = signed_review(fresh(signed))
    host.post_review(fresh(signed).as_reviewed, type(earlier)("countersign-lost", "", earlier.comments[:1]))
    SiteSettings.objects.create(restored_at=timezone.now() - timedelta(minutes=1))
    work()
    assert public(repo, ref) == [Public("Old summary."), *SIGNED]


def test_ranges_removed_lines_and_misplaced_comments_land_as_shown(model, hosted, repo, lead):
    ref = repo.open_pull({"README.md": None, "a.txt": "one\ntwo\nthree\n"})
    model.script = turns(
        calls(
            comment("A range.", path="a.txt", start_line=1, line=3),
            comment("A removed line.", path="README.md", line=1, side="old"),
            comment("Far away.", path="a.txt", line=108),
        )
    )
    review = drafted(hosted, ref)
    shown = {each.args["body"] for each in review.approval.proposals.all()}
    sign(lead, review.approval)
    work()
    assert {each.body for each in repo.public(ref)} == shown
    places = {(each.path, each.line, each.side) for each in repo.public(ref)}
    assert places == {("a.txt", 3, "new"), ("README.md", 1, "old"), (None, None, "new")}


@on_gitlab
def test_an_edit_cannot_run_a_gitlab_command(hosted, ref, lead):
    review = drafted(hosted, ref)
    with pytest.raises(Invalid, match="command"):
        sign(lead, review.approval, "approve", edit(body="Fine.\r/merge"))
    assert sign(lead, review.approval, "approve", edit(body="Then /merge it.\n/usr/bin is fine.")).status == "decided"


@on_github
def test_of_two_failed_reviews_of_one_commit_only_one_can_be_retried(signed, hosted, repo, proxy, ref, lead):
    proxy.refuse(422, method="POST", times=2)
    work()
    second = drafted(hosted, ref)
    sign(lead, second.approval)
    work()
    actions.retry_review(actor=lead, review_id=signed.pk)
    work()
    with pytest.raises(Conflict, match="posted since"):
        actions.retry_review(actor=lead, review_id=second.pk)
    assert public(repo, ref) == SIGNED


@on_github
def test_a_failed_review_of_an_old_commit_cannot_be_retried(signed, hosted, repo, proxy, ref, lead):
    proxy.refuse(422, method="POST")
    work()
    repo.push(ref, {"c.txt": "three\n"})
    observing.sync(hosted, ref)
    with pytest.raises(Conflict, match="moved on"):
        actions.retry_review(actor=lead, review_id=signed.pk)


@on_github
def test_comments_whose_post_never_arrived_are_proposed_for_the_next_commit(signed, hosted, repo, proxy, ref):
    proxy.refuse(503, method="POST")
    work()
    head = repo.push(ref, {"c.txt": "three\n"})
    later = ask(hosted, ref)
    work()
    assert fresh(later).status == "queued"
    later = drafted_after_waits(later)
    assert (fresh(signed).status, later.head_sha, later.approval.proposals.count()) == ("stale", head, 3)


@on_github
def test_a_withdrawal_while_a_second_attempt_asks_the_host_is_heeded(signed, repo, proxy, ref, lead):
    proxy.refuse(503, method="POST")
    work()
    proxy.before(lambda: at_once(lambda: actions.withdraw_review(actor=lead, review_id=signed.pk)), path=r"/pulls/\d+$")
    work_later()
    assert (fresh(signed).status, repo.public(ref)) == ("cancelled", [])


@pytest.mark.parametrize("repo", ["github", "gitlab"], indirect=True)
def test_comments_whose_place_is_refused_are_posted_with_it_named_and_logged(signed, repo, ref):
    repo.max_patch = 0
    work()
    assert sorted(each.body for each in repo.public(ref)) == [f"In `{c.path}`, line 1:\n\n{c.body}" for c in SIGNED]
    assert [entry.facts["unplaced"] for entry in logged("review.posted")] == [2]
    assert reconcile().agrees
