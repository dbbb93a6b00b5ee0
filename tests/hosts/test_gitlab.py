"""GitLab's own limits and traps, on a fake."""

from collections import Counter

import pytest

from agent.contract import Check
from agent.diff.parse import parse_diff
from reviews.hosts.connect import connect
from reviews.hosts.gitlab.verdicts import ONE_REVIEWER
from reviews.hosts.protocol import (
    CommitStatus,
    Credential,
    HostRefused,
    HostUnavailable,
    OutgoingReview,
    StatusForbidden,
    Verdict,
)
from tests.hosts.samples import CHANGE, FILES, REVIEW, as_public, comment, publish


@pytest.fixture
def repo(gitlab):
    return gitlab.create_repo(FILES, name=f"acme/platform/app{len(gitlab.repos)}")


@pytest.fixture
def host(repo):
    return repo.host()


@pytest.fixture
def pull(repo, host):
    return host.fetch_pull(repo.open_pull(CHANGE))


def test_a_new_merge_request_is_waited_for_and_never_read_as_empty(repo, host):
    repo.preparing = True
    pull = host.fetch_pull(repo.open_pull(CHANGE))

    with pytest.raises(HostUnavailable, match="still preparing"):
        host.fetch_diff(pull)

    repo.preparing = False
    assert pull.base_sha == pull.merge_base == repo.base
    assert "+2.5" in host.fetch_diff(pull).text
    publish(host, pull)
    assert Counter(repo.public(pull.ref)) == as_public(REVIEW)


def test_a_job_left_on_an_old_commit_is_cancelled_and_no_pipeline_is_made_for_that(repo, host, pull):
    repo.allow_statuses()
    host.set_status(pull.head_sha, CommitStatus("pending", "Waiting.", ""), pull.ref.head_ref)
    later = repo.push(pull.ref, {"later.py": "x\n"})

    for sha in (pull.head_sha, pull.head_sha, later):
        host.set_status(sha, CommitStatus("pending", "Replaced.", "", is_abandoned=True), pull.ref.head_ref)

    assert ([job["status"] for job in repo.status_log], len(repo.all_pipelines)) == (["pending", "canceled"], 1)
    assert host.own_statuses(pull.head_sha)["countersign"].state == "pending"


@pytest.mark.parametrize(("has_raw_diffs", "lines", "gaps"), [(True, 9000, []), (False, 0, ["long.txt"])])
def test_a_collapsed_file_is_read_from_the_raw_diff_or_reported(repo, host, has_raw_diffs, lines, gaps):
    repo.has_raw_diffs = has_raw_diffs

    diff = host.fetch_diff(host.fetch_pull(repo.open_pull({"long.txt": "x\n" * 9000, **CHANGE})))

    assert {file.path: file.added for file in parse_diff(diff.text)} == {"app.py": 2, "long.txt": lines}
    assert list(diff.gaps) == gaps


def test_files_are_read_by_pages_and_those_past_the_servers_limit_reported(repo, host):
    repo.max_files = 40

    diff = host.fetch_diff(host.fetch_pull(repo.open_pull({f"{n}.py": f"{n}\n" for n in range(45)})))

    assert (len(parse_diff(diff.text)), diff.unlisted) == (40, 1)


@pytest.mark.parametrize("polled", [False, True])
def test_a_review_of_more_than_sixty_notes_is_finished_in_the_next_minute(repo, host, pull, polled):
    pull = host.open_pulls()[0] if polled else pull
    review = OutgoingReview("cs-1", "Many.", [comment("The same.", new=2)] * 70)

    with pytest.raises(HostUnavailable) as raised:
        publish(host, pull, review)
    assert (raised.value.retry_after, len(repo.public(pull.ref))) == (60, 60)
    assert not host.find_review(pull, review.marker).complete

    repo.note_times.clear()
    repo.push(pull.ref, {"app.py": "rewritten\n"})
    publish(host, pull, review)

    assert Counter(repo.public(pull.ref)) == as_public(review)


@pytest.mark.parametrize("lost", range(5))
def test_whichever_notes_answer_is_lost_each_note_is_posted_once(repo, pull, proxy, lost):
    proxy.store_then_drop(skip=lost)

    with pytest.raises(HostUnavailable):
        publish(repo.host(proxy), pull)
    publish(repo.host(proxy), pull)

    assert Counter(repo.public(pull.ref)) == as_public(REVIEW)


def test_a_refused_note_says_how_much_is_public(repo, pull, proxy):
    review = OutgoingReview("cs-1", "", [comment("Fine.", new=2), comment("Too late.", new=3)])
    proxy.refuse(403, {"message": "The discussion is locked"}, method="POST", skip=1)

    with pytest.raises(HostRefused, match=r"1 of the review's 2 notes are public.*is locked"):
        publish(repo.host(proxy), pull, review)


@pytest.mark.parametrize("text", ["/merge", "Fine.\n\n/Close now", "Fine.\n\r/approve"])
def test_a_quick_action_that_reaches_the_adapter_is_never_sent(repo, host, pull, text):
    with pytest.raises(HostRefused, match="would run as a GitLab command"):
        publish(host, pull, OutgoingReview("cs-1", text, [comment("First.", new=2)]))

    assert (repo.commands_run, repo.public(pull.ref)) == ([], [])


def test_a_slash_that_is_no_command_is_posted_as_it_is(repo, host, pull):
    review = OutgoingReview("cs-1", "Do not /merge yet.\n\\/close\n```c\n// note\n /bin/sh\n```", [])

    publish(host, pull, review)

    assert (repo.commands_run, Counter(repo.public(pull.ref))) == ([], as_public(review))


def test_our_notes_are_found_behind_an_empty_page_and_system_notes_are_not_ours(repo, host, pull):
    for _ in range(100):
        repo.review_as("author", pull.ref, "Hidden", internal=True)
    repo.review_as("bot", pull.ref, "mentioned in issue", system=True)

    posted = publish(host, pull)

    assert host.find_review(pull, REVIEW.marker) == posted
    assert [seen.marker for seen in host.own_reviews(pull)] == [REVIEW.marker]


def test_a_pipeline_that_leaves_no_statuses_counts_only_for_its_own_commit(repo, host, pull):
    repo.add_pipeline(pull.head_sha, pull.ref.head_ref, "failed")["web_url"] = "javascript:alert(1)"
    assert host.fetch_checks(pull) == [Check("pipeline", "failed")]

    repo.push(pull.ref, {"later.py": "x\n"})
    assert host.fetch_checks(host.fetch_pull(pull.ref)) == []


def test_a_read_only_token_is_told_which_scope_it_lacks(gitlab, repo):
    with pytest.raises(HostRefused, match="scope `api`"):
        connect(repo.location, Credential(gitlab.issue_token(scopes=["read_api"]))).check_access()


@pytest.mark.parametrize("kind", ["merge", "train"])
def test_the_pipeline_of_a_merged_result_is_not_charged_to_the_next_push(repo, host, pull, kind):
    repo.add_job(repo.start_pipeline(pull.ref, kind), "unit", "failed")
    assert host.fetch_checks(pull) == [Check("unit", "failed")]

    repo.push(pull.ref, {"later.py": "x\n"})

    assert host.fetch_checks(host.fetch_pull(pull.ref)) == []


@pytest.mark.parametrize("kind", ["head", "merge", "train"])
def test_our_status_joins_the_merge_requests_pipeline_and_never_hides_it(repo, host, pull, kind):
    repo.allow_statuses()

    for branch in (pull.ref.head_ref, ""):  # A new pipeline lacks our status until it is set again.
        pipeline = repo.start_pipeline(pull.ref, kind)
        repo.add_job(pipeline, "unit", "failed")
        host.set_status(pull.head_sha, CommitStatus("success", "Signed.", ""), branch)

        assert [job["name"] for job in repo.jobs(pipeline_id=pipeline["id"])] == ["unit", "countersign"]
        assert repo.head_pipeline(1) == {**pipeline, "status": "failed"}


@pytest.mark.parametrize("has_pipeline", [False, True])
def test_a_forks_merge_request_gets_the_status_in_the_fork_or_the_missing_right_is_named(repo, host, has_pipeline):
    repo.allow_statuses()
    pull = host.fetch_pull(repo.open_pull(CHANGE, fork=True))
    if has_pipeline:
        repo.set_status(pull.ref, "unit", "passed")
    blocked = CommitStatus("failure", "No.", "")
    repo.may_write_fork = False
    with pytest.raises(StatusForbidden, match="Developer role in the fork"):
        host.set_status(pull.head_sha, blocked, pull.ref.head_ref)

    repo.may_write_fork = True
    host.set_status(pull.head_sha, blocked, pull.ref.head_ref)

    assert (repo.gate(pull.ref), repo.head_pipeline(1)["status"]) == ("failure", "failed")
    assert host.fetch_checks(pull) == ([Check("unit", "passed")] if has_pipeline else [])
    assert {pipeline["project_id"] for pipeline in repo.all_pipelines} == {repo.fork_id}


def test_an_open_gate_needs_no_right_in_a_fork_that_has_a_pipeline(repo, host):
    repo.allow_statuses()
    repo.may_write_fork = False
    pull = host.fetch_pull(repo.open_pull(CHANGE, fork=True))
    repo.set_status(pull.ref, "unit", "passed")

    host.set_status(pull.head_sha, CommitStatus("success", "Signed.", ""), pull.ref.head_ref)

    assert (repo.gate(pull.ref), repo.head_pipeline(1)["status"]) == (None, "success")


def test_a_refused_transition_is_done_already_and_a_busy_commit_is_tried_again(repo, pull, proxy):
    repo.allow_statuses()
    waiting = CommitStatus("pending", "Waiting.", "")
    proxy.before(lambda: repo.host().set_status(pull.head_sha, waiting), method="POST")
    repo.host(proxy).set_status(pull.head_sha, waiting)
    assert (repo.gate(pull.ref), len(repo.status_log)) == ("pending", 1)

    proxy.refuse(409, method="POST")
    with pytest.raises(HostUnavailable):
        repo.host(proxy).set_status(pull.head_sha, CommitStatus("success", "Signed.", ""))


@pytest.mark.parametrize("verdict", [Verdict.APPROVE, Verdict.REQUEST_CHANGES])
def test_a_reporter_posts_the_words_without_the_verdict(repo, host, pull, verdict):
    posted = publish(host, pull, OutgoingReview("cs-1", "Signed.", [], verdict))

    assert posted.verdict_refused.startswith("GitLab d")
    assert (len(repo.public(pull.ref)), repo.verdict(pull.ref)) == (1, None)


def test_a_commit_that_came_after_the_signature_is_not_approved(repo, host, pull):
    repo.allow_statuses()
    repo.push(pull.ref, {"later.py": "x\n"})

    assert "newer commit" in publish(host, pull, OutgoingReview("cs-1", "Signed.", [], Verdict.APPROVE)).verdict_refused
    assert repo.verdict(pull.ref) is None


def test_a_request_for_changes_is_lifted_in_the_free_tier_too(repo, host, pull):
    repo.allow_statuses()
    repo.is_paid = False
    posted = publish(host, pull, OutgoingReview("cs-1", "No.", [], Verdict.REQUEST_CHANGES))
    assert repo.verdict(pull.ref) == "request_changes"

    host.lift_verdict(pull, posted.id, "Let through.")

    assert repo.verdict(pull.ref) is None


@pytest.mark.parametrize("is_paid", [False, True])
def test_a_request_for_changes_keeps_a_person_as_reviewer_and_always_ends_our_approval(repo, host, pull, is_paid):
    repo.allow_statuses()
    repo.is_paid, repo.reviewed_by_a_person = is_paid, {1}
    publish(host, pull, OutgoingReview("cs-1", "Yes.", [], Verdict.APPROVE))

    posted = publish(host, pull, OutgoingReview("cs-2", "No.", [], Verdict.REQUEST_CHANGES))

    assert repo.verdict(pull.ref) == ("request_changes" if is_paid else None)
    assert posted.verdict_refused == ("" if is_paid else ONE_REVIEWER)
    assert [note["body"][:3] for note in repo.pulls[1].posts] == ["Yes", "No."]


def test_an_approval_that_is_refused_still_ends_our_request_for_changes(repo, host, pull):
    repo.allow_statuses()
    publish(host, pull, OutgoingReview("cs-1", "No.", [], Verdict.REQUEST_CHANGES))
    repo.pulls[1].author = "bot"

    assert publish(host, pull, OutgoingReview("cs-2", "Yes.", [], Verdict.APPROVE)).verdict_refused
    assert repo.verdict(pull.ref) is None


def test_an_approval_that_our_account_gave_by_hand_is_listed(repo, host, pull):
    repo.approved.add(1)

    assert [(seen.marker, seen.verdict) for seen in host.own_reviews(pull)] == [(None, "approve")]


def test_a_reply_is_never_a_command_and_internal_notes_are_not_read(repo, host, pull):
    publish(host, pull)
    repo.reply_as("admin", pull.ref, "An added line", "Between us.", internal=True)
    thread = host.threads(pull)[0]

    with pytest.raises(HostRefused, match="would run as a GitLab command"):
        host.reply(pull, thread, "/merge", "re-1")
    assert (thread.replies, repo.commands_run) == ((), [])
