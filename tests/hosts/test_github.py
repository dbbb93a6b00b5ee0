"""GitHub's own limits and traps, on a fake that is held to GitHub's OpenAPI description."""

import time
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

from agent.contract import Check
from agent.diff.parse import parse_diff
from reviews.hosts.connect import connect
from reviews.hosts.github import app
from reviews.hosts.protocol import CommitStatus, Credential, HostRefused, HostUnavailable, OutgoingReview, Verdict
from tests.hosts.samples import CHANGE, FILES, REVIEW, as_public, comment, publish
from tests.support.fake_forge import USER_IDS
from tests.support.fake_github import ALL_PERMISSIONS, APP_USER_ID
from tests.support.flaky_proxy import ALWAYS

LONG_AGO = "2020-01-01T00:00:00Z"


@pytest.fixture
def repo(github):
    return github.create_repo(FILES)


@pytest.fixture
def pull(repo):
    return repo.host().fetch_pull(repo.open_pull(CHANGE))


def with_token(repo, **grant):
    return connect(repo.location, Credential(repo.forge.issue_token(**grant)))


def read_diff(repo, files):
    diff = repo.host().fetch_diff(repo.host().fetch_pull(repo.open_pull(files)))
    return {file.path: file for file in parse_diff(diff.text)}, diff


def test_over_300_files_that_a_rewound_base_brings_back_are_not_taken_for_all(repo):
    start = repo.base
    repo.commit_to_main({f"{n}.py": "x\n" for n in range(300)})
    ref = repo.open_pull(CHANGE)
    repo.rewind_main(start)

    diff = repo.host().fetch_diff(repo.host().fetch_pull(ref))

    assert (len(parse_diff(diff.text)), diff.unlisted) == (300, 1)


def test_over_300_files_are_read_by_pages(repo):
    awkward = {'x b/"é"\t.py': "x\n", "gone.txt": None, "old.txt": None, "new name.txt": FILES["old.txt"]}

    files, diff = read_diff(repo, {**{f"{n}.py": f"x = {n}\n" for n in range(301)}, **CHANGE, **awkward})

    assert (len(files), diff.gaps, diff.unlisted) == (305, {}, 0)
    assert [line.text for line in files["app.py"].span("new", 2, 3)] == ["2", "2.5"]
    assert [files[path].status for path in ('x b/"é"\t.py', "gone.txt")] == ["added", "deleted"]
    assert (files["new name.txt"].status, files["new name.txt"].old_path) == ("renamed", "old.txt")


def test_over_20000_lines_are_read_by_pages_and_the_gaps_reported(repo):
    files, diff = read_diff(repo, {"huge.txt": "x\n" * 20_001, "logo.png": b"\0\1", **CHANGE})

    assert (files["app.py"].added, files["huge.txt"].hunks) == (2, ())
    assert "too large" in diff.gaps["huge.txt"]
    assert set(diff.gaps) == {"huge.txt", "logo.png"}


def test_files_past_the_3000_that_github_lists_are_counted(repo):
    files, diff = read_diff(repo, {f"{n}.py": "x\n" for n in range(3002)})

    assert (len(files), diff.unlisted) == (3000, 2)


def test_a_file_over_a_megabyte_and_a_truncated_tree_are_read_whole(repo):
    added = {"big.txt": "x" * (2**20 + 1), **{f"a/{folder}/{n}": "x\n" for folder in "bc" for n in range(5)}}
    head = repo.head(repo.open_pull(added))
    repo.tree_limit = 9

    assert len(repo.host().read_file(head, "big.txt")) == 2**20 + 1
    assert set(repo.host().list_files(head)) == {*FILES, *added} - {"link"}


def test_check_runs_count_as_well_as_statuses_unless_the_token_cannot_see_them(repo, pull):
    blind = with_token(repo, permissions={"statuses": "read"})
    assert [check.state for check in blind.fetch_checks(pull)] == ["unknown"]
    repo.set_status(pull.ref, "deploy", "passed")
    repo.set_check_run(pull.ref, "tests", "completed", "timed_out")
    repo.set_check_run(pull.ref, "docs", "completed", "skipped")
    repo.set_check_run(pull.ref, "lint", "in_progress")

    states = {check.name: check.state for check in repo.host().fetch_checks(pull)}

    assert states == {"deploy": "passed", "tests": "failed", "docs": "passed", "lint": "pending"}
    assert [check.state for check in blind.fetch_checks(pull)] == ["passed", "unknown"]


def test_a_token_that_cannot_read_checks_reads_the_newest_workflow_runs(repo, pull):
    repo.set_workflow_run(pull.ref, "CI", "completed", "success", suite=1)
    repo.set_workflow_run(pull.ref, "CI", "completed", "failure", suite=2)

    host = with_token(repo, permissions={"statuses": "read", "actions": "read"})

    assert host.fetch_checks(pull) == [Check("CI", "failed")]


@pytest.mark.parametrize(("workflow", "states"), [(1, ["passed"]), (2, ["failed", "passed"])])
def test_a_later_run_replaces_a_failed_one_of_the_same_workflow(repo, pull, workflow, states):
    for suite, of, conclusion in ((1, 1, "failure"), (2, workflow, "success")):
        repo.set_workflow_run(pull.ref, "CI", "completed", conclusion, suite, of)
        repo.set_check_run(pull.ref, "tests", "completed", conclusion, suite)

    assert [check.state for check in repo.host().fetch_checks(pull)] == states
    without_workflows = with_token(repo, permissions=ALL_PERMISSIONS)
    assert [check.state for check in without_workflows.fetch_checks(pull)] == ["passed", "unknown"]


@pytest.mark.parametrize("more", [{}, {"actions": "read"}])
def test_ci_is_pending_while_a_workflow_has_jobs_to_come(repo, pull, more):
    host = with_token(repo, permissions=ALL_PERMISSIONS | more)
    repo.set_check_run(pull.ref, "build", "completed", "success")
    repo.set_workflow_run(pull.ref, "CI", "in_progress")
    assert [check.state for check in host.fetch_checks(pull)] == ["passed", "pending"]

    repo.set_workflow_run(pull.ref, "CI", "completed", "success")

    assert host.fetch_checks(pull) == [Check("build", "passed")]


def test_an_app_can_write_statuses_as_soon_as_it_is_allowed_to(repo):
    host = connect(repo.location, repo.install_app())
    assert not host.can_write_statuses()

    repo.install_app(ALL_PERMISSIONS | {"statuses": "write"})

    assert (host.can_write_statuses(), repo.status_log) == (True, [])


@pytest.mark.parametrize("checks", ["read", "write"])
def test_an_app_submits_a_check_run_a_day_so_that_a_ruleset_can_name_it(repo, pull, checks, monkeypatch):
    host = connect(repo.location, repo.install_app(ALL_PERMISSIONS | {"statuses": "write", "checks": checks}))
    for state in ("pending", "failure"):
        host.set_status(pull.head_sha, CommitStatus(state, "", ""))
    assert (repo.gate(pull.ref), repo.offers_app_as_source()) == ("failure", checks == "write")
    assert host.fetch_checks(pull) == []

    monkeypatch.setattr("reviews.hosts.github.host.time", SimpleNamespace(time=lambda: time.time() + 25 * 3600))
    host.set_status(pull.head_sha, CommitStatus("success", "", ""))

    runs = [(run["name"], run["conclusion"]) for run in repo.check_runs.get(pull.head_sha, [])]
    assert runs == [("Countersign App", "neutral")] * (2 if checks == "write" else 0)


def test_a_merge_queue_is_read_from_its_branches(repo, pull):
    refs = [repo.open_pull({"b.txt": "b\n"}), pull.ref, repo.open_pull({"c.txt": "c\n"})]
    commits = [repo.enqueue(ref) for ref in refs]

    entries = {each.number: (each.sha, each.ahead) for each in repo.host().queue_entries()}

    assert entries == {2: (commits[0], set()), 1: (commits[1], {2}), 3: (commits[2], {1, 2})}


def test_merges_are_read_no_further_back_than_asked(github, repo, pull):
    repo.merge(pull.ref)
    merged = repo.pulls[1]
    for number in range(2, 60):
        ref = replace(merged.ref, number=number)
        repo.pulls[number] = replace(merged, ref=ref, merged_at=LONG_AGO, updated_at=LONG_AGO)
    repo.pulls[2].updated_at = merged.updated_at  # Someone commented on it.
    before = len(github.requests)

    assert [listed.ref for listed in repo.host().merged_pulls(pull.created_at)] == [pull.ref]
    assert len(github.requests) - before == 2


def test_an_error_that_is_not_about_the_verdict_does_not_drop_it(github, proxy):
    repo = github.create_repo(FILES, name="approvals")
    pull = repo.host().fetch_pull(repo.open_pull(CHANGE))
    proxy.refuse(422, {"message": "An internal error occurred."}, method="POST")

    with pytest.raises(HostRefused):
        publish(repo.host(proxy), pull, replace(REVIEW, verdict=Verdict.REQUEST_CHANGES))
    assert repo.public(pull.ref) == []


def test_polling_reads_every_page_and_knows_bots(repo, pull):
    first = repo.pulls[1]
    for number in range(2, 103):
        repo.pulls[number] = replace(first, ref=replace(first.ref, number=number), author="updater")

    assert [listed.author_is_bot for listed in repo.host().open_pulls()] == [False] + [True] * 101


def test_our_review_is_found_on_the_last_page(repo, pull):
    for number in range(101):
        repo.review_as("author", pull.ref, f"Number {number}")

    posted = publish(repo.host(), pull)

    assert repo.host().find_review(pull, REVIEW.marker) == posted


def test_a_range_is_sent_as_one(repo, pull):
    publish(repo.host(), pull)

    sent = repo.pulls[1].posts[0]["comments"][-1]
    assert (sent["start_line"], sent["line"], sent["start_side"]) == (2, 3, "RIGHT")


def test_a_review_that_github_cannot_take_is_refused_whole(repo, pull):
    with pytest.raises(HostRefused, match="65,536"):
        publish(repo.host(), pull, OutgoingReview("cs-1", "Summary", [comment("x" * 65_537, new=2)]))

    assert repo.public(pull.ref) == []


def test_a_review_published_in_spite_of_a_422_counts_as_posted(repo, pull):
    repo.keeps_on_422 = len(REVIEW.comments)

    assert publish(repo.host(), pull).complete
    assert Counter(repo.public(pull.ref)) == as_public(REVIEW)


@pytest.mark.parametrize("kept", [0, 2])
def test_a_review_published_in_part_is_finished_with_only_what_it_lacks(repo, pull, proxy, kept):
    host, repo.keeps_on_422 = repo.host(proxy), kept
    proxy.store_then(502, path="/comments$")

    for _ in range(2):
        with pytest.raises(HostUnavailable):
            publish(host, pull)
        assert not host.find_review(pull, REVIEW.marker).complete
    publish(host, pull)

    assert Counter(repo.public(pull.ref)) == as_public(REVIEW)
    assert host.find_review(pull, REVIEW.marker).complete
    [seen] = host.own_reviews(pull)
    assert [found.body for found in seen.comments] == [sent.body for sent in REVIEW.comments]


def test_a_pending_review_is_removed_only_if_it_is_ours(repo, pull):
    repo.review_as("bot", pull.ref, "Broken\n\n<!-- countersign:cs-1 0/4 -->", "PENDING")
    publish(repo.host(), pull)
    assert Counter(repo.public(pull.ref)) == as_public(REVIEW)

    repo.review_as("bot", pull.ref, "A person's draft", "PENDING")
    with pytest.raises(HostRefused, match="one pending review"):
        publish(repo.host(), pull, replace(REVIEW, marker="cs-2"))
    assert repo.pulls[1].posts[-1]["body"] == "A person's draft"


def test_plain_comments_by_our_account_are_listed(repo, pull):
    repo.comment_as("bot", pull.ref, "By hand.")
    repo.comment_as("author", pull.ref, "Thanks.")

    assert [(seen.marker, seen.summary) for seen in repo.host().own_reviews(pull)] == [(None, "By hand.")]


@pytest.mark.parametrize(
    ("grant", "lacking"),
    [
        ({"scopes": "public_repo, read:org"}, "scope `repo`"),
        ({"permissions": {"pull_requests": "read", "contents": "read"}}, r"Pull requests \(write\), Commit statuses"),
        ({"permissions": {"pull_requests": "write", "statuses": "read"}}, r": Contents \(read\)\.$"),
    ],
)
def test_what_a_token_lacks_is_named(repo, grant, lacking):
    with pytest.raises(HostRefused, match=lacking):
        with_token(repo, **grant).check_access()


def test_a_fine_grained_token_with_enough_is_accepted_unless_the_repository_is_archived(repo):
    host = with_token(repo, permissions={"pull_requests": "write", "contents": "read", "statuses": "read"})
    assert host.check_access() == "bot#11"

    repo.archived = True

    with pytest.raises(HostRefused, match="archived"):
        host.check_access()


def test_a_rate_limit_on_check_runs_is_not_taken_for_a_missing_permission(repo, pull, proxy):
    proxy.refuse(403, {"message": "You have exceeded a secondary rate limit"}, path="check-runs", times=ALWAYS)

    with pytest.raises(HostUnavailable):
        repo.host(proxy).fetch_checks(pull)


def tokens_made(github, repo):
    return sum(request.path.endswith(f"/{repo.id}/access_tokens") for request in github.requests)


def test_an_app_posts_under_its_own_account_with_one_token_an_hour(github, repo, pull, monkeypatch):
    host = connect(repo.location, repo.install_app())

    assert host.check_access() == f"review-app[bot]#{APP_USER_ID}"
    posted = publish(host, pull)

    assert Counter(repo.public(pull.ref)) == as_public(REVIEW)
    assert repo.host().find_review(pull, REVIEW.marker) is None
    assert tokens_made(github, repo) == 1
    later = time.time() + app.TOKEN_SECONDS
    monkeypatch.setattr(time, "time", lambda: later)
    monkeypatch.setattr(github, "_check_app_signature", lambda token: None)  # Its clock has not moved.
    assert host.find_review(pull, REVIEW.marker) == posted
    assert tokens_made(github, repo) == 2


def test_an_apps_withdrawn_token_is_replaced(github, repo, pull):
    key = repo.install_app()
    host = connect(repo.location, replace(key, secret=key.secret.replace("\n", "\\n")))
    host.fetch_pull(pull.ref)
    github.tokens.popitem()

    with pytest.raises(HostUnavailable):
        host.fetch_pull(pull.ref)
    assert host.fetch_pull(pull.ref) == pull


@pytest.mark.parametrize(
    ("permissions", "change", "cause"),
    [
        (None, {}, "not installed on acme/"),
        ({"pull_requests": "read", "contents": "read", "statuses": "read"}, {}, r"Pull requests \(write\), Checks"),
        (ALL_PERMISSIONS, {"app_id": "78"}, "does not accept this private key for App 78"),
        (ALL_PERMISSIONS, {"secret": "a-token"}, "must hold the whole of the App's private key"),
        (ALL_PERMISSIONS, {"app_id": ""}, "add --app-id"),
    ],
)
def test_what_is_wrong_with_an_app_is_named(repo, permissions, change, cause):
    with pytest.raises(HostRefused, match=cause):
        connect(repo.location, replace(repo.install_app(permissions), **change)).check_access()


def test_threads_are_read_by_pages_and_resolving_needs_its_own_permission(repo, pull):
    repo.add_review(repo.pulls[1], USER_IDS["author"], "", [{"path": "app.py", "line": 2, "body": "Mine."}] * 100)
    repo.keeps_on_422 = 2  # The other two are then sent alone.
    with pytest.raises(HostUnavailable):
        publish(repo.host(), pull)
    publish(repo.host(), pull)
    repo.allow_statuses()
    repo.resolve_as_author(pull.ref, "A range")

    threads = repo.host().threads(pull)

    assert [(each.comment.body, each.resolved) for each in threads] == [
        (sent.body, "A range" in sent.body) for sent in REVIEW.comments
    ]
    assert not with_token(repo, permissions=ALL_PERMISSIONS).resolve(pull, threads[0])
