import shutil
from dataclasses import replace

import pytest
from django.utils import timezone

from reviews.audit.events import Event
from reviews.hosts.protocol import OutgoingReview
from reviews.oversight.erasing import erase
from reviews.oversight.models import PostedSecret
from reviews.oversight.reconciling import reconcile
from reviews.oversight.secret import Secret
from reviews.pulls.outgoing import signed_review
from reviews.teams.models import SiteSettings
from tests.audit.helpers import audit, logged
from tests.support.fake_github import FakeGitHub
from tests.support.fake_gitlab import FakeGitLab
from tests.support.gitea import shared_gitea
from tests.support.model_server import comment
from tests.support.pipeline import BUGGY, connect, drafted, edit, fresh, sign, work
from tests.web.scenes import CART, draft

pytestmark = pytest.mark.slow
__all__ = ["draft"]

IDENTITY = ["-c", "user.name=outsider", "-c", "user.email=outsider@example.invalid"]


@pytest.fixture
def posted(waiting_review, lead):
    rest = ["approve"] * (waiting_review.approval.proposals.count() - 1)
    sign(lead, waiting_review.approval, edit(body="Please reword"), *rest)
    work()
    return fresh(waiting_review)


def kinds():
    return [difference.kind for difference in reconcile().differences]


def found():
    return [(difference.kind, difference.where) for difference in reconcile().differences]


def rewrite_note(git_repo, review, change):
    note = change(git_repo.note(review.head_sha)).encode()
    blob = git_repo.run("hash-object", "-w", "--stdin", stdin=note).decode().strip()
    git_repo.run(*IDENTITY, "notes", "--ref=countersign", "add", "-f", "--allow-empty", "-C", blob, review.head_sha)


def test_what_was_signed_and_posted_agrees_and_the_result_is_logged(posted):
    result = reconcile()
    assert (result.agrees, result.posts) == (True, 1)
    assert [(entry.outcome, entry.facts["posts"]) for entry in logged(Event.RECONCILED)] == [("ok", 1)]


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda note: note.replace("reword", "approve"), "differs"),
        (lambda note: note * 2, "duplicate"),
        (lambda note: "", "missing"),
    ],
)
def test_a_post_changed_on_the_host_is_reported(posted, git_repo, change, kind):
    rewrite_note(git_repo, posted, change)
    assert kinds() == [kind]


def test_a_post_that_nobody_signed_is_reported_whatever_marker_it_bears(waiting_review, repository):
    for marker in ("countersign-unknown", waiting_review.marker):
        repository.host().post_review(waiting_review.as_reviewed, OutgoingReview(marker, "Looks good.", []))
    assert kinds() == ["unsigned", "unsigned"]


def test_a_signed_post_that_the_database_does_not_know_of_is_reported(waiting_review, repository, lead):
    sign(lead, waiting_review.approval)
    repository.host().post_review(waiting_review.as_reviewed, signed_review(fresh(waiting_review)))
    assert kinds() == ["unrecorded"]


def test_what_was_left_out_after_a_restore_since_the_host_had_it_is_no_difference(
    waiting_review, repository, git_repo, lead
):
    rest = ["approve"] * (waiting_review.approval.proposals.count() - 1)
    sign(lead, waiting_review.approval, edit(body="Please reword"), *rest)
    signed = signed_review(fresh(waiting_review))
    forgotten = replace(signed, marker="countersign-forgotten", comments=signed.comments[1:])
    repository.host().post_review(waiting_review.as_reviewed, forgotten)
    SiteSettings.objects.create(restored_at=timezone.now())
    work()
    assert (fresh(waiting_review).status, kinds()) == ("posted", ["unsigned"])
    rewrite_note(git_repo, waiting_review, lambda note: note.replace("reword", "approve"))
    assert kinds() == ["unsigned", "differs"]


def test_our_note_copied_to_another_commit_is_reported(posted, git_repo):
    newer = git_repo.run(*IDENTITY, "commit-tree", "-m", "Newer", f"{posted.head_sha}^{{tree}}").decode().strip()
    git_repo.run(*IDENTITY, "notes", "--ref=countersign", "copy", posted.head_sha, newer)
    (difference,) = reconcile().differences
    assert (difference.kind, difference.url[:12], difference.review) == ("misplaced", newer[:12], str(posted.pk))


@pytest.mark.parametrize("text", ["Looks good.", "Countersign review countersign-made-up"])
def test_a_note_added_by_hand_is_reported_though_nothing_was_ever_reviewed(repository, git_repo, client, auditor, text):
    git_repo.run(*IDENTITY, "notes", "--ref=countersign", "add", "-m", text, "main")
    code, said = audit("reconcile")
    assert (code, said.startswith("app: Posted with no signed decision")) == (1, True)
    client.force_login(auditor)
    assert "<td>app</td>" in client.get("/audit/reconciliation/").text


def test_a_comment_moved_to_other_lines_of_a_note_is_reported(posted, git_repo):
    note = git_repo.note(posted.head_sha)
    assert "run.py:5 " in note
    for place in ("run.py:6 ", "run.py:1-5 ", "run.py:5, before the change "):
        rewrite_note(git_repo, posted, lambda _, place=place: note.replace("run.py:5 ", place))
        assert found() == [("differs", "run.py")]


def test_an_erased_secret_is_reported_until_it_is_cleaned_and_hides_no_other_change(posted, git_repo):
    erase(Secret("reword"))
    assert found() == [("erased", "run.py")]
    rewrite_note(git_repo, posted, lambda note: note.replace("Please reword", "Do reword it"))
    assert found() == [("erased", "run.py")]
    other = signed_review(posted).comments[1].body[:20]
    rewrite_note(git_repo, posted, lambda note: note.replace(other, "Ship it."))
    assert found() == [("differs", "run.py"), ("erased", "run.py")]
    rewrite_note(git_repo, posted, lambda note: note.replace("Ship it.", other).replace("reword", "******"))
    assert (found(), PostedSecret.objects.get().fingerprints) == ([], [])
    rewrite_note(git_repo, posted, lambda note: note.replace(other, "Ship it."))
    assert found() == [("differs", "run.py")]


@pytest.mark.parametrize("cause", ["an earlier release", "a new key"])
def test_without_fingerprints_a_post_is_clean_once_it_says_erased(posted, git_repo, settings, cause):
    erase(Secret("reword"))
    if cause == "a new key":
        settings.SECRET_KEY = "another"
    else:
        PostedSecret.objects.all().delete()
    assert kinds() == ["erased"]
    rewrite_note(git_repo, posted, lambda note: note.replace("reword", "[erased]"))
    assert kinds() == []


def test_the_rest_of_a_summary_is_compared_when_one_part_of_it_is_erased(draft, git_repo, lead):
    review = draft({"cart.js": CART}, *map(comment, ["Explain the rate.", "Rotate zq7leaked42.", "Add some tests."]))
    sign(lead, review.approval)
    work()
    erase(Secret("zq7leaked42"))
    assert found() == [("erased", "the summary")]
    rewrite_note(git_repo, review, lambda note: note.replace("Rotate zq7leaked42.", "(Removed.)"))
    assert found() == []
    rewrite_note(git_repo, review, lambda note: note.replace("Add some tests.", "Merge it."))
    assert found() == [("differs", "the summary")]


def test_a_host_that_cannot_be_read_is_not_agreement(posted, git_repo):
    shutil.rmtree(git_repo.path)
    result = reconcile()
    assert (result.agrees, len(result.unchecked)) == (False, 1)


@pytest.fixture(params=["github", "gitlab", pytest.param("gitea", marks=pytest.mark.slow)])
def hosted(request):
    if request.param == "gitea":
        yield shared_gitea().create_repo()
        return
    with FakeGitHub() if request.param == "github" else FakeGitLab() as server:
        yield server.create_repo()


def test_on_a_code_host_only_what_our_account_posted_unsigned_is_reported(transactional_db, hosted, team, lead):
    repository = connect(team, hosted)
    ref = hosted.open_pull({"run.py": BUGGY})
    review = drafted(repository, ref)
    rest = ["approve"] * (review.approval.proposals.count() - 1)
    sign(lead, review.approval, edit(body="Voilà:\n\n```py\nx = 1 < 2\n```\n"), *rest)
    work()
    hosted.review_as("author", ref, "Thanks.")
    assert (fresh(review).status, kinds()) == ("posted", [])
    hosted.review_as("bot", ref, "Looks good.")
    hosted.review_as("bot", hosted.open_pull({"other.py": "x = 1\n"}), "So does this, which was never reviewed.")
    assert kinds() == ["unsigned", "unsigned"]
