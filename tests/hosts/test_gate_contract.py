"""What every adapter for a code host does with statuses, verdicts and merges."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from agent.contract import Check
from reviews.hosts.protocol import (
    CommitStatus,
    HeadMoved,
    HostRefused,
    HostUnavailable,
    OutgoingReview,
    Verdict,
    status_context,
)
from tests.hosts.samples import CHANGE, FILES, HOSTED, REVIEW, as_public, patiently, publish
from tests.support.forges import fresh_name

LINK = "https://portal.example.invalid/reviews/1/"
WAITING = CommitStatus("pending", "Waiting for a lead.", LINK)
SIGNED = CommitStatus("success", "Signed.", LINK)
BLOCKED = CommitStatus("failure", "Changes were requested.", LINK)
APPROVAL = OutgoingReview("cs-2", "Approved.", [], Verdict.APPROVE)
OBJECTION = replace(REVIEW, verdict=Verdict.REQUEST_CHANGES)


@pytest.fixture(scope="module", params=HOSTED)
def repo(request):
    return request.getfixturevalue(request.param).create_repo(FILES)


@pytest.fixture
def host(repo, proxy):
    repo.allow_statuses()
    return repo.host(proxy)


@pytest.fixture
def pull(repo, host):
    return host.fetch_pull(repo.open_pull({**CHANGE, f"{fresh_name()}.txt": "x\n"}))


def writes(proxy):
    return sum(request.method != "GET" for request in proxy.requests)


def seen_verdicts(host, pull):
    return [seen.verdict for seen in host.own_reviews(pull)]


def test_a_status_goes_through_every_state_and_is_never_read_as_ci(repo, host, pull, proxy):
    repo.set_status(pull.ref, "unit", "passed")

    for count, status in enumerate([WAITING, BLOCKED, WAITING, SIGNED, BLOCKED, SIGNED, WAITING], 1):
        for _ in range(2):
            host.set_status(pull.head_sha, status, pull.ref.head_ref)

        assert (repo.statuses(pull.head_sha)["countersign"], writes(proxy)) == (status, count)
        assert list(host.fetch_checks(pull)) == [Check("unit", "passed")]


def test_a_status_that_stays_pending_can_be_reworded(repo, host, pull):
    host.set_status(pull.head_sha, replace(WAITING, description="Drafting. " * 40), pull.ref.head_ref)
    host.set_status(pull.head_sha, WAITING, pull.ref.head_ref)
    assert repo.statuses(pull.head_sha) == {"countersign": WAITING}

    host.set_status(pull.head_sha, replace(WAITING, description="Asked again.", url=""), pull.ref.head_ref)
    assert (repo.gate(pull.ref), list(host.fetch_checks(pull))) == ("pending", [])


def test_each_base_has_a_status_of_its_own_and_one_that_was_overwritten_shows(repo, host, pull):
    wanted = {"countersign": SIGNED, "countersign/main": BLOCKED, status_context("é/" * 120): WAITING}
    wanted[status_context("é/" * 121)] = SIGNED
    repo.set_status(pull.ref, "countersigned", "passed")

    for context, status in wanted.items():
        host.set_status(pull.head_sha, status, pull.ref.head_ref, context, is_new=True)

    assert (host.own_statuses(pull.head_sha, pull.ref.head_ref), len(wanted)) == (wanted, 4)
    assert list(host.fetch_checks(pull)) == [Check("countersigned", "passed")]

    repo.overwrite_status(pull.ref, "countersign/main", "success")
    assert host.own_statuses(pull.head_sha)["countersign/main"].state == "success"


def test_a_status_belongs_to_one_commit_even_in_a_fork(repo, host):
    pull = host.fetch_pull(repo.open_pull(CHANGE, fork=True))
    host.set_status(pull.head_sha, SIGNED, pull.ref.head_ref)
    assert repo.gate(pull.ref) == "success"

    repo.push(pull.ref, {"later.py": "x\n"})

    assert repo.gate(pull.ref) is None


def test_the_right_to_write_statuses_is_found_without_writing_one(repo, host, pull):
    assert host.can_write_statuses()

    repo.allow_statuses(False)

    assert not host.can_write_statuses()
    with pytest.raises(HostRefused):
        host.set_status(pull.head_sha, SIGNED)
    assert repo.statuses(pull.head_sha) == {}


@pytest.mark.parametrize("review", [APPROVAL, OBJECTION], ids=["approve", "request_changes"])
def test_a_verdict_is_the_hosts_own_until_it_is_lifted(repo, host, pull, proxy, review):
    posted = publish(host, pull, review)

    assert (posted.verdict_refused, host.find_review(pull, review.marker)) == ("", posted)
    assert (repo.verdict(pull.ref), seen_verdicts(host, pull)) == (review.verdict, [review.verdict])

    before = writes(proxy)
    for _ in range(2):
        host.lift_verdict(pull, posted.id, "Lifted in Countersign.")

    assert (repo.verdict(pull.ref), seen_verdicts(host, pull), writes(proxy)) == (None, ["comment"], before + 1)
    assert Counter(repo.public(pull.ref)) == as_public(review)


def test_only_a_later_verdict_replaces_an_earlier_one(repo, host, pull):
    objection = publish(host, pull, OBJECTION)
    remark = publish(host, pull, OutgoingReview("cs-3", "A remark.", []))
    host.lift_verdict(pull, remark.id, "There is nothing to lift.")
    assert repo.verdict(pull.ref) == "request_changes"

    publish(host, pull, APPROVAL)
    host.lift_verdict(pull, objection.id, "It no longer stands.")

    assert (repo.verdict(pull.ref), seen_verdicts(host, pull)) == ("approve", ["comment", "comment", "approve"])


def test_a_refused_verdict_goes_out_as_a_comment_and_says_why(repo, host):
    pull = host.fetch_pull(repo.open_pull(CHANGE, by="bot"))
    review = replace(REVIEW, verdict=Verdict.APPROVE)

    posted = publish(host, pull, review)

    assert posted.complete
    assert "your own pull" in posted.verdict_refused or "is the author" in posted.verdict_refused
    assert publish(host, pull, review).verdict_refused
    assert (Counter(repo.public(pull.ref)), repo.verdict(pull.ref)) == (as_public(review), None)
    assert seen_verdicts(host, pull) == ["comment"]


@pytest.mark.parametrize("fault", ["store_then", "refuse"])
def test_a_verdict_whose_request_failed_is_given_once(repo, host, pull, proxy, fault):
    getattr(proxy, fault)(502, method="POST", path="/(reviews|approve)$")

    with pytest.raises(HostUnavailable):
        publish(host, pull, APPROVAL)
    posted = publish(host, pull, APPROVAL)

    assert (posted.verdict_refused, repo.verdict(pull.ref)) == ("", "approve")
    assert Counter(repo.public(pull.ref)) == as_public(APPROVAL)


def test_a_merge_is_listed_with_who_when_and_what_and_can_still_be_reviewed(request, repo):
    repo = request.getfixturevalue(repo.kind).create_repo(FILES)  # The other tests need a `main` without CHANGE.
    repo.allow_statuses()
    host = repo.host()
    pull = host.fetch_pull(repo.open_pull(CHANGE))
    closed = repo.open_pull(CHANGE)
    repo.close(closed)
    assert (pull.merged_by, pull.merged_at, pull.merge_sha) == ("", None, "")
    since = datetime.now(UTC)

    merge_sha = repo.merge(pull.ref)

    for merged in (host.fetch_pull(pull.ref), *host.merged_pulls(since)):
        assert (merged.ref, merged.state, merged.head_sha) == (pull.ref, "merged", pull.head_sha)
        assert (merged.merged_by, merged.merge_sha, merged.author) == ("admin", merge_sha, "author")
    assert [listed.ref for listed in host.merged_pulls(merged.merged_at)] == [pull.ref]
    assert host.merged_pulls(merged.merged_at + timedelta(seconds=1)) == []

    posted = publish(host, pull, OBJECTION)
    host.lift_verdict(pull, posted.id, "It is merged.")
    assert Counter(repo.public(pull.ref)) == as_public(OBJECTION)


def test_a_change_of_base_is_seen_and_the_old_diff_is_not_given(repo, host, pull):
    repo.change_base(pull.ref, {"RELEASE": "1\n"})

    now = host.fetch_pull(pull.ref)

    assert (now.ref.base_ref, now.head_sha) == ("release", pull.head_sha)
    assert host.read_file(now.base_sha, "RELEASE") == b"1\n"
    assert "+2.5" in patiently(lambda: host.fetch_diff(now)).text
    with pytest.raises(HeadMoved, match="no longer against main"):
        host.fetch_diff(pull)
