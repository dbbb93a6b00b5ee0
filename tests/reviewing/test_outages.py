"""A model that is away, or refuses: the review waits, turns to the fallback, and then goes on without a model."""

import pytest
from django.utils import timezone

from agent.contract import WITHOUT_MODEL
from agent.llm import clients
from reviews.errors import Forbidden
from reviews.gate.reasons import Reason
from reviews.gate.state import gate_of
from reviews.jobs.kinds import Kind
from reviews.pulls.models import Review
from reviews.repositories.models import Repository
from reviews.reviewing import actions
from reviews.reviewing.additions import upload_sarif
from reviews.reviewing.running import WAITS
from reviews.teams.model_profiles import ModelProfile
from tests.reviewing.test_additions import sarif
from tests.support.factories import RuleFactory
from tests.support.model_server import Call, ModelServer, Reply, calls, comment, comment_on_each_file, turns
from tests.support.pipeline import BUGGY, ask, drafted, fresh, jobs, logged, sign, work, work_later

pytestmark = pytest.mark.slow

AWAY, REFUSING = turns(Reply(fault=503)), turns(Reply(fault=401))


@pytest.fixture(autouse=True)
def no_waits_in_the_worker(monkeypatch):
    monkeypatch.setattr(clients, "RETRY_WAITS", ())


@pytest.fixture
def ref(git_repo):
    return git_repo.open_pull({"run.py": BUGGY})


def sources(review):
    return set(fresh(review).approval.proposals.values_list("source", flat=True))


def test_a_passing_fault_queues_the_review_again(model, repository, ref):
    model.script = turns(Reply(fault=429, headers={"Retry-After": 600}))
    began, review = timezone.now(), ask(repository, ref)
    work()
    review = fresh(review)
    assert (review.status, review.is_delayed, len(model.requests)) == ("drafting", True, 1)
    assert (jobs(Kind.REVIEW).get().due_at - began).total_seconds() >= 600 and "try 2 of 5" in review.note

    model.script = comment_on_each_file
    work_later()
    assert (sources(review), fresh(review).is_unread) == ({"model", "ruff"}, False)


def test_a_model_that_answers_between_faults_is_not_given_up(model, repository, ref):
    reading = turns(*[calls(Call("get_ci_status"))] * (len(WAITS) + 1))
    model.script = lambda talk: Reply(fault=429) if len(model.requests) % 2 else reading(talk)
    assert not drafted(repository, ref).is_unread


def test_the_fallback_takes_over_once_the_model_has_stayed_away(model, repository, ref):
    model.script = AWAY
    with ModelServer() as spare:
        profile = ModelProfile.objects.create(name="spare", spec="gemini-3.8-flash", url=spare.url)
        Repository.objects.update(fallback_model=profile)
        review = drafted(repository, ref)
    assert (review.model, review.is_unread, sources(review)) == ("gemini-3.8-flash", False, {"model", "ruff"})
    assert (len(model.requests), len(logged("review.fell_back"))) == (len(WAITS) + 1, 1)


def test_the_analysers_findings_reach_the_lead_and_no_other_model_is_asked(
    client, model, repository, ref, team, lead, viewer
):
    with ModelServer(REFUSING) as own:
        team.fallback_model = ModelProfile.objects.create(name="the team's", spec="openai:other", url=model.url)
        team.save()
        Repository.objects.update(model=ModelProfile.objects.create(name="own", spec="openai:own", url=own.url))
        review = drafted(repository, ref)
        assert (sources(review), review.model, len(own.requests), model.requests) == ({"ruff"}, "", 1, [])
        assert (review.is_unread, review.files.get().reason) == (True, WITHOUT_MODEL)
        client.force_login(lead)
        page = client.get(review.get_absolute_url()).text
        assert all(words in page for words in ("did not read this change", "refused the API key", "Review again"))
        assert "Drafted without the model" in client.get("/").text

        own.script = comment_on_each_file
        with pytest.raises(Forbidden):
            actions.retry_review(actor=viewer, review_id=review.pk)
        again = actions.retry_review(actor=lead, review_id=review.pk)
        work()
    assert (fresh(review).status, sources(again), fresh(again).model_gap) == ("stale", {"model", "ruff"}, "")


def test_rules_that_decide_every_finding_do_not_open_the_gate(model, repository, ref, team):
    model.script = REFUSING
    RuleFactory(team=team, action="reject")
    review = drafted(repository, ref)
    assert (review.status, gate_of(review.pull).reason) == ("rejected", Reason.UNREAD)


def test_drafts_from_before_the_failure_are_kept_but_cannot_be_sent_back(model, repository, ref):
    model.script = turns(calls(comment("Why a shell?", path="run.py", line=1)), Reply(fault=401))
    review = drafted(repository, ref)
    assert (sources(review), review.is_unread, bool(review.model)) == ({"model", "ruff"}, True, True)
    assert not review.approval.proposals.filter(can_redraft=True).exists()


def test_a_send_back_is_not_dropped_when_the_model_fails(model, repository, git_repo, lead):
    review = drafted(repository, git_repo.open_pull({"a.txt": "one\n"}))
    model.script = lambda talk: Reply(fault=401)
    sign(lead, review.approval, {"type": "reject", "message": "Shorter.", "redraft": True})
    work()
    assert (fresh(review).status, fresh(review).model_gap) == ("failed", "")


def test_with_nothing_to_propose_it_is_not_clean_and_a_later_upload_still_arrives(model, repository, git_repo):
    model.script = REFUSING
    review = drafted(repository, git_repo.open_pull({"a.txt": "one\n"}))
    assert (review.status, gate_of(review.pull).reason) == ("failed", Reason.FAILED)

    upload_sarif(actor=None, repository=repository, commit=review.head_sha, document=sarif(line=1))
    work()
    follow_up = Review.objects.get(is_follow_up=True)
    assert (follow_up.status, follow_up.is_unread, follow_up.model_gap) == ("waiting", True, review.model_gap)
