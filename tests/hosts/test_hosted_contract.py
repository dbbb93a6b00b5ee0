"""What every adapter for a code host does when the host, or the way to it, misbehaves."""

from collections import Counter
from dataclasses import replace

import pytest

from agent.contract import Check
from reviews.hosts.connect import connect
from reviews.hosts.locate import locate
from reviews.hosts.protocol import Credential, HeadMoved, HostRefused, HostUnavailable, PullRef
from tests.hosts.samples import CHANGE, FILES, HOSTED, REVIEW, as_public, patiently, publish
from tests.support.forges import fresh_name


@pytest.fixture(scope="module", params=HOSTED)
def forge(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def repo(forge):
    return forge.create_repo(FILES)


@pytest.fixture
def host(repo, proxy):
    return repo.host(proxy)


@pytest.fixture
def pull(repo, host):
    return host.fetch_pull(repo.open_pull(CHANGE))


@pytest.mark.parametrize("fault", ["store_then", "store_then_drop"])
def test_a_review_whose_answer_was_lost_is_posted_once(repo, host, pull, proxy, fault):
    getattr(proxy, fault)()

    with pytest.raises(HostUnavailable):
        publish(host, pull)
    assert [request.method for request in proxy.requests].count("POST") == 1

    assert publish(host, pull).complete
    assert Counter(repo.public(pull.ref)) == as_public(REVIEW)


def test_a_review_whose_answer_was_lost_is_still_found_after_a_push(repo, host, pull, proxy):
    proxy.store_then(502, path="/(reviews|notes)$")
    with pytest.raises(HostUnavailable):
        publish(host, pull)

    repo.push(pull.ref, {"app.py": "rewritten\n"})

    assert host.find_review(pull, REVIEW.marker).complete


def test_our_marker_counts_only_under_our_account(repo, host, pull):
    repo.review_as("author", pull.ref, f"Mine\n\n<!-- countersign:{REVIEW.marker} 1/1 -->")

    assert host.find_review(pull, REVIEW.marker) is None
    assert list(host.own_reviews(pull)) == []
    publish(host, pull)
    assert Counter(repo.public(pull.ref)) == as_public(REVIEW)


def test_what_our_account_posted_by_hand_is_listed_without_a_marker(repo, host, pull):
    repo.review_as("bot", pull.ref, "Nobody signed this.")

    assert [(seen.marker, seen.summary) for seen in host.own_reviews(pull)] == [(None, "Nobody signed this.")]


def test_a_stored_account_is_not_looked_up_and_survives_a_new_name(repo, host, pull, proxy):
    account = host.check_access()
    posted = publish(host, pull)
    proxy.requests.clear()

    found = repo.host(proxy, account.replace("bot", "former-name")).find_review(pull, REVIEW.marker)

    assert found == posted
    assert not [request for request in proxy.requests if request.path.endswith("/user")]


def test_an_outage_and_a_rate_limit_delay_the_post_and_lose_nothing(repo, host, pull, proxy):
    proxy.refuse(503)
    proxy.rate_limit(17, method="POST")

    for wait in (None, 17):
        with pytest.raises(HostUnavailable) as raised:
            publish(host, pull)
        assert (raised.value.retry_after, repo.public(pull.ref)) == (wait, [])

    publish(host, pull)
    assert Counter(repo.public(pull.ref)) == as_public(REVIEW)


def test_a_push_while_the_diff_is_read_is_noticed(repo, host, pull, proxy):
    def push():
        repo.push(pull.ref, {"later.py": "x\n"})
        patiently(lambda: repo.host().fetch_diff(repo.host().fetch_pull(pull.ref)))

    proxy.before(push, skip=1)

    with pytest.raises(HeadMoved):
        host.fetch_diff(pull)


def test_a_failing_status_is_seen_on_any_page(repo, host, pull):
    passing = 51 if repo.kind == "gitea" else 101
    repo.set_status(pull.ref, "first", "failed")
    for number in range(passing):
        repo.set_status(pull.ref, f"job {number}", "passed")
    repo.set_status(pull.ref, "slow", "pending")
    repo.set_status(pull.ref, "z last", "failed")

    checks = host.fetch_checks(pull)

    assert len(checks) == passing + 3
    assert {check for check in checks if check.state != "passed"} == {
        Check("first", "failed"),
        Check("slow", "pending"),
        Check("z last", "failed"),
    }


def test_polling_sees_drafts_labels_and_readiness(repo, host):
    ref = repo.open_pull(CHANGE, draft=True, labels=["review"])

    def listed():
        return next(pull for pull in host.open_pulls() if pull.ref == ref)

    draft = listed()
    assert (draft.draft, draft.labels, draft.head_sha) == (True, ("review",), repo.head(ref))
    assert host.read_file(draft.base_sha, "VERSION") == b"1.0"
    assert "+2.5" in host.fetch_diff(draft).text
    repo.mark_ready(ref)
    assert not listed().draft
    publish(host, draft)
    assert Counter(repo.public(ref)) == as_public(REVIEW)


def test_a_pull_request_from_a_fork_is_reviewed(repo, host):
    pull = host.fetch_pull(repo.open_pull({**CHANGE, "forked.py": "x\n"}, fork=True))

    assert "forked.py" in host.fetch_diff(pull).text
    assert host.read_file(pull.head_sha, "forked.py") == b"x\n"
    publish(host, pull)
    assert Counter(repo.public(pull.ref)) == as_public(REVIEW)


def test_a_renamed_repository_is_followed_until_its_token_is_revoked(forge):
    repo = forge.create_repo(FILES)
    ref = repo.open_pull(CHANGE)
    host = connect(replace(repo.location, host_id=repo.host().describe().id), Credential(repo.token))
    pull = host.fetch_pull(ref)

    repo.rename(fresh_name())

    publish(host, pull)
    assert Counter(repo.public(ref)) == as_public(REVIEW)
    assert host.fetch_pull(ref).head_sha == pull.head_sha

    repo.revoke_token()

    for attempt in (host.check_access, lambda: publish(host, pull)):
        with pytest.raises(HostRefused, match="wrong, expired or revoked") as raised:
            attempt()
        assert repo.token not in str(raised.value)


def test_what_does_not_exist_is_refused_by_name(repo, host):
    with pytest.raises(HostRefused, match=r"9999.*does not exist"):
        host.fetch_pull(PullRef(9999))
    with pytest.raises(HostRefused, match=r"nothing.*does not exist"):
        connect(locate(f"{repo.url}-nothing", repo.kind), Credential(repo.token)).check_access()
