"""Each row of the gate's table, as the host shows it."""

import pytest
from django.core.management import call_command

from reviews.connections.repositories import save_repository
from reviews.errors import Conflict, Forbidden, Invalid
from reviews.gate.links import authors_url
from reviews.gate.models import Gate
from reviews.gate.overrides import override_gate
from reviews.repositories.models import Repository
from reviews.reviewing import actions
from reviews.reviewing.signing import sign_review
from tests.support.gates import APPROVE, CHANGES, COMMENT, expire, on_github
from tests.support.model_server import Reply, comment_on_each_file, turns
from tests.support.pipeline import BUGGY, ask, drafted, fresh, logged, poll, save_changes, sign, work, work_later

pytestmark = pytest.mark.slow

in_each_mode = pytest.mark.parametrize("mode", ["findings", "sign-off"])


@pytest.fixture
def ref(repo, gated):
    return repo.open_pull({"a.txt": "one\n"})


def success_unless_sign_off(mode):
    return {"findings": "success", "sign-off": "pending"}[mode]


def status(repo, ref):
    work_later()
    return repo.statuses(repo.head(ref))["countersign"]


@on_github
@in_each_mode
@pytest.mark.parametrize("answer", ["approve", "reject"])
def test_a_review_holds_the_merge_until_it_is_decided(gated, repo, ref, lead, mode, answer):
    review = drafted(gated, ref)
    assert (status(repo, ref).state, status(repo, ref).url) == ("pending", authors_url(review.pull))
    sign(lead, review.approval, answer)
    assert status(repo, ref).state == success_unless_sign_off(mode)


@on_github
def test_a_review_that_has_not_begun_is_pending(gated, repo, ref, settings):
    settings.SETTLE_SECONDS = 3600
    poll(gated)
    work()
    assert repo.statuses(repo.head(ref))["countersign"].description == "The review is being drafted."


@on_github
def test_a_change_with_nothing_to_decide_passes_and_says_so(gated, repo, ref, model):
    model.script = turns()
    assert drafted(gated, ref).status == "clean"
    assert (status(repo, ref).state, status(repo, ref).description) == (
        "success",
        "The review found nothing to decide.",
    )


@on_github
@pytest.mark.parametrize("mode", ["sign-off"])
def test_under_sign_off_a_clean_change_waits_for_a_lead_and_an_approval_is_for_one_head(gated, repo, ref, model, lead):
    model.script = turns()
    review = drafted(gated, ref)
    assert (review.status, review.approval.kind, status(repo, ref).state) == ("waiting", "verdict", "pending")
    assert sign_review(actor=lead, review_id=review.pk, verdict=APPROVE).pk == review.pk
    assert (status(repo, ref).state, repo.verdict(ref)) == ("success", "approve")

    repo.push(ref, {"a.txt": "two\n"})
    poll(gated)
    assert (status(repo, ref).state, repo.verdict(ref)) == ("pending", None)


@on_github
def test_switching_the_gate_on_gives_every_open_pull_request_a_status(connect_repo, repo):
    ref = repo.open_pull({"a.txt": "one\n"})
    repository = connect_repo(mode="on-request")
    with pytest.raises(Invalid, match="write commit statuses"):
        save_repository(actor=None, repository=repository, gate="findings")
    repository = save_repository(actor=None, repository=repository, gate=None)
    assert "cannot write commit statuses" in repository.gate_note

    repo.allow_statuses()
    repository = save_repository(actor=None, repository=repository, gate=None)
    later = repo.open_pull({"b.txt": "one\n"})
    poll(repository)
    assert {status(repo, each).description for each in (ref, later)} == {
        "This was not reviewed, and needs a lead's approval. Signatures: 0 of 1."
    }


@pytest.mark.parametrize("mode", ["sign-off"])
def test_only_a_person_lifts_a_request_for_changes(gated, repo, ref, lead, model):
    sign(lead, drafted(gated, ref).approval, verdict=CHANGES)
    assert (status(repo, ref).state, repo.verdict(ref)) == ("failure", "request_changes")

    model.script = turns()
    repo.push(ref, {"a.txt": "two\n"})
    again = drafted(gated, ref)
    assert (again.status, status(repo, ref).state, repo.verdict(ref)) == ("waiting", "pending", "request_changes")
    sign_review(actor=lead, review_id=again.pk, verdict=COMMENT)
    assert (status(repo, ref).state, fresh(again).status) == ("failure", "clean")
    sign_review(actor=lead, review_id=again.pk, verdict=APPROVE)
    assert (status(repo, ref).state, repo.verdict(ref)) == ("success", "approve")


@on_github
def test_a_request_for_changes_stands_though_a_push_beat_its_post(gated, repo, ref, lead, model):
    review = drafted(gated, ref)
    sign(lead, review.approval, verdict=CHANGES)
    model.script = turns()
    repo.push(ref, {"a.txt": "two\n"})
    assert status(repo, ref).state == "failure"  # The new review is still to be drafted.
    assert status(repo, ref).description == "Changes were requested. A lead has been asked again. Signatures: 0 of 1."
    assert fresh(review).status == "stale"


@on_github
@pytest.mark.parametrize("ending", ["expired", "failed", "withdrawn", "unread"])
def test_silence_fails_the_gate_until_a_lead_signs(gated, repo, ref, lead, model, ending):
    if ending == "failed":
        model.script = turns(Reply(fault=401))
    if ending == "unread":
        Repository.objects.update(budget_chars=1)
    review = drafted(gated, ref)
    if ending == "expired":
        expire(review)
    if ending == "withdrawn":
        actions.withdraw_review(actor=lead, review_id=review.pk)
    assert (status(repo, ref).state, Gate.objects.get().reason) == ("failure", ending)
    sign_review(actor=lead, review_id=review.pk, verdict=APPROVE)
    assert status(repo, ref).state == "success"


@on_github
def test_a_second_run_that_finds_nothing_does_not_undo_an_expiry(gated, repo, ref, model):
    expire(drafted(gated, ref))
    work()
    model.script = turns()
    assert drafted(gated, ref).approval.kind == "verdict"
    assert status(repo, ref).state == "pending"


@on_github
@in_each_mode
def test_a_senior_lets_one_head_through_on_record(gated, repo, ref, lead, senior):
    review = drafted(gated, ref)
    sign(lead, review.approval, verdict=CHANGES)
    work()
    with pytest.raises(Forbidden):
        override_gate(actor=lead, review_id=review.pk, reason="Urgent.")
    with pytest.raises(Invalid):
        override_gate(actor=senior, review_id=review.pk, reason=" ")
    override_gate(actor=senior, review_id=review.pk, reason="The site is down.")
    assert (status(repo, ref).state, repo.verdict(ref)) == ("success", None)
    assert "senior" in status(repo, ref).description
    assert [entry.facts["before"] for entry in logged("pull.overridden")] == ["changes_requested"]
    with pytest.raises(Conflict):
        override_gate(actor=senior, review_id=review.pk, reason="Twice.")

    repo.push(ref, {"b.txt": "two\n"})
    poll(gated)
    assert status(repo, ref).state == "pending"


@on_github
def test_a_senior_cannot_let_their_own_pull_request_through(gated, ref, senior):
    senior.host_login = "Author"
    with pytest.raises(Forbidden, match="opened it"):
        override_gate(actor=senior, review_id=drafted(gated, ref).pk, reason="Trust me.")


def test_a_review_is_of_one_base(gated, repo, ref, lead):
    review = drafted(gated, ref)
    sign(lead, review.approval, verdict=APPROVE)
    repo.change_base(ref)
    assert (status(repo, ref).state, fresh(review).status, repo.public(ref)) == ("pending", "stale", [])
    assert [each.base_ref for each in review.pull.reviews.order_by("created_at")] == ["main", "release"]


@on_github
def test_a_poll_notices_a_new_base_and_the_approval_goes(gated, repo, ref, lead):
    sign(lead, drafted(gated, ref).approval, verdict=APPROVE)
    work()
    repo.change_base(ref)
    gated.gate = "sign-off"
    save_changes(gated)
    poll(gated)
    assert (status(repo, ref).state, repo.verdict(ref)) == ("pending", None)


@on_github
def test_with_the_gate_off_no_status_is_set_but_a_verdict_is_still_lifted(connect_repo, repo, lead, model):
    repo.allow_statuses()
    repository, ref = connect_repo(), repo.open_pull({"a.txt": "one\n"})
    sign(lead, drafted(repository, ref).approval, verdict=APPROVE)
    work()
    assert (repo.gate(ref), repo.verdict(ref)) == (None, "approve")
    model.script = comment_on_each_file
    repo.push(ref, {"a.txt": "two\n"})
    drafted(repository, ref)
    assert (repo.gate(ref), repo.verdict(ref)) == (None, None)


def test_in_local_git_a_command_says_whether_a_commit_may_be_merged(repository, git_repo, lead):
    ref = git_repo.open_pull({"run.py": BUGGY})

    def exit_status():
        try:
            call_command("gate", "app", base="main", head=git_repo.head(ref))
        except SystemExit as stop:
            return stop.code
        return 0

    assert exit_status() == 75
    review = ask(repository, ref)
    work()
    assert exit_status() == 75
    sign(lead, fresh(review).approval, verdict=CHANGES)
    work()
    assert exit_status() == 1
    sign_review(actor=lead, review_id=review.pk, verdict=APPROVE)
    work()
    assert exit_status() == 0
    git_repo.push(ref, {"more.txt": "x\n"})
    assert exit_status() == 75
