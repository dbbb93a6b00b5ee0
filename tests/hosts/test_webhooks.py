import base64
import hashlib
import hmac
import json
import time
from urllib.parse import urlencode

import pytest

from reviews.hosts.remote.deliveries import WrittenStatus
from reviews.hosts.webhooks import BadSignature, Delivery, read_delivery

SECRET = "a sécret"
KEY = bytes(range(32))
SIGNING_TOKEN = "whsec_" + base64.b64encode(KEY).decode()
PULL = json.dumps({"action": "synchronize", "number": 7, "pull_request": {"number": 7}}).encode()
MERGE_REQUEST = json.dumps({"object_attributes": {"iid": 7, "action": "update"}}).encode()


def signature(body, secret=SECRET):
    return hmac.new(secret.encode(), body, "sha256").hexdigest()


def from_github(body, event="pull_request", **more):
    headers = {"X-GitHub-Event": event, "X-GitHub-Delivery": "d-1", "X-Hub-Signature-256": f"sha256={signature(body)}"}
    return read_delivery("github", headers | more, body, SECRET)


def signed_by_gitlab(age=0):
    sent_at = str(int(time.time()) - age)
    digest = base64.b64encode(hmac.digest(KEY, f"d-1.{sent_at}.".encode() + MERGE_REQUEST, "sha256")).decode()
    signed = {"webhook-id": "d-1", "webhook-timestamp": sent_at, "webhook-signature": f"v1,older v1,{digest}"}
    return {"X-Gitlab-Event": "Merge Request Hook", **signed}


def test_githubs_published_example_passes_the_signature_check():
    headers = {"x-hub-signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}

    with pytest.raises(ValueError, match="not valid JSON"):
        read_delivery("github", headers, b"Hello, World!", "It's a Secret to Everybody")


def test_github_may_send_json_or_a_form():
    form = urlencode({"payload": PULL}).encode()

    assert from_github(PULL) == Delivery("d-1", 7)
    assert from_github(form, **{"Content-Type": "application/x-www-form-urlencoded"}) == Delivery("d-1", 7)


@pytest.mark.parametrize("name", ["Gitea", "Forgejo"])
def test_gitea_and_forgejo_have_headers_of_their_own(name):
    headers = {f"X-{name}-Event": "pull_request", f"X-{name}-Delivery": "d-1", f"X-{name}-Signature": signature(PULL)}

    assert read_delivery("gitea", headers, PULL, SECRET) == Delivery("d-1", 7)


def test_gitlab_may_send_the_secret_or_sign():
    headers = {"X-Gitlab-Event": "Merge Request Hook", "X-Gitlab-Token": "plain", "X-Gitlab-Event-UUID": "shared"}

    by_token = read_delivery("gitlab", headers, MERGE_REQUEST, "plain")

    assert by_token == Delivery(hashlib.sha256(MERGE_REQUEST).hexdigest(), 7)
    assert read_delivery("gitlab", signed_by_gitlab(), MERGE_REQUEST, SIGNING_TOKEN) == Delivery("d-1", 7)


@pytest.mark.parametrize("event", ["ping", "pull_request_review", "pull_request_review_comment", "push"])
def test_pings_and_reviews_concern_no_pull_request(event):
    assert from_github(PULL, event).number is None


@pytest.mark.parametrize(
    ("kind", "headers", "body", "secret"),
    [
        ("github", {}, PULL, SECRET),
        ("github", {"X-Hub-Signature-256": "sha256=é\udc80"}, PULL, SECRET),
        ("github", {"X-Hub-Signature-256": f"sha256={signature(PULL)}"}, PULL + b" ", SECRET),
        ("github", {"X-Gitlab-Token": SECRET}, PULL, SECRET),
        ("gitea", {"X-Gitea-Signature": hmac.new(b"", PULL, "sha256").hexdigest()}, PULL, ""),
        ("gitlab", {"X-Gitlab-Token": ""}, MERGE_REQUEST, ""),
        ("gitlab", {"X-Gitlab-Token": "wrong"}, MERGE_REQUEST, SECRET),
        ("gitlab", signed_by_gitlab(), MERGE_REQUEST, SECRET),
        ("gitlab", signed_by_gitlab(), MERGE_REQUEST + b" ", SIGNING_TOKEN),
        ("gitlab", signed_by_gitlab(age=7200), MERGE_REQUEST, SIGNING_TOKEN),
        ("git", {"X-Gitea-Signature": signature(PULL)}, PULL, SECRET),
    ],
)
def test_a_delivery_without_proof_is_turned_away(kind, headers, body, secret):
    with pytest.raises(BadSignature):
        read_delivery(kind, headers, body, secret)


MALFORMED = [
    b"",
    b"[]",
    b"\xff",
    b"[" * 100_000,
    b"{}",
    b'{"pull_request": 1}',
    b'{"number": true}',
    b'{"number": 1e99}',
]


@pytest.mark.parametrize("body", MALFORMED, ids=range(len(MALFORMED)))
def test_a_malformed_body_is_named(body):
    with pytest.raises(ValueError, match="The delivery"):
        from_github(body)


def merge_group(action="checks_requested", branch=f"refs/heads/gh-readonly-queue/release/1.x/pr-7-{'b' * 40}"):
    return json.dumps({"action": action, "merge_group": {"head_ref": branch, "head_sha": "a" * 40}}).encode()


def test_a_merge_queue_names_its_commit_and_pull_request():
    assert from_github(merge_group(), "merge_group") == Delivery("d-1", 7, queue_sha="a" * 40)
    assert from_github(merge_group("destroyed"), "merge_group").number is None
    with pytest.raises(ValueError, match="merge queue"):
        from_github(merge_group(branch="refs/heads/main"), "merge_group")


@pytest.mark.parametrize(("action", "on_gitlab"), [("closed", "merge"), ("edited", "update")])
def test_merges_and_changes_of_base_name_their_pull_request(action, on_gitlab):
    body = json.dumps({"action": action, "pull_request": {"number": 7}}).encode()
    from_gitea = {"X-Gitea-Event": "pull_request", "X-Gitea-Signature": signature(body)}
    request = json.dumps({"object_attributes": {"iid": 7, "action": on_gitlab}}).encode()
    from_gitlab = {"X-Gitlab-Event": "Merge Request Hook", "X-Gitlab-Token": "plain"}

    assert from_github(body).number == 7
    assert read_delivery("gitea", from_gitea, body, SECRET).number == 7
    assert read_delivery("gitlab", from_gitlab, request, "plain").number == 7


@pytest.mark.parametrize(
    ("kind", "event", "payload", "discussed"),
    [
        ("github", "pull_request_review_comment", {"pull_request": {"number": 7}}, 7),
        ("github", "pull_request_review_thread", {"pull_request": {"number": 7}}, 7),
        ("github", "issue_comment", {"issue": {"number": 7, "pull_request": {"url": "x"}}}, 7),
        ("github", "issue_comment", {"issue": {"number": 7}}, None),
        ("gitea", "issue_comment", {"issue": {"number": 7, "pull_request": None}}, None),
        ("gitlab", "Note Hook", {"object_attributes": {"id": 1}, "merge_request": {"iid": 7}}, 7),
        ("gitlab", "Note Hook", {"object_attributes": {"id": 1}, "issue": {"iid": 7}}, None),
    ],
)
def test_a_comment_names_its_pull_request_without_saying_that_it_changed(kind, event, payload, discussed):
    body = json.dumps(payload).encode()
    headers = {f"X-{kind}-Event": event, "X-Hub-Signature-256": signature(body), "X-Gitlab-Token": SECRET}

    delivery = read_delivery(kind, headers, body, SECRET)

    assert (delivery.number, delivery.discussed) == (None, discussed)


@pytest.mark.parametrize(("kind", "push"), [("github", "push"), ("gitea", "push"), ("gitlab", "Push Hook")])
def test_a_push_names_its_branch_and_a_status_is_news_only_under_our_names(kind, push):
    def read(event, **payload):
        body = json.dumps(payload).encode()
        headers = {f"X-{kind}-Event": event, "X-Hub-Signature-256": signature(body), "X-Gitlab-Token": SECRET}
        return read_delivery(kind, headers, body, SECRET)

    refs = ["refs/heads/release/1.x", "refs/tags/v1", "refs/heads/a\0b", "refs/heads/\udc80", None]
    assert [read(push, ref=ref).pushed_branch for ref in refs] == ["release/1.x", "", "", "", ""]
    ours = WrittenStatus("a" * 40, "countersign/main", "success")
    assert read("status", **ours._asdict()).status == (None if kind == "gitlab" else ours)
    for other in (ours._replace(context="unit"), ours._replace(sha="main")):
        assert read("status", **other._asdict()).status is None


@pytest.mark.parametrize("event", ["branch_protection_rule", "branch_protection_configuration", "repository_ruleset"])
def test_a_change_of_protection_is_news_of_its_own(event):
    assert from_github(b'{"action": "deleted"}', event) == Delivery("d-1", None, changes_protection=True)


@pytest.mark.parametrize(
    ("kind", "event", "payload", "branch"),
    [
        ("github", "push", {"ref": "refs/heads/main", "after": "0" * 40, "deleted": True}, "main"),
        ("github", "push", {"ref": "refs/heads/main", "forced": True, "commits": []}, "main"),
        ("gitlab", "Push Hook", {"ref": "refs/heads/main", "after": "0" * 40, "checkout_sha": None}, "main"),
        ("gitea", "delete", {"ref": "main", "ref_type": "branch"}, "main"),
        ("gitea", "delete", {"ref": "v1", "ref_type": "tag"}, ""),
    ],
)
def test_a_deletion_and_a_force_push_name_their_branch(kind, event, payload, branch):
    body = json.dumps(payload).encode()
    headers = {f"X-{kind}-Event": event, "X-Hub-Signature-256": signature(body), "X-Gitlab-Token": SECRET}

    assert read_delivery(kind, headers, body, SECRET).pushed_branch == branch
