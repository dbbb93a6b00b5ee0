"""An exception is reviewed after the fact, and stays open until it is approved or explained."""

import pytest
from django.utils import timezone

from reviews.approvals.models import Approval
from reviews.approvals.settling import settle_overdue
from reviews.errors import Conflict, Forbidden, Invalid
from reviews.gate.overrides import override_gate
from reviews.hosts.protocol import Verdict
from reviews.oversight.reconciling import reconcile
from reviews.pulls.models import Review
from reviews.releases import arrivals
from reviews.releases.exceptions import explain_exception, review_exception
from reviews.releases.models import Closure, Landing
from reviews.releases.ranges import release_of
from reviews.repositories.models import Repository
from reviews.teams.models import User
from tests.support.factories import RuleFactory
from tests.support.forges import Public
from tests.support.model_server import Reply, calls, comment, turns
from tests.support.pipeline import connect, drafted, fresh, give_login, logged, sign, work, work_later
from tests.support.record import approve, catch_up, landing_of, review_of

on_github = pytest.mark.parametrize("repo", [pytest.param("github", marks=pytest.mark.slow)], indirect=True)
FINDS_A_FAULT = turns(calls(comment("Anyone gets in.", path="auth.txt", line=1, severity="critical")))


@pytest.fixture
def mode():
    return "sign-off"


@pytest.fixture(autouse=True)
def finds_nothing(model):
    model.script = turns()


@pytest.fixture
def pushed(gated, repo):
    sha = repo.push_to("main", {"auth.txt": "open\n"}, by="lead")
    catch_up(gated)
    return sha


def explain(actor, sha, reason="It was a hotfix."):
    return explain_exception(actor=actor, repository_id=landing_of(sha).repository_id, sha=sha, reason=reason)


def ask_again(actor, sha):
    return review_exception(actor=actor, repository_id=landing_of(sha).repository_id, sha=sha)


def test_a_direct_push_passes_once_someone_else_has_approved_it(gated, repo, lead, senior, model):
    model.script = FINDS_A_FAULT
    sha = repo.push_to("main", {"auth.txt": "open\n"}, by="lead")
    catch_up(gated, settle=1 if repo.kind == "gitea" else 0)
    review = review_of(sha)
    assert (review.changed_paths, review.approval.severities) == (["auth.txt"], {"critical": 1})
    with pytest.raises(Forbidden, match="contributed"):
        sign(lead, review.approval, verdict=Verdict.APPROVE)
    assert not release_of(gated, "", sha).passed

    sign(senior, review.approval, verdict=Verdict.APPROVE)
    work_later()
    release = release_of(gated, "", sha)
    assert (release.passed, release.all_approved, release.rows[0].outcome) == (True, False, "direct_push")
    assert (fresh(review).status, fresh(review).has_lapsed, landing_of(sha).closed.closed_by) == (
        "signed",
        False,
        ["senior"],
    )
    assert reconcile().agrees


def test_a_merge_within_seconds_is_reviewed_afterwards_and_its_comments_are_posted(gated, repo, lead, senior, model):
    model.script = FINDS_A_FAULT
    ref = repo.open_pull({"auth.txt": "open\n"})
    repo.push(ref, {"b.txt": "one\n"}, by="lead")
    sha = repo.land(ref, "squash")
    catch_up(gated, settle=1 if repo.kind == "gitea" else 0)
    review = review_of(sha)
    assert (landing_of(sha).outcome, review.pull.number) == ("not_reviewed", ref.number)
    with pytest.raises(Forbidden, match="contributed"):
        sign(lead, review.approval, verdict=Verdict.APPROVE)
    sign(senior, review.approval, verdict=Verdict.APPROVE)
    work_later()
    assert (repo.public(ref), release_of(gated, "", sha).passed) == ([Public("Anyone gets in.", "auth.txt", 1)], True)
    assert reconcile().agrees


@on_github
def test_the_drafts_that_a_merge_went_past_are_proposed_again_without_a_second_reading(gated, repo, model):
    model.script = FINDS_A_FAULT
    ref = repo.open_pull({"auth.txt": "open\n"})
    first, asked = drafted(gated, ref), len(model.requests)
    sha = repo.land(ref, "merge")
    catch_up(gated)
    assert (review_of(sha).approval.severities, len(model.requests)) == ({"critical": 1}, asked)
    assert (fresh(first).status, fresh(first).has_lapsed) == ("cancelled", False)


@on_github
def test_an_altered_merge_is_reviewed_as_it_landed(gated, repo, lead):
    ref = repo.open_pull({"a.txt": "one\n"})
    approve(lead, drafted(gated, ref))
    sha = repo.land_altered(ref, {"auth.txt": "open\n"}, by="senior")
    catch_up(gated)
    assert review_of(sha).changed_paths == ["a.txt", "auth.txt"]


@on_github
@pytest.mark.parametrize("verdict", [Verdict.REQUEST_CHANGES, Verdict.COMMENT])
def test_only_an_approval_closes_it_and_one_can_follow_with_no_model(pushed, senior, model, verdict):
    sign(senior, review_of(pushed).approval, verdict=verdict)
    work_later()
    assert landing_of(pushed).is_open
    asked = len(model.requests)
    again = ask_again(senior, pushed)
    assert ask_again(senior, pushed) == again
    approve(senior, again)
    assert (landing_of(pushed).is_open, len(model.requests)) == (False, asked)
    with pytest.raises(Conflict):
        ask_again(senior, pushed)


@on_github
@pytest.mark.parametrize("ending", ["expired", "failed"])
def test_silence_and_a_failed_model_leave_it_open_for_a_lead(gated, repo, senior, model, ending):
    model.script = turns(Reply(fault=401)) if ending == "failed" else turns()
    sha = repo.push_to("main", {"auth.txt": "open\n"})
    catch_up(gated)
    review = review_of(sha)
    Approval.objects.update(expires_at=timezone.now())
    settle_overdue()
    work()
    assert (fresh(review).status, landing_of(sha).is_open) == (ending, True)
    approve(senior, ask_again(senior, sha))
    assert not landing_of(sha).is_open


@on_github
def test_a_rule_that_asks_for_two_people_holds_after_the_fact(gated, repo, lead, senior):
    RuleFactory(team=gated.team, condition="true", action="two_people")
    sha = repo.push_to("main", {"auth.txt": "open\n"})
    catch_up(gated)
    approve(lead, review_of(sha))
    assert landing_of(sha).is_open
    approve(senior, review_of(sha))
    assert landing_of(sha).closed.closed_by == ["lead", "senior"]


@on_github
def test_a_senior_who_did_not_contribute_explains_it(gated, repo, pushed, lead, senior):
    own = repo.push_to("main", {"b.txt": "one\n"}, by="senior")
    catch_up(gated)
    review = review_of(pushed)
    for actor, sha in ((lead, own), (senior, own)):
        with pytest.raises(Forbidden):
            explain(actor, sha)
    with pytest.raises(Invalid):
        explain(senior, pushed, "  ")
    explain(senior, pushed)
    with pytest.raises(Conflict):
        explain(senior, pushed)
    [entry] = logged("exception.explained")
    assert (entry.actor, entry.facts["commit"], fresh(review).status) == ("senior", pushed, "cancelled")
    assert [release_of(gated, "", sha).passed for sha in (pushed, own)] == [True, False]


def test_someone_who_could_not_be_recognised_closes_nothing(repository, git_repo, lead, senior):
    User.objects.update(email="")
    lead.email = senior.email = ""
    sha = git_repo.push_to("main", {"auth.txt": "open\n"})
    catch_up(repository)
    with pytest.raises(Forbidden):
        explain(senior, sha)
    with pytest.raises(Forbidden):
        sign(lead, review_of(sha).approval, verdict=Verdict.APPROVE)
    sign(lead, review_of(sha).approval)  # Approves the proposed verdict itself, as the API allows.
    work_later()
    assert landing_of(sha).is_open


def test_a_team_of_one_closes_its_own_and_the_record_says_so(transactional_db, team, git_repo, lead):
    lead.host_login = "admin"
    lead.save()
    repository = connect(team, git_repo, authors_may_decide=True)
    sha = git_repo.push_to("main", {"auth.txt": "open\n"})
    catch_up(repository)
    approve(lead, review_of(sha))
    assert logged("exception.closed")[0].facts["independent"] is False


@on_github
def test_an_override_is_an_exception_that_was_explained_beforehand(gated, repo, senior):
    ref = repo.open_pull({"a.txt": "one\n"})
    override_gate(actor=senior, review_id=drafted(gated, ref).pk, reason="Urgent.")
    repo.land(ref, "squash")
    release = release_of(gated, "", "main")
    assert (release.rows[0].outcome, release.rows[0].is_resolved, release.passed) == ("overridden", True, True)
    assert (Closure.objects.get().reason.body, Review.objects.count()) == ("Urgent.", 1)


@on_github
@pytest.mark.parametrize(("mode", "passes"), [("findings", True), ("off", False)])
def test_where_reviews_are_on_request_no_model_reads_unasked(gated, repo, passes):
    Repository.objects.update(mode="on-request")
    merged = repo.land(repo.open_pull({"a.txt": "one\n"}), "squash")
    repo.push_to("main", {"b.txt": "one\n"})
    catch_up(gated)
    assert (release_of(gated, "", merged).passed, Review.objects.count()) == (passes, 0)


def test_a_long_catching_up_begins_only_a_few_reviews(repository, git_repo, senior, monkeypatch):
    give_login(senior)
    monkeypatch.setattr(arrivals, "MAX_REVIEWS_STARTED", 2)
    pushes = [git_repo.push_to("main", {f"{number}.txt": "one\n"}) for number in range(4)]
    catch_up(repository)
    assert (Landing.objects.count(), {each.head_sha for each in Review.objects.all()}) == (4, set(pushes[2:]))
    approve(senior, ask_again(senior, pushes[0]))
    assert release_of(repository, "", pushes[0]).passed
