"""An approval follows its change through a replay, and nothing else."""

from dataclasses import replace

import pytest

from reviews.errors import Forbidden
from reviews.pulls import pull_requests
from reviews.repositories.models import Repository
from reviews.reviewing import observing
from reviews.reviewing.current_gate import current_gate
from reviews.reviewing.signing import sign_review
from tests.support.gates import APPROVE, CHANGES, on_github, shown
from tests.support.git_http import serve_git
from tests.support.model_server import turns
from tests.support.pipeline import drafted, logged, work

pytestmark = pytest.mark.slow
LINES = [f"line {number}\n" for number in range(20)]
TOKEN = "ghp_" + "Zq3vK8mN2xR7tY1wB5cD9fG4hJ6kL0pS8uVa"
on_both_fakes = pytest.mark.parametrize("repo", ["github", "gitlab"], indirect=True)


@pytest.fixture
def mode():
    return "sign-off"


def edited(**lines):
    return {"a.txt": "".join(lines.get(f"at_{number}", line) for number, line in enumerate(LINES))}


@pytest.fixture
def gated(gated, repo, proxy, model):
    serve_git(proxy, repo)
    model.script = turns()
    return gated


@pytest.fixture
def approved(gated, repo, lead):
    repo.commit_to_main(edited())
    ref = repo.open_pull(edited(at_2="changed\n"))
    repo.push(ref, {"b.txt": "two\n"})
    sign_review(actor=lead, review_id=drafted(gated, ref).pk, verdict=APPROVE)
    shown(gated, repo, ref, "success")
    return ref


@on_both_fakes
def test_an_approval_survives_each_kind_of_replay_even_by_its_signer(gated, repo, approved, model):
    asked = len(model.requests)
    for count, replay in enumerate((repo.rebase, repo.update_branch, repo.squash), 1):
        repo.commit_to_main(edited(at_15=f"the base's own {count}\n"))
        replay(approved, by="lead")
        gate = shown(gated, repo, approved, "success")
        assert (gate.reason.code, gate.outcome, gate.approved_by) == ("carried", "signed", ["lead"])
        assert (gate.review.approval, gate.review.status_label) == (None, "approval carried")
        assert [each.facts["from_revision"] for each in logged("pull.approval_carried")] == [1] * count
    assert (len(model.requests), logged("review.verdict_lifted")) == (asked, [])


@on_both_fakes
def test_one_space_is_not_carried_and_an_earlier_rebase_makes_nobody_a_contributor(gated, repo, approved, lead):
    repo.commit_to_main({"c.txt": "three\n"})
    repo.update_branch(approved, by="lead")
    shown(gated, repo, approved, "success")
    repo.push(approved, edited(at_2=" changed\n"))
    gate = shown(gated, repo, approved, "pending", ["approved"])
    assert repo.verdict(approved) is None
    sign_review(actor=lead, review_id=gate.review.pk, verdict=APPROVE)
    shown(gated, repo, approved, "success")


@on_both_fakes
def test_a_lead_whose_push_was_squashed_away_still_cannot_approve(gated, repo, approved, lead):
    repo.push(approved, {"b.txt": "the lead's\n"}, by="lead")
    repo.squash(approved)
    review = shown(gated, repo, approved, "pending", ["approved"]).review
    with pytest.raises(Forbidden, match="pushed to it"):
        sign_review(actor=lead, review_id=review.pk, verdict=APPROVE)


@on_github
def test_a_conflict_carries_nothing_and_names_its_files(gated, repo, approved):
    tip = repo.commit_to_main(edited(at_2="the base's own\n"))
    repo.force_push(approved, repo.git.commit("resolved", edited(at_2="changed\n") | {"b.txt": "two\n"}, parent=tip))
    assert shown(gated, repo, approved, "pending", ["approved"]).revision.uncompared == ["a.txt"]


@on_github
def test_without_a_mirror_nothing_is_carried(gated, repo, approved, settings):
    settings.MIRRORS_MB = 0
    repo.squash(approved)
    assert shown(gated, repo, approved, "pending", ["approved"]).revision.uncompared == ["a.txt", "b.txt"]


@on_github
def test_a_rewound_base_and_another_base_are_new_revisions(gated, repo, lead):
    before = repo.base
    repo.commit_to_main({"reverted.txt": "a fault\n"})
    ref = repo.open_pull({"b.txt": "two\n"})
    sign_review(actor=lead, review_id=drafted(gated, ref).pk, verdict=APPROVE)
    shown(gated, repo, ref, "success")
    repo.rewind_main(before)
    gate = shown(gated, repo, ref, "pending", ["approved"])
    assert gate.revision.paths == ["b.txt", "reverted.txt"]
    sign_review(actor=lead, review_id=gate.review.pk, verdict=APPROVE)
    shown(gated, repo, ref, "success")
    repo.change_base(ref)
    assert "not merged into release" in shown(gated, repo, ref, "pending", ["approved"]).revision.replay_gap


@on_github
@pytest.mark.parametrize("lands", ["merge", "squash"])
def test_an_approval_survives_the_merge_of_the_pull_request_below(gated, repo, lead, lands):
    lower = repo.open_pull({"lower.txt": "one\n"})
    upper = repo.open_pull({"upper.txt": "two\n"}, base=lower.head_ref)
    for each in (lower, upper):
        sign_review(actor=lead, review_id=drafted(gated, each).pk, verdict=APPROVE)
    shown(gated, repo, upper, "success")
    repo.merge(lower, lands=lands)
    assert shown(gated, repo, upper, "success").reason.code == "carried"
    assert repo.gate(upper, "countersign/main") == "success"


@on_github
def test_a_merge_that_reaches_the_base_before_the_host_says_so_is_still_signed(gated, repo, approved):
    pull, seen_at = pull_requests.ask_host(gated, approved)
    observing.observe(gated, replace(pull, merge_base=pull.head_sha), seen_at)
    repo.merge(approved)
    assert [each.outcome for each in observing.sync(gated, approved).merges.all()] == ["signed"]


@on_github
def test_an_approval_from_before_a_request_for_changes_is_not_carried(gated, repo, approved, senior):
    sign_review(actor=senior, review_id=shown(gated, repo, approved, "success").review.pk, verdict=CHANGES)
    repo.squash(approved)
    shown(gated, repo, approved, "pending", ["not_blocked", "approved"])
    assert logged("pull.approval_carried") == []


@on_github
def test_a_replay_is_carried_where_nothing_is_reviewed_unasked_unless_its_commits_leak(gated, repo, approved):
    Repository.objects.update(mode="on-request")
    repo.squash(approved)
    assert shown(gated, repo, approved, "success").review.is_carried
    repo.push(approved, {"key.txt": f"token = {TOKEN}\n"})
    repo.push(approved, {"key.txt": None})
    gate = shown(gated, repo, approved, "pending", ["drafts_decided"])
    assert [each.source for each in gate.review.approval.proposals.all()] == ["secrets"]


def test_in_local_git_a_rebase_is_carried_too(repository, git_repo, model, lead):
    model.script = turns()
    ref = git_repo.open_pull({"b.txt": "two\n"})
    sign_review(actor=lead, review_id=drafted(repository, ref).pk, verdict=APPROVE)
    work()
    git_repo.commit_to_main({"c.txt": "three\n"})
    git_repo.rebase(ref)
    current_gate(repository, None, "main", ref.head_ref)
    work()
    assert current_gate(repository, None, "main", git_repo.head(ref)).reason.code == "carried"
