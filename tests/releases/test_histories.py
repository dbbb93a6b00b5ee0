"""Awkward histories. None lets a range pass with something that nobody answered for, or fails an honest one."""

from datetime import timedelta

import pytest
from django.utils import timezone

from reviews.errors import Forbidden
from reviews.releases.exceptions import explain_exception
from reviews.releases.ranges import release_of
from reviews.repositories.models import Repository
from tests.releases.test_record import finds_nothing, local, mode, on_github
from tests.support.pipeline import connect, poll, work_later
from tests.support.record import approve, approved, catch_up, landing_of, review_of

__all__ = ["finds_nothing", "local", "mode"]
pytestmark = pytest.mark.slow


def told(repository, since="", to="main"):
    release = release_of(repository, since, to)
    return release.passed, [row.outcome for row in reversed(release.rows)]


@on_github
def test_git_pull_and_push_does_not_hide_an_open_exception(gated, repo, lead):
    start = repo.base
    own = repo.push_to("main", {"door.txt": "open\n"}, by="lead")
    catch_up(gated)
    mine = repo.git.commit("mine", {"a.txt": "one\n"}, parent=start)
    pulled = repo.git.commit("mine", {}, merge=own, tree=repo.git.merged_tree(mine, own))
    repo.move_branch("main", pulled, by="author")
    catch_up(gated)
    approve(lead, review_of(pulled))
    assert landing_of(own).is_open
    assert not told(gated, start)[0]


@on_github
def test_two_fast_forwards_do_not_hide_an_open_exception(gated, repo, lead):
    start = repo.base
    catch_up(gated)
    refs = [repo.open_pull({name: "one\n"}) for name in ("a.txt", "b.txt")]
    repo.push_to("main", {"door.txt": "open\n"})
    for ref in refs:
        repo.update_branch(ref)
        repo.land(approved(gated, repo, lead, None, branch=ref.head_ref), "fast-forward")
        catch_up(gated)
        assert not told(gated, start)[0], f"after {ref.head_ref}: {told(gated, start)}"


@on_github
def test_a_branch_cut_part_way_through_a_rebase_does_not_pass(gated, repo, lead):
    start = repo.base
    catch_up(gated)
    ref = approved(gated, repo, lead, {"door.txt": "open\n"}, {"door.txt": None, "a.txt": "one\n"})
    step = repo.git.git("rev-parse", repo.land(ref, "rebase") + "^")
    catch_up(gated)
    repo.protect("release")
    repo.move_branch("release", step)
    catch_up(gated)
    tip = repo.land(approved(gated, repo, lead, {"b.txt": "one\n"}, base="release"), "squash")
    catch_up(gated)
    assert repo.entry(tip, "door.txt")
    assert not told(gated, start, "release")[0]


@on_github
def test_a_branch_protected_later_does_not_hide_an_open_exception_of_main(gated, repo, lead):
    repo.push_to("main", {"door.txt": "open\n"})
    repo.push_to("stable", {"version.txt": "1\n"})
    catch_up(gated)
    repo.protect("stable")
    repo.push_to("scratch", {"x.txt": "1\n"})
    catch_up(gated)
    repo.land(approved(gated, repo, lead, {"b.txt": "one\n"}, base="stable"), "squash")
    catch_up(gated)
    assert not told(gated, "", "stable")[0]


def test_the_first_push_to_an_empty_repository_is_on_record(transactional_db, team, git_repo):
    git_repo.delete_branch("main")
    repository = connect(team, git_repo, gate="sign-off")
    catch_up(repository)
    git_repo.commit("main", {"door.txt": "open\n"}, parent="")
    catch_up(repository)
    assert repository.commits.count() == 1


@on_github
@pytest.mark.parametrize("mode", ["findings"])
def test_a_gate_that_is_loosened_afterwards_does_not_excuse_a_merge_past_it(gated, repo):
    Repository.objects.update(created_at=timezone.now() - timedelta(hours=1))
    ref = repo.open_pull({"door.txt": "open\n"})
    repo.land(ref, "squash")
    repo.pulls[ref.number].merged_at = f"{timezone.now() - timedelta(minutes=1):%Y-%m-%dT%H:%M:%SZ}"
    Repository.objects.update(mode="on-request")
    catch_up(gated)
    assert told(gated) == (False, ["not_reviewed"])


def test_whoever_wrote_a_branch_that_was_merged_by_hand_has_contributed(local, git_repo, senior):
    git_repo.commit("side", {"door.txt": "open\n"}, parent="main", by="senior")
    git_repo.commit("side", {"a.txt": "one\n"})
    senior.host_login = "senior"
    senior.save()
    sha = git_repo.move_branch("main", git_repo.landing("side", "main", "merge", "admin"))
    catch_up(local)
    with pytest.raises(Forbidden):
        explain_exception(actor=senior, repository_id=local.pk, sha=sha, reason="It is mine.")


def test_a_local_approval_for_an_unrecorded_branch_does_not_count(local, git_repo, lead):
    git_repo.move_branch("scratch", git_repo.tip("main"))
    git_repo.move_branch(
        "main", git_repo.land(approved(local, git_repo, lead, {"b.txt": "1\n"}, base="scratch"), "squash")
    )
    assert told(local) == (False, ["direct_push"])


def test_a_local_branch_that_is_rebased_and_fast_forwarded_keeps_its_approval(local, git_repo, lead):
    ref = approved(local, git_repo, lead, {"a.txt": "one\n"})
    base = git_repo.push_to("main", {"b.txt": "one\n"})
    catch_up(local)
    git_repo.rebase(ref)
    git_repo.land(ref, "fast-forward")
    catch_up(local)
    assert told(local, base) == (True, ["signed"])


def test_a_local_branch_that_catches_up_after_its_merge_keeps_its_approval(local, git_repo, lead):
    ref = approved(local, git_repo, lead, {"a.txt": "one\n"})
    git_repo.move_branch(ref.head_ref, git_repo.land(ref, "merge"))
    catch_up(local)
    assert told(local) == (True, ["signed"])


@on_github
def test_a_clean_merge_with_two_merge_bases_is_not_altered(gated, repo, lead):
    git = repo.git
    left, right = repo.push_to("release", {"x.txt": "1\n"}), repo.push_to("main", {"y.txt": "1\n"})
    tree = git.merged_tree(left, right)
    repo.move_branch("main", git.commit("one", {}, parent=right, merge=left, tree=tree))
    repo.move_branch("release", git.commit("two", {}, parent=left, merge=right, tree=tree))
    repo.push_to("main", {"y.txt": "2\n"})
    repo.push_to("release", {"x.txt": "2\n"})
    catch_up(gated)
    sha = repo.land(approved(gated, repo, lead, None, branch="release"), "merge")
    catch_up(gated)
    assert landing_of(sha).outcome == "signed"


@on_github
def test_an_empty_commit_can_be_approved_and_polled(gated, repo, lead):
    sha = repo.push_to("main", {})
    catch_up(gated)
    poll(gated)
    approve(lead, review_of(sha))
    work_later()
    assert not landing_of(sha).is_open


def test_a_local_history_that_was_rewritten_and_pruned_is_still_followed(local, git_repo):
    start = git_repo.tip("main")
    git_repo.push_to("main", {"secret.txt": "one\n"})
    catch_up(local)
    git_repo.move_branch("main", start)
    sha = git_repo.land(git_repo.open_pull({"a.txt": "one\n"}), "merge")
    git_repo.git("reflog", "expire", "--expire=now", "--all")
    git_repo.git("gc", "--quiet", "--prune=now")
    catch_up(local)
    assert local.commits.filter(sha=sha).exists(), Repository.objects.get().record.error
