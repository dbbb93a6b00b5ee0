"""Every merge is on record, and no serious finding is lost to one."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import IntegrityError, transaction
from django.utils import timezone

from reviews.approvals.models import Approval
from reviews.approvals.policy import switch_rule
from reviews.approvals.settling import settle_overdue
from reviews.errors import Conflict
from reviews.gate.merges import record_merge
from reviews.gate.overrides import override_gate
from reviews.gate.state import CLOCK_STEP
from reviews.hosts.protocol import Verdict
from reviews.oversight.merges import rows_for
from reviews.pulls import pull_requests
from reviews.pulls.models import Merge
from reviews.repositories.models import Repository
from reviews.reviewing.actions import retry_review, withdraw_review
from reviews.reviewing.signing import dismiss_lapsed, reopen_lapsed, sign_review
from tests.support.factories import RuleFactory
from tests.support.forges import Public
from tests.support.model_server import Reply, calls, comment, turns
from tests.support.pipeline import BUGGY, ask, drafted, fresh, give_login, logged, poll, sign, work, work_later

pytestmark = pytest.mark.slow
on_github = pytest.mark.parametrize("repo", ["github"], indirect=True)


@pytest.fixture
def ref(repo, hosted, model):
    model.script = turns(calls(comment("SQL injection.", path="a.txt", line=1, severity="critical")))
    return repo.open_pull({"a.txt": "one\n"})


def expire():
    Approval.objects.update(expires_at=timezone.now())
    settle_overdue()
    work()


@on_github
@pytest.mark.parametrize("outcome", Merge.Outcome.values)
def test_a_poll_records_how_the_review_stood(hosted, repo, ref, lead, senior, model, outcome):
    give_login(lead, senior)
    scripts = {"clean": turns(), "by_policy": turns(), "failed": turns(Reply(fault=401))}
    model.script = scripts.get(outcome, model.script)
    if outcome == "by_policy":
        hosted.gate = "sign-off"
        Repository.objects.update(gate=hosted.gate)
        rule = RuleFactory(team=hosted.team, name="Notes", condition='paths == ["a.txt"]', action="let_merge")
        switch_rule(actor=senior, rule_id=rule.pk, version=rule.version)
        repo.allow_statuses()
    review = None if outcome == "not_reviewed" else drafted(hosted, ref)
    if outcome == "signed":
        sign(lead, review.approval, verdict=Verdict.APPROVE)
    if outcome == "decided":
        sign(lead, review.approval, "reject")
    if outcome == "changes_requested":
        sign(lead, review.approval, verdict=Verdict.REQUEST_CHANGES)
    if outcome == "overridden":
        override_gate(actor=senior, review_id=review.pk, reason="Urgent.")
    if outcome == "expired":
        expire()
    work()
    head, commit = repo.head(ref), repo.merge(ref)
    poll(hosted)
    poll(hosted)

    merge = Merge.objects.get()
    assert (merge.outcome, merge.review, merge.pull.state) == (outcome, review, "merged")
    assert (merge.number, merge.head_sha, merge.merge_sha, merge.merged_by) == (ref.number, head, commit, "admin")
    [row] = rows_for([merge])
    assert (row.reading.entry.facts["stood"], row.warning, len(logged("pull.merged"))) == (outcome, "", 1)
    assert row.approved_by == (["lead"] if outcome == "signed" else [])
    assert row.exempted_by == ("Notes" if outcome == "by_policy" else None)
    assert ("missing" in row.reading.facts) == merge.is_exception


@on_github
def test_an_authors_own_approval_is_recorded_as_decided(connect_repo, repo, lead):
    lead.host_login = "author"
    lead.save()
    repository, ref = connect_repo(authors_may_decide=True), repo.open_pull({"run.py": BUGGY})
    sign(lead, drafted(repository, ref).approval, verdict=Verdict.APPROVE)
    work()
    repo.merge(ref)
    poll(repository)
    [row] = rows_for(Merge.objects.all())
    assert (row.merge.outcome, row.approved_by, row.decided_by) == ("decided", [], ["lead"])
    assert "not approved by enough people who are known not to have contributed" in row.reason


@on_github
def test_a_closed_pull_request_is_no_merge_and_an_on_request_repository_has_merges_too(connect_repo, repo):
    repository = connect_repo(mode="on-request")
    closed, merged = repo.open_pull({"a.txt": "one\n"}), repo.open_pull({"b.txt": "one\n"})
    repo.close(closed)
    repo.merge(merged)
    poll(repository)
    assert [(each.number, each.outcome) for each in Merge.objects.all()] == [(merged.number, "not_reviewed")]
    with pytest.raises(IntegrityError, match="append-only"), transaction.atomic():
        Merge.objects.update(outcome="signed")


@on_github
def test_a_signature_from_after_the_merge_does_not_count_for_it(hosted, repo, ref, lead):
    review = drafted(hosted, ref)
    sign(lead, review.approval, "reject")
    work()
    Approval.objects.update(settled_at=timezone.now() + timedelta(hours=1))
    review.change(ended_at=timezone.now() + timedelta(hours=1))
    repo.merge(ref)
    record_merge(review.pull, pull_requests.ask_host(hosted, ref)[0])
    assert Merge.objects.get().outcome == "waiting"


def merge_unseen(repository, repo, ref):
    """Merges now, and gives a function that records it, as the next poll would."""
    at = timezone.now() - CLOCK_STEP
    pull = replace(pull_requests.ask_host(repository, ref)[0], merged_at=at)

    def record():
        record_merge(repository.pulls.get(number=ref.number), pull)
        facts = logged("pull.merged")[0].facts
        return facts["stood"], facts["reason"]

    return record


@on_github
@pytest.mark.parametrize("then", ["signed", "blocked", "sent back", "expired", "withdrawn"])
def test_a_review_that_waited_at_the_merge_is_recorded_so_whatever_follows(hosted, repo, ref, lead, then):
    give_login(lead)
    review = drafted(hosted, ref)
    record = merge_unseen(hosted, repo, ref)
    if then in ("signed", "blocked"):
        sign(lead, review.approval, verdict=Verdict.APPROVE if then == "signed" else Verdict.REQUEST_CHANGES)
    if then == "sent back":
        sign(lead, review.approval, {"type": "reject", "message": "Shorter, please.", "redraft": True})
    if then == "expired":
        expire()
    if then == "withdrawn":
        withdraw_review(actor=lead, review_id=review.pk)
    assert record() == ("waiting", "waiting")


@on_github
def test_a_review_that_was_being_drafted_at_the_merge_is_recorded_so(hosted, repo, ref):
    review = ask(hosted, ref)
    record = merge_unseen(hosted, repo, ref)
    work_later()
    assert (fresh(review).status, record()) == ("waiting", ("waiting", "drafting"))


@on_github
@pytest.mark.parametrize("ending", ["clean", "failed"])
def test_a_review_that_had_ended_at_the_merge_is_recorded_so_though_it_goes_on(hosted, repo, ref, lead, model, ending):
    give_login(lead)
    model.script = turns(Reply(fault=401)) if ending == "failed" else turns()
    review = drafted(hosted, ref)
    record = merge_unseen(hosted, repo, ref)
    if ending == "failed":
        retry_review(actor=lead, review_id=review.pk)
    else:
        sign_review(actor=lead, review_id=review.pk, verdict=Verdict.APPROVE)
    assert (fresh(review).is_under_way, record()) == (True, (ending, ending))


def test_a_finding_that_was_merged_past_can_be_signed_and_posted_afterwards(hosted, repo, ref, lead):
    review = drafted(hosted, ref)
    repo.merge(ref)
    poll(hosted)
    work()
    assert (fresh(review).status, fresh(review).has_lapsed) == ("cancelled", True)

    again = reopen_lapsed(actor=lead, review_id=review.pk)
    with pytest.raises(Conflict):
        reopen_lapsed(actor=lead, review_id=review.pk)
    poll(hosted)
    sign(lead, again.approval)
    work_later()
    assert (fresh(again).status, repo.public(ref)) == ("posted", [Public("SQL injection.", "a.txt", 1)])
    assert (fresh(review).has_lapsed, Merge.objects.get().outcome) == (False, "waiting")


@on_github
def test_a_push_just_before_the_merge_does_not_hide_a_finding(hosted, repo, ref, settings):
    review = drafted(hosted, ref)
    repo.push(ref, {"b.txt": "two\n"})
    poll(hosted)
    repo.merge(ref)
    poll(hosted)
    assert (fresh(review).status, fresh(review).has_lapsed) == ("stale", True)


@on_github
def test_a_signed_finding_that_the_merge_beat_to_the_host_lapses(hosted, repo, ref, lead):
    review = drafted(hosted, ref)
    sign(lead, review.approval)
    repo.merge(ref)
    work()
    assert (fresh(review).has_lapsed, repo.public(ref)) == (True, [])


@on_github
@pytest.mark.parametrize(("severity", "lapses"), [("major", True), ("minor", False)])
def test_an_expired_finding_stays_if_it_is_serious(hosted, ref, model, lead, severity, lapses):
    model.script = turns(calls(comment("Look.", path="a.txt", line=1, severity=severity)))
    review = drafted(hosted, ref)
    expire()
    assert fresh(review).has_lapsed == lapses
    if lapses:
        dismiss_lapsed(actor=lead, review_id=review.pk, reason="Fixed in another pull request.")
        assert (fresh(review).has_lapsed, len(logged("review.lapse_dismissed"))) == (False, 1)


@on_github
def test_a_later_review_takes_a_lapsed_finding_over(hosted, repo, ref, model, lead):
    review = drafted(hosted, ref)
    expire()
    assert fresh(review).has_lapsed
    model.script = turns()
    sign(lead, drafted(hosted, ref).approval)
    work()
    assert (fresh(review).has_lapsed, repo.public(ref)) == (False, [Public("SQL injection.", "a.txt", 1)])


def test_the_merge_of_a_reviewed_local_branch_is_noticed(repository, git_repo, lead):
    ref = git_repo.open_pull({"run.py": BUGGY})
    give_login(lead)
    sign(lead, drafted(repository, ref).approval, verdict=Verdict.APPROVE)
    work()
    git_repo.merge(ref)
    git_repo.close(ref)  # Deletes the branch.
    poll(repository)
    assert Merge.objects.get().outcome == "signed"
