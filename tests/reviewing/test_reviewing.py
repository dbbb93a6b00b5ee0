"""A review from request to post, on real git, with the real graph and checkpointer."""

import pytest
from django.db import connection
from django.utils import timezone

from reviews.approvals import settling
from reviews.approvals.models import Approval
from reviews.approvals.state import proposal_states
from reviews.errors import Conflict, Forbidden, Invalid, NotFound
from reviews.jobs import locks, queue
from reviews.jobs.kinds import Kind, Lane
from reviews.pulls.models import Review
from reviews.repositories.lessons import add_lesson
from reviews.reviewing import actions, observing, pausing, running
from reviews.reviewing.retention import apply_retention, purge
from reviews.teams.models import SiteSettings
from tests.support.forges import Public
from tests.support.model_server import Call, Reply, calls, comment, finish, question, turns
from tests.support.pipeline import (
    ask,
    drafted,
    edit,
    fresh,
    jobs,
    logged,
    run_now,
    save_changes,
    sign,
    swept,
    take,
    work,
    work_later,
)
from tests.support.racing import at_once

THREE_FILES = {f"{name}.txt": f"{name} one\n{name} two\n" for name in "abc"}
SEND_BACK = {"type": "reject", "redraft": True, "message": "Say why."}


@pytest.fixture
def ref(git_repo):
    return git_repo.open_pull(THREE_FILES)


@pytest.fixture
def review(model, repository, ref):
    return drafted(repository, ref)


def checkpoints():
    with connection.cursor() as cursor:
        cursor.execute("SELECT (SELECT count(*) FROM checkpoints) + (SELECT count(*) FROM checkpoint_blobs)")
        return cursor.fetchone()[0]


def test_with_no_model_the_analysers_still_review(waiting_review):
    assert (waiting_review.status, waiting_review.model) == ("waiting", "")
    assert {each.source for each in waiting_review.approval.proposals.all()} == {"ruff"}


def test_a_model_that_only_reads_never_pauses(model, repository, ref):
    model.script = turns(calls(Call("get_diff")), calls(finish()))
    review = drafted(repository, ref)
    assert (review.status, review.approval, checkpoints()) == ("clean", None, 0)
    assert [file.reviewed for file in review.files.all()] == [True] * 3


def test_proposals_pause_once_and_the_host_has_nothing(review, git_repo, ref):
    assert (review.status, Approval.objects.count(), git_repo.public(ref)) == ("waiting", 1, [])
    assert review.input_tokens > 0


def test_approve_edit_and_reject_post_exactly_the_signed_texts(review, model, lead, git_repo, ref):
    calls_before = len(model.requests)
    sign(lead, review.approval, "approve", edit(body="Mine.\r\nTwo lines."), "reject")
    work()

    assert git_repo.public(ref) == [
        Public("Please check this change to a.txt.", "a.txt", 1),
        Public("Mine.\nTwo lines.", "b.txt", 1),
    ]
    assert (fresh(review).status, len(model.requests), checkpoints()) == ("posted", calls_before, 0)
    assert proposal_states(review.approval)[1].proposal.draft.body == "Please check this change to b.txt."
    decided, posted = logged("approval.decided")[0].facts, logged("review.posted")[0].facts
    assert (decided["commit"], decided["model"]) == (git_repo.head(ref), "openai:loopback")
    assert decided["prompt_version"]
    assert posted["decisions"] == [each["id"] for each in decided["decisions"][:2]]


def test_rejecting_everything_posts_nothing_and_asks_the_model_nothing(review, model, lead, git_repo, ref):
    calls_before = len(model.requests)
    sign(lead, review.approval, "reject", "reject", "reject")
    work()
    assert (fresh(review).status, git_repo.public(ref), len(model.requests)) == ("rejected", [], calls_before)
    assert checkpoints() == 0


def test_an_answer_goes_to_the_model_as_its_tools_result(model, repository, ref, lead):
    model.script = turns(calls(question("Is b temporary?")), calls(comment("Remove b.")))
    review = drafted(repository, ref)
    with pytest.raises(Invalid):
        sign(lead, review.approval, "approve")
    sign(lead, review.approval, {"type": "respond", "message": "Yes, until May."})
    work()
    assert "Yes, until May." in model.requests[-1].said_by("tool")[0]
    assert fresh(review).approval.proposals.get().args["body"] == "Remove b."


def test_what_was_signed_carries_forward_and_waits_for_the_last_round(review, model, lead, git_repo, ref):
    sign(lead, review.approval, edit(body="My own words."), SEND_BACK, "reject")
    work()
    assert (fresh(review).status, git_repo.public(ref)) == ("waiting", [])
    assert "Say why." in model.requests[-1].text
    assert "My own words." not in model.requests[-1].text

    sign(lead, fresh(review).approval)
    work()
    assert [each.body for each in git_repo.public(ref)] == ["My own words.", "Redraft 1 for b.txt."]


def test_a_redraft_with_nothing_new_posts_what_was_carried(review, model, lead, git_repo, ref):
    model.script = lambda talk: calls(finish())
    sign(lead, review.approval, "approve", SEND_BACK, "reject")
    work()
    assert (fresh(review).status, len(git_repo.public(ref))) == ("posted", 1)


def test_an_answer_in_prose_reaches_the_lead_before_the_rest_is_posted(review, model, lead, git_repo, ref, client):
    model.script = lambda talk: calls(finish()) if talk.must_call else Reply("You are right, so I withdraw it.")
    sign(lead, review.approval, "approve", SEND_BACK, "reject")
    work()
    assert (fresh(review).status, git_repo.public(ref)) == ("waiting", [])
    client.force_login(lead)
    assert "The model answers your note: You are right" in client.get(review.get_absolute_url()).text

    sign(lead, fresh(review).approval, "reject")
    work()
    assert (fresh(review).status, len(git_repo.public(ref))) == ("posted", 1)


def test_nothing_is_posted_when_the_last_round_expires(review, lead, git_repo, ref):
    sign(lead, review.approval, "approve", SEND_BACK, "approve")
    work()
    Approval.objects.filter(status="pending").update(expires_at=timezone.now())
    settling.settle_overdue()
    work()
    assert (fresh(review).status, git_repo.public(ref), checkpoints()) == ("expired", [], 0)


def test_sending_back_is_bounded(review, lead):
    sign(lead, review.approval, "reject", "reject", SEND_BACK)
    work()
    sign(lead, fresh(review).approval, SEND_BACK)
    work()
    with pytest.raises(Invalid, match="used up"):
        sign(lead, fresh(review).approval, SEND_BACK)


def test_a_task_delivered_again_changes_nothing_even_at_a_later_pause(review, model, lead, git_repo, ref):
    sign(lead, review.approval, "approve", SEND_BACK, "approve")
    work()
    before = (fresh(review).approval.digest, len(model.requests))
    for lane in (Lane.POSTS, Lane.DRAFTS):
        queue.schedule(Kind.REVIEW, review.pk, lane=lane)
        work()
    assert (fresh(review).approval.digest, len(model.requests)) == before
    assert (fresh(review).status, git_repo.public(ref)) == ("waiting", [])


def test_a_crash_between_the_pause_and_its_approval_repeats_no_model_call(model, repository, ref, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(pausing, "wait_for_people", lambda *args: exit())
        drafted(repository, ref)
    calls_before = len(model.requests)
    work()
    assert (Review.objects.get().status, len(model.requests)) == ("waiting", calls_before)


def test_many_workers_at_once_post_once(review, lead, git_repo, ref):
    sign(lead, review.approval)
    (message,) = [each for each in swept() if each.kind == Kind.REVIEW]
    at_once(*[lambda: queue.run_next(message)] * 6)
    assert (len(git_repo.public(ref)), len(logged("review.posted"))) == (3, 1)


def test_a_worker_leaves_a_review_that_another_holds(review, lead):
    sign(lead, review.approval)
    with locks.holding(jobs(Kind.REVIEW).get().line):
        run_now(Kind.REVIEW)
    assert fresh(review).status == "waiting"


def test_the_posting_lane_never_calls_the_model(model, repository, ref):
    review = ask(repository, ref)
    (message,) = [each for each in swept() if each.kind == Kind.REVIEW]
    take(message._replace(lane=Lane.POSTS))
    assert (fresh(review).status, model.requests) == ("queued", [])


def test_asking_twice_at_once_makes_one_review(repository, ref):
    first, second = at_once(lambda: ask(repository, ref), lambda: ask(repository, ref))
    assert first == second == Review.objects.get()


def test_a_failed_model_ends_failed_and_a_retry_carries_on(model, repository, git_repo, lead, viewer):
    working, model.script = model.script, lambda talk: Reply(fault="safety")
    review = drafted(repository, git_repo.open_pull({"a.txt": "one\n"}))
    assert (review.status, bool(review.error), len(logged("review.failed"))) == ("failed", True, 1)

    model.script = working
    with pytest.raises(Forbidden):
        actions.retry_review(actor=viewer, review_id=review.pk)
    actions.retry_review(actor=lead, review_id=review.pk)
    work()
    assert (fresh(review).status, fresh(review).error) == ("waiting", "")


def test_a_review_that_keeps_killing_its_worker_fails(repository, ref):
    review = ask(repository, ref)
    review.change(starts=running.MAX_STARTS)
    work()
    assert "died" in fresh(review).error


def test_withdrawing_cancels_the_approval(review, lead):
    actions.withdraw_review(actor=lead, review_id=review.pk)
    work()
    with pytest.raises(Conflict) as refused:
        sign(lead, review.approval)
    assert (refused.value.code, fresh(review).status, checkpoints()) == ("cancelled", "cancelled", 0)


def test_while_posting_is_paused_a_decision_waits(review, lead, git_repo, ref):
    site = SiteSettings.objects.create(posting_paused=True)
    sign(lead, review.approval)
    work()
    assert (fresh(review).status, git_repo.public(ref)) == ("posting", [])
    assert "paused" in fresh(review).note

    site.posting_paused = False
    site.save()
    work_later()
    assert len(git_repo.public(ref)) == 3


def test_a_text_altered_in_the_database_is_not_posted(review, lead, git_repo, ref):
    sign(lead, review.approval)
    with connection.cursor() as cursor:
        cursor.execute("SET session_replication_role = replica")
        cursor.execute("UPDATE audit_text SET content = 'Unsigned.' WHERE content LIKE '%b.txt.'")
        cursor.execute("RESET session_replication_role")
    work()
    assert (fresh(review).status, git_repo.public(ref)) == ("failed", [])


def test_a_repositorys_new_team_takes_over_what_waits(review, repository, lead, outsider):
    repository.team = outsider.memberships.get().team
    save_changes(repository)
    with pytest.raises(NotFound):
        sign(lead, review.approval)
    assert sign(outsider, review.approval).status == "decided"


def test_a_rejected_finding_does_not_come_back_when_a_push_moves_its_line(model, repository, git_repo, lead):
    def on_the_risky_line(talk):
        (line,) = [number for number, text in talk.added_lines["a.txt"] if text == "risky call"]
        return calls(finish()) if talk.turn else calls(comment(f"Risky, wording {line}.", path="a.txt", line=line))

    model.script = on_the_risky_line
    ref = git_repo.open_pull({"a.txt": "risky call\n"})
    sign(lead, drafted(repository, ref).approval, "reject")
    work()
    git_repo.push(ref, {"a.txt": "new\nlines\nrisky call\n"})

    again = drafted(repository, ref)
    assert again.status == "clean"
    assert "rejected" in again.held_back.get().reason.lower()


def test_what_was_approved_but_never_posted_is_proposed_again(review, repository, git_repo, ref, lead):
    sign(lead, review.approval)
    git_repo.push(ref, {"d.txt": "d\n"})
    work()
    work_later()
    assert fresh(review).status == "stale"
    assert Review.objects.get(status="waiting").approval.proposals.count() == 4


def test_lessons_reach_the_model(model, repository, ref, lead):
    add_lesson(actor=lead, repository=repository, text="Do not ask for docstrings in tests.")
    drafted(repository, ref)
    assert "Do not ask for docstrings in tests." in model.requests[0].text
    assert len(logged("lesson.added")) == 1


def test_unstorable_characters_in_a_change_are_stored_safely(model, repository, git_repo):
    model.script = turns(calls(comment("Odd \x00 and \ud800.", path="a.txt", line=1)))
    review = drafted(repository, git_repo.open_pull({"a.txt": b"x" * 9000 + b"\x00\xff\n"}, title="Caf\xe9"))
    assert review.status == "waiting"


def test_purging_cancels_and_forgets(review):
    purge(review)
    assert (fresh(review).status, checkpoints()) == ("cancelled", 0)
    assert {file.patch for file in review.files.all()} == {""}


def test_retention_drops_the_diffs_of_ended_reviews_only(review, repository, git_repo, lead):
    waiting = drafted(repository, git_repo.open_pull({"z.txt": "z\n"}))
    sign(lead, review.approval)
    work()
    SiteSettings.objects.create(keep_diffs_days=0)
    apply_retention()
    assert [bool(each.files.first().patch) for each in (review, waiting)] == [False, True]


def test_settled_approvals_move_with_their_repository(review, repository, lead, outsider, api):
    sign(lead, review.approval)
    repository.team = outsider.memberships.get().team
    save_changes(repository)
    address = f"/api/v1/approvals/{review.approval_id}/"
    assert [api(who).get(address).status_code for who in (lead, outsider)] == [404, 200]


class TestOneLocalCommitUnderSeveralNames:
    def ask(self, repository, base, head):
        return actions.request_review(actor=None, repository=repository, base=base, head=head)

    def test_it_has_one_review_under_way(self, review, repository, git_repo, ref):
        git_repo.git("tag", "v1", review.head_sha)
        names = [("refs/heads/main", f"refs/heads/{ref.head_ref}"), ("main", review.head_sha), (review.base_sha, "v1")]
        assert {self.ask(repository, *each) for each in names} == {review}
        git_repo.commit("main", {"z.txt": "z\n"})
        assert self.ask(repository, "main", review.head_sha) == review

    def test_a_branch_keeps_its_history_under_its_full_name(self, review, repository, ref, lead):
        actions.withdraw_review(actor=lead, review_id=review.pk)
        assert self.ask(repository, "refs/heads/main", f"refs/heads/{ref.head_ref}").pull == review.pull

    def test_a_push_starts_no_second_review_of_it(self, review, repository, git_repo, ref):
        by_commit = self.ask(repository, "main", git_repo.push(ref, {"d.txt": "d\n"}))
        observing.sync(repository, review.pull.ref)
        assert list(Review.objects.filter(status__in=Review.UNDER_WAY)) == [by_commit]

    def test_a_retry_starts_no_second_review_of_it(self, review, repository, lead):
        review.change(status="failed")
        self.ask(repository, "main", review.head_sha)
        with pytest.raises(Conflict, match="under way"):
            actions.retry_review(actor=lead, review_id=review.pk)

    def test_against_another_base_it_is_another_change(self, review, repository, git_repo, ref):
        head = git_repo.push(ref, {"d.txt": "d\n"})
        assert self.ask(repository, "main", head) != self.ask(repository, review.head_sha, head)
