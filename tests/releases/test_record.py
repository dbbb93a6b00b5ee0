"""Every commit that reaches a recorded branch is on record once, with what brought it."""

import hmac
import json
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import IntegrityError, transaction
from django.utils import timezone

from reviews.intake import webhooks
from reviews.jobs.kinds import Kind
from reviews.oversight.crosscheck import check_stored_decisions
from reviews.pulls.models import Merge
from reviews.releases import following
from reviews.releases.coverage import coverage_of
from reviews.releases.following import look
from reviews.releases.models import LandedCommit, Landing, RecordedBranch
from reviews.releases.ranges import release_of
from reviews.repositories.models import Repository
from tests.support.forges import WAYS_TO_LAND
from tests.support.model_server import turns
from tests.support.pipeline import (
    WEBHOOK_SECRET,
    connect,
    drafted,
    give_login,
    jobs,
    logged,
    poll,
    run_now,
    save_changes,
    work_later,
)
from tests.support.racing import at_once
from tests.support.record import approve, approved, catch_up, landing_of

pytestmark = pytest.mark.slow  # Each repeats whole reviews and merges.
on_github = pytest.mark.parametrize("repo", ["github"], indirect=True)
on_fakes = pytest.mark.parametrize("repo", ["github", pytest.param("gitlab", marks=pytest.mark.slow)], indirect=True)


@pytest.fixture
def mode():
    return "sign-off"


@pytest.fixture(autouse=True)
def finds_nothing(model):
    model.script = turns()


@pytest.fixture
def local(transactional_db, team, git_repo, lead, senior):
    give_login(lead, senior)
    return connect(team, git_repo, gate="sign-off")


def outcomes(repository, to="main", since=""):
    return [(row.outcome, row.number) for row in reversed(release_of(repository, since, to).rows)]


def gaps(repository):
    return " ".join(coverage_of(Repository.objects.filter(pk=repository.pk))[0].gaps)


@on_fakes
def test_each_way_of_merging_is_known_for_the_change_that_was_approved(gated, repo, lead):
    expected = []
    for how in WAYS_TO_LAND:
        ref = approved(gated, repo, lead, {f"{how}.txt": "one\n"}, {f"{how}.txt": "two\n"})
        if how != "fast-forward":
            repo.push_to("main", {f"before-{how}.txt": "one\n"})
            expected.append(("direct_push", None))
        # GitLab rebases the merge request and then merges that. Here a poll falls in between, but no review does.
        if (repo.kind, how) == ("gitlab", "rebase-merge"):
            repo.rebase(ref, by="admin")
            poll(gated)
            how = "merge"
        repo.land(ref, how)
        expected += [("signed", ref.number)] * (2 if how in ("rebase", "fast-forward") else 1)
    catch_up(gated)
    catch_up(gated)
    assert outcomes(gated) == expected
    assert len(logged("commit.recorded")) == len(expected)
    assert len(logged("pull.approval_carried")) == (2 if repo.kind == "gitlab" else 0)
    assert not logged("branch.force_pushed")
    with pytest.raises(IntegrityError, match="append-only"), transaction.atomic():
        Landing.objects.update(outcome="signed")


def test_each_way_of_merging_a_local_branch_is_known_though_the_branch_is_deleted(local, git_repo, lead):
    expected = []
    for how in WAYS_TO_LAND:
        ref = approved(local, git_repo, lead, {f"{how}.txt": "one\n"}, {f"{how}.txt": "two\n"})
        if how != "fast-forward":
            git_repo.push_to("main", {f"before-{how}.txt": "one\n"})
            expected.append("direct_push")
        git_repo.land(ref, how)
        git_repo.close(ref)
        poll(local)
        expected += ["signed"] * (2 if how in ("rebase", "fast-forward") else 1)
    catch_up(local)
    assert [outcome for outcome, _ in outcomes(local)] == expected


@on_github
def test_each_entry_of_a_merge_queue_is_its_own_pull_requests(gated, repo, lead):
    refs = [approved(gated, repo, lead, {name: "one\n"}) for name in ("a.txt", "b.txt")]
    for ref in refs:
        repo.enqueue(ref)
    repo.land_queue()
    catch_up(gated)
    assert outcomes(gated) == [("signed", ref.number) for ref in refs]


@on_github
def test_polling_looks_at_a_repository_only_if_github_says_that_it_was_pushed_to(gated, repo):
    catch_up(gated)
    repo.pushed_at = "2020-01-01T00:00:00Z"
    poll(gated)
    assert not jobs(Kind.RECORD).exists()
    sha = repo.push_to("main", {"a.txt": "one\n"})
    poll(gated)
    assert jobs(Kind.RECORD).exists()
    catch_up(gated)
    assert landing_of(sha).outcome == "direct_push"


@on_github
def test_the_record_of_a_quiet_repository_begins_at_its_first_poll(gated, repo):
    Repository.objects.update(first_tips={}, created_at=timezone.now() - timedelta(days=1))
    poll(gated)
    run_now(Kind.RECORD)
    assert RecordedBranch.objects.get().start == repo.base


@on_github
@pytest.mark.parametrize(
    ("event", "branch", "looks"),
    [("push", "main", True), ("push", "new", True), ("push", "scratch", False), ("branch_protection_rule", "", True)],
)
def test_a_webhook_asks_for_a_look_if_it_may_concern_the_record(gated, repo, event, branch, looks):
    repo.push_to("scratch", {"a.txt": "one\n"})
    catch_up(gated)
    body = json.dumps({"ref": f"refs/heads/{branch}"}).encode()
    signature = hmac.digest(WEBHOOK_SECRET.encode(), body, "sha256").hex()
    webhooks.receive(gated.pk, {"X-GitHub-Event": event, "X-Hub-Signature-256": f"sha256={signature}"}, body)
    assert jobs(Kind.RECORD).exists() == looks


@on_github
def test_a_merge_with_more_than_was_approved_is_altered(gated, repo, lead, api, auditor):
    ref = approved(gated, repo, lead, {"a.txt": "one\n"})
    sha = repo.land_altered(ref, {"auth/keys.txt": "open\n"})
    catch_up(gated)
    landing = landing_of(sha)
    assert (landing.outcome, landing.number, landing.approved_by) == ("altered", ref.number, [])
    assert (landing.is_open, Merge.objects.get().outcome) == (True, "signed")
    assert {"author", "admin"} <= set(landing.contributors)
    [listed] = api(auditor).get("/api/v1/audit/merges/").json()["results"]
    assert (listed["outcome"], listed["is_exception"], listed["is_altered"], listed["approved_by"]) == (
        "not_reviewed",
        True,
        True,
        [],
    )

    ref = approved(gated, repo, lead, {"b.txt": "one\n"})
    repo.push(ref, {"b.txt": "one \n"})  # No poll sees it before the merge.
    sha = repo.land(ref, "merge")
    catch_up(gated)
    assert (landing_of(sha).outcome, logged("pull.approval_carried")) == ("not_reviewed", [])


@on_github
def test_a_rewound_base_lets_nothing_unread_in_with_an_approved_change(gated, repo, lead):
    start = repo.base
    repo.push_to("main", {"door.txt": "open\n"})
    ref = approved(gated, repo, lead, {"a.txt": "one\n"})
    repo.move_branch("main", start)
    sha = repo.land(ref, "squash")
    catch_up(gated)
    assert landing_of(sha).outcome == "altered"


@on_github
def test_a_push_of_several_commits_is_one_exception_that_names_the_pusher(gated, repo):
    ref = repo.open_pull({"a.txt": "one\n"}, title="Fixes #7")
    repo.close(ref)
    tip = repo.push(ref, {"b.txt": "two\n"})
    repo.move_branch("main", tip, by="senior")
    other = repo.push_to("main", {"c.txt": "three\n"}, message="APP-12 Mend it, as in acme/docs#3")
    catch_up(gated)
    first, second = landing_of(tip), landing_of(other)
    assert (first.commits.count(), first.pushed_by, second.commits.count()) == (2, "senior", 1)
    assert (first.contributors, second.issues) == (["author@example.invalid", "senior"], ["acme/docs#3", "APP-12"])


@on_fakes
def test_a_force_push_is_logged_and_what_it_brings_is_an_exception(gated, repo):
    start, dropped = repo.base, repo.push_to("main", {"a.txt": "one\n"})
    catch_up(gated)
    repo.move_branch("main", start, by="senior")
    new = repo.push_to("main", {"b.txt": "one\n"})
    catch_up(gated)
    [entry] = logged("branch.force_pushed")
    assert entry.facts == {"branch": "main", "before": dropped, "commit": new, "dropped": 1, "pushed_by": "senior"}
    release = release_of(gated, "", "main")
    assert ([row.sha for row in release.rows], release.branch_events[-1]) == ([new], entry)
    assert landing_of(dropped).is_open


@on_github
def test_a_force_push_between_two_looks_is_taken_from_the_host(gated, repo):
    catch_up(gated)
    other = repo.push_to("other", {"b.txt": "one\n"})
    hidden = repo.push_to("main", {"a.txt": "one\n"})
    repo.move_branch("main", other)
    catch_up(gated)
    assert [each.facts["before"] for each in logged("branch.force_pushed")] == [hidden]


def test_a_rewind_to_a_step_of_a_merged_branch_is_no_way_in(local, git_repo, lead):
    ref = approved(local, git_repo, lead, {"door.txt": "open\n"}, {"door.txt": None, "a.txt": "one\n"})
    git_repo.land(ref, "merge")
    catch_up(local)
    git_repo.move_branch("main", git_repo.heads(ref)[0])
    git_repo.land(approved(local, git_repo, lead, {"b.txt": "one\n"}), "squash")
    assert [outcome for outcome, _ in outcomes(local)] == ["direct_push", "signed"]


def test_a_history_that_is_replaced_whole_is_all_on_record(local, git_repo):
    catch_up(local)
    git_repo.commit("fresh", {"a.txt": "one\n"}, parent="")
    git_repo.move_branch("main", git_repo.commit("fresh", {"b.txt": "one\n"}))
    assert (outcomes(local), len(logged("branch.force_pushed"))) == ([("direct_push", None)] * 2, 1)
    work_later()
    assert [each.changed_paths for each in Landing.objects.earliest("pk").pull.reviews.all()] == [["a.txt"]]


@on_github
def test_a_fast_forward_does_not_hide_a_push_on_a_second_parent(gated, repo, lead):
    catch_up(gated)
    ref = repo.open_pull({"a.txt": "one\n"})
    pushed = repo.push_to("main", {"door.txt": "open\n"})
    repo.update_branch(ref)
    repo.land(approved(gated, repo, lead, None, branch=ref.head_ref), "fast-forward")
    catch_up(gated)
    release = release_of(gated, "", "main")
    assert ([row.outcome for row in release.rows], release.passed) == (["signed"] * 2, False)
    assert pushed[:8] in release.obstacles[0]
    assert (release_of(gated, pushed, "main").passed, logged("branch.force_pushed")) == (True, [])


@on_github
def test_a_commit_is_no_direct_push_while_the_host_may_yet_call_it_a_merge(gated, repo, lead, tmp_path):
    ref = approved(gated, repo, lead, {"a.txt": "one\n"})
    sha = repo.land(ref, "squash")
    pull = repo.pulls[ref.number]
    pull.state, merged_at, pull.merged_at = "open", pull.merged_at, None
    gated.schedule_record()
    run_now(Kind.RECORD)
    assert (LandedCommit.objects.count(), jobs(Kind.RECORD).count()) == (0, 1)
    assert "not on record yet" in gaps(gated) or "has not begun" in gaps(gated)
    pull.state, pull.merged_at = "merged", merged_at
    run_now(Kind.RECORD)
    assert (landing_of(sha).outcome, gaps(gated)) == ("signed", "")

    # These are reported only after the wait, and the last is approved only once it is on the branch.
    exact, altered = (approved(gated, repo, lead, {name: "one\n"}) for name in ("b.txt", "c.txt"))
    unread = repo.open_pull({"d.txt": "one\n"})
    waiting = drafted(gated, unread)
    shas = [repo.land(exact, "squash"), repo.land_altered(altered, {"door.txt": "open\n"}), repo.land(unread, "squash")]
    times = {each.number: repo.pulls[each.number].merged_at for each in (exact, altered, unread)}
    for number in times:
        repo.pulls[number].state, repo.pulls[number].merged_at = "open", None
    catch_up(gated)
    assert [(each.outcome, each.is_open) for each in map(landing_of, shas)] == [("direct_push", True)] * 3
    approve(lead, waiting)
    for number, merged_at in times.items():
        repo.pulls[number].state, repo.pulls[number].merged_at = "merged", merged_at
    poll(gated)
    catch_up(gated)
    closed, still_open, approved_late = map(landing_of, shas)
    assert (closed.closed.how, closed.closed.closed_by) == ("merged", ["lead"])
    assert (still_open.is_open, approved_late.is_open) == (True, True)
    assert [each.pull.reviews.get().is_under_way for each in (closed, still_open)] == [False, True]
    call_command("release", gated.name, shas[0], "--out", str(tmp_path / "release"))  # It verifies its own folder.
    check_stored_decisions()


@on_github
def test_the_record_catches_up_after_being_switched_off_and_says_so_meanwhile(gated, repo, lead):
    ref = approved(gated, repo, lead, {"a.txt": "one\n"})
    catch_up(gated)
    gated.is_active = False
    save_changes(gated)
    for number in range(12):
        repo.push_to("main", {f"{number}.txt": "one\n"})
    repo.land(ref, "squash")
    catch_up(gated)
    assert (LandedCommit.objects.count(), "switched off" in gaps(gated)) == (0, True)
    gated.is_active = True
    save_changes(gated)
    catch_up(gated)
    assert (outcomes(gated), gaps(gated)) == ([*[("direct_push", None)] * 12, ("signed", ref.number)], "")


@on_github
def test_without_mirrors_the_gap_is_named_and_nothing_passes(gated, repo, settings):
    catch_up(gated)
    settings.MIRRORS_MB = 0
    sha = repo.push_to("main", {"a.txt": "one\n"})
    assert (outcomes(gated, sha), release_of(gated, "", sha).passed) == ([("unknown", None)], False)
    assert "Mirrors are switched off" in gaps(gated)


@on_github
def test_a_protected_branch_stays_on_record_when_its_protection_ends(gated, repo):
    old = repo.push_to("stable", {"old.txt": "one\n"})
    repo.push_to("scratch", {"a.txt": "one\n"})
    catch_up(gated)
    repo.protect("stable")
    repo.protect("release", contexts=())
    new = repo.push_to("release", {"new.txt": "one\n"})
    catch_up(gated)
    repo.unprotect("stable")
    later = repo.push_to("stable", {"later.txt": "one\n"})
    catch_up(gated)
    assert set(LandedCommit.objects.values_list("sha", flat=True)) == {new, later}
    assert dict(RecordedBranch.objects.values_list("name", "start")) == {
        "main": repo.base,
        "stable": old,
        "release": repo.base,
    }
    changes = [(each.facts["branch"], each.facts["enforced"]) for each in logged("branch.enforcement_changed")]
    assert changes == [("main", False), ("release", False), ("stable", True), ("stable", False)]

    repo.delete_branch("release")
    catch_up(gated)
    catch_up(gated)
    assert [each.facts for each in logged("branch.deleted")] == [{"branch": "release", "commit": new}]


@on_github
def test_an_approval_for_an_unrecorded_branch_does_not_count_on_a_recorded_one(gated, repo, lead):
    repo.push_to("scratch", {"a.txt": "one\n"})
    catch_up(gated)
    repo.move_branch("main", repo.land(approved(gated, repo, lead, {"b.txt": "one\n"}, base="scratch"), "squash"))
    catch_up(gated)
    assert outcomes(gated) == [("direct_push", None)] * 2


def test_two_looks_at_once_record_each_commit_once(local, git_repo):

    for number in range(4):
        git_repo.push_to("main", {f"{number}.txt": "one\n"})
    at_once(lambda: look(Repository.objects.get()), lambda: look(Repository.objects.get()))
    assert (LandedCommit.objects.count(), len(logged("commit.recorded")), len(logged("branch.record_begun"))) == (
        4,
        4,
        1,
    )


def test_a_look_that_another_has_overtaken_sees_no_force_push(local, git_repo, monkeypatch):
    read = following._heads

    def overtaken(*arguments):
        found = read(*arguments)
        monkeypatch.undo()
        git_repo.push_to("main", {"b.txt": "one\n"})
        look(local)
        return found

    git_repo.push_to("main", {"a.txt": "one\n"})
    monkeypatch.setattr(following, "_heads", overtaken)
    look(local)
    assert (logged("branch.force_pushed"), RecordedBranch.objects.get().tip) == ([], git_repo.tip("main"))
