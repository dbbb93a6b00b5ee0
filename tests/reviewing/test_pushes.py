"""A push costs only what it changed, and loses nothing that the model found before."""

import pytest

from reviews.approvals.state import proposal_states
from reviews.gate.state import gate_of
from reviews.repositories.models import Repository
from reviews.reviewing.actions import withdraw_review
from tests.agent.harness import numbered
from tests.support.model_server import Reply, calls, comment, finish, question
from tests.support.pipeline import ask, drafted, fresh, sign, work
from tests.support.racing import at_once

pytestmark = pytest.mark.slow

LONG = numbered(100)
FILES = {"a.txt": LONG, "b.txt": "two\n"}
SERIOUS = comment("It loses data.", path="a.txt", line=50, severity="critical")


def says(model, *made):
    model.requests.clear()
    model.script = lambda talk: calls(*made, finish("It adds values."))


def drafts(review):
    states = proposal_states(fresh(review).approval)
    return [(each.proposal.draft.body, each.proposal.details["line"]) for each in states]


@pytest.fixture
def push(repository, git_repo):
    return lambda ref, files: (git_repo.push(ref, files), drafted(repository, ref))[1]


def test_a_serious_draft_outlives_pushes_and_is_posted_where_its_code_now_stands(
    repository, git_repo, model, push, lead, viewer, client
):
    ref = git_repo.open_pull(FILES)
    says(model, SERIOUS)
    first = drafted(repository, ref)

    model.script = lambda talk: (
        at_once(lambda: (git_repo.push(ref, {"b.txt": "three\n"}), ask(repository, ref)))
        and (says(model) or calls(comment("Never seen."), finish()))
    )
    cut_short = push(ref, {"a.txt": "top\n" + LONG})
    latest = first.pull.reviews.latest("created_at")
    assert (cut_short.status, latest.read_since) == ("stale", first.head_sha)
    assert model.requests[0].added_lines["a.txt"][0] == (1, "top")
    assert "\n60 +" not in model.requests[0].text

    review = push(ref, {"a.txt": "very\ntop\n" + LONG})
    assert (drafts(review), gate_of(review.pull).reason.state) == ([("It loses data.", 52)], "pending")
    client.force_login(lead)
    page = client.get(review.get_absolute_url()).text
    assert f"changed since <code>{latest.head_sha[:8]}</code>, in 1 file." in page
    assert f"Carried over from the review of {first.head_sha[:8]}" in page
    assert "It adds values." in page
    client.force_login(viewer)
    assert "It adds values." not in client.get(review.get_absolute_url()).text

    sign(lead, review.approval)
    work()
    assert [(each.body, each.line) for each in git_repo.public(ref)] == [("It loses data.", 52)]
    assert "It adds values." not in git_repo.note(review.head_sha)
    assert push(ref, {"b.txt": "four\n"}).status == "clean"


def test_a_rebase_costs_no_call_and_asking_again_gets_a_whole_reading(repository, git_repo, model, lead):
    git_repo.commit("main", {"a.txt": LONG})
    edited = LONG.replace("= 50", "= 0")
    ref = git_repo.open_pull({"a.txt": edited})
    says(model, SERIOUS)
    first = drafted(repository, ref)

    says(model)
    git_repo.commit("main", {"a.txt": "top\n" + LONG})
    git_repo.commit(ref.head_ref, {"a.txt": "top\n" + edited}, parent="main")
    review = drafted(repository, ref)
    assert (model.requests, drafts(review)) == ([], [("It loses data.", 51)])
    assert (review.model, review.is_unanalysed, review.input_tokens) == (first.model, False, 0)

    withdraw_review(actor=lead, review_id=review.pk)
    assert drafted(repository, ref).read_since == ""
    assert model.requests[0].added_lines == {"a.txt": [(51, "value_50 = 0")]}


@pytest.mark.parametrize("reply", [calls(question("Why?")), calls(SERIOUS), Reply(fault=401)])
def test_what_the_model_did_not_finish_is_read_again(repository, git_repo, model, push, reply, monkeypatch):
    monkeypatch.setattr("agent.llm.conversation.MAX_STEPS", 2)
    ref = git_repo.open_pull(FILES)
    model.script = lambda talk: reply
    drafted(repository, ref)
    says(model)
    assert push(ref, {"b.txt": "three\n"}).read_since == ""
    assert len(model.requests[0].added_lines["a.txt"]) == 100


def test_drafts_that_were_signed_sent_back_or_crowded_out_carry_over_and_rejected_ones_do_not(
    repository, git_repo, model, push, lead
):
    Repository.objects.update(max_findings=3)
    ref = git_repo.open_pull(FILES)
    words = ["Signed.", "Sent back.", "Rejected.", "Crowded out."]
    says(model, *(comment(body, path="a.txt", line=10 * n) for n, body in enumerate(words, 1)))
    sign(lead, drafted(repository, ref).approval, "approve", {"type": "reject", "redraft": True}, "reject")
    says(model)
    assert drafts(push(ref, {"b.txt": "three\n"})) == [("Signed.", 10), ("Sent back.", 20), ("Crowded out.", 40)]


@pytest.mark.parametrize("repo", ["github"], indirect=True)
def test_another_base_branch_costs_nothing_if_the_change_is_the_same(hosted, repo, model):
    ref = repo.open_pull(FILES)
    says(model, SERIOUS)
    first = drafted(hosted, ref)
    says(model)
    repo.change_base(ref, {"other.txt": "elsewhere\n"})
    review = drafted(hosted, ref)
    assert (fresh(first).status, model.requests, drafts(review)) == ("stale", [], [("It loses data.", 50)])
