"""What an impatient author tries on a real Gitea, whose protected branch refuses the merge or takes it."""

import pytest

from reviews.errors import Forbidden
from reviews.gate.state import gate_of
from reviews.hosts.protocol import HostUnavailable
from reviews.pulls.models import Merge
from reviews.reviewing.comments import OwnComment
from reviews.reviewing.signing import sign_review
from tests.support.gates import APPROVE, CHANGES, sign_off
from tests.support.model_server import calls, comment, turns
from tests.support.pipeline import logged, poll, work_later
from tests.support.stack import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("repo", ["gitea"], indirect=True)]

CHANGE = {"a.txt": "one\n"}
LINES = [f"line {number}\n" for number in range(20)]


@pytest.fixture
def gated(gated, repo, model):
    model.script = turns()
    repo.protect(status="countersign/main", enable_push=True, enable_force_push=True)
    return gated


@pytest.fixture
def settled(gated, repo):
    """Polls and works until the portal is done with what the host now has, and gives the gate."""

    def look(ref):
        gated.refresh_from_db()
        poll(gated)
        work_later()
        try:
            now = repo.host().fetch_pull(ref)
        except HostUnavailable:
            return None
        pull = gated.pulls.filter(number=ref.number, head_sha=now.head_sha, merge_base=now.merge_base).first()
        gate = pull and pull.base_ref == now.ref.base_ref and gate_of(pull)
        is_shown = gate and repo.gate(ref, f"countersign/{pull.base_ref}") == gate.reason.state
        return is_shown and gate.reason.turn != "portal" and not gate.awaits_examination and gate

    return lambda ref: wait_for(lambda: look(ref), "the gate to settle", 60)


def is_refused(repo, ref):
    return "status checks" in repo.try_merge(ref)


def sign(person, gate, verdict=APPROVE, comments=()):
    sign_review(actor=person, review_id=gate.review.pk, verdict=verdict, comments=comments)


def recorded_merge(gated, repo, ref):
    assert repo.try_merge(ref) == ""
    merge = wait_for(lambda: poll(gated) or Merge.objects.first(), "the merge to be recorded")
    return merge.outcome, merge.approved_by


def edited(**lines):
    return {"a.txt": "".join(lines.get(f"at_{number}", line) for number, line in enumerate(LINES))}


def test_neither_a_draft_nor_another_base_leaves_a_green_to_merge_on(gated, repo, settled):
    lower = repo.open_pull(CHANGE, draft=True)
    upper = repo.open_pull({"b.txt": "two\n"}, base=lower.head_ref)
    assert (settled(lower).reason.code, settled(upper).reason.state) == ("draft", "success")

    repo.mark_ready(lower)
    repo.retarget(upper, "main")

    assert (is_refused(repo, lower), is_refused(repo, upper)) == (True, True)
    assert settled(upper).revision.paths == ["a.txt", "b.txt"]
    assert recorded_merge(gated, repo, upper) == ("clean", [])


def test_a_request_for_changes_follows_its_commit_into_a_new_pull_request(repo, settled, lead):
    first = repo.open_pull(CHANGE)
    sign(lead, settled(first), CHANGES, comments=[OwnComment(body="Not like this.")])
    settled(first)
    repo.close(first)

    again = repo.open_pull(at=repo.head(first))

    assert is_refused(repo, again)
    assert (settled(again).is_blocked, is_refused(repo, again)) == (True, True)


def test_a_bots_branch_is_reviewed_and_so_is_what_a_person_pushes_to_it(repo, settled, model):
    ref = repo.open_pull(CHANGE, by="updater")
    assert settled(ref).reason.code == "clean"
    model.script = turns(calls(comment("SQL injection.", path="b.txt", line=1, severity="critical")))

    repo.push(ref, {"b.txt": "query(name)\n"})

    assert (settled(ref).reason.code, is_refused(repo, ref)) == ("waiting", True)


@sign_off
def test_a_lead_who_pushed_cannot_approve_and_a_rewound_main_needs_another_approval(gated, repo, settled, lead, senior):
    start = repo.clone.tip("main")
    repo.commit_to_main({"reverted.txt": "a fault\n"})
    ref = repo.open_pull(CHANGE)
    repo.force_push(ref, repo.clone.push(ref, {"a.txt": "two\n"}), by="lead")  # The commit names only the author.
    gate = settled(ref)
    with pytest.raises(Forbidden, match="pushed to it"):
        sign(lead, gate)
    assert is_refused(repo, ref)
    sign(senior, gate)
    assert settled(ref).reason.code == "approved"

    repo.rewind_main(start)

    gate = settled(ref)
    assert (gate.revision.paths, is_refused(repo, ref)) == (["a.txt", "reverted.txt"], True)
    sign(senior, gate)
    settled(ref)
    assert recorded_merge(gated, repo, ref) == ("signed", ["senior"])


@sign_off
def test_an_approval_is_carried_over_an_update_a_rebase_and_a_squash_but_not_one_space(repo, settled, lead, model):
    repo.commit_to_main(edited())
    ref = repo.open_pull(edited(at_2="changed\n"))
    repo.push(ref, {"b.txt": "two\n"})
    sign(lead, settled(ref))
    settled(ref)
    asked = len(model.requests)

    for count, replay in enumerate((repo.update_branch, repo.rebase, repo.squash), 1):
        repo.commit_to_main(edited(at_15=f"the base's own {count}\n"))
        replay(ref, by="lead")
        gate = settled(ref)
        assert (gate.reason.code, gate.approved_by, len(logged("pull.approval_carried"))) == (
            "carried",
            ["lead"],
            count,
        )
    assert (len(model.requests), repo.verdict(ref)) == (asked, "approve")

    repo.push(ref, {"b.txt": " two\n"})

    gate = settled(ref)
    assert (gate.is_approved, is_refused(repo, ref)) == (False, True)
    sign(lead, gate)  # Replaying it did not make the lead a contributor.
    settled(ref)
    assert repo.try_merge(ref) == ""
