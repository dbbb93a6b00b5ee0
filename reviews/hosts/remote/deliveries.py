"""The ways in which hosts sign a webhook delivery and name its pull request. Header names are in lower case."""

import base64
import hmac
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from reviews.hosts.limits import is_commit_id
from reviews.hosts.protocol import is_our_context

MAX_SIGNATURE_AGE = 3600  # Seconds. A replay is only a second hint, so this can forgive a wrong clock.

_ABOUT_PEOPLE = {
    *("assigned", "unassigned", "review_requested", "review_request_removed", "reviewed"),
    *("approved", "unapproved", "approval", "unapproval"),
}
_BRANCH = re.compile(r"refs/heads/([^\x00-\x20\ud800-\udfff]+)")
_QUEUE_BRANCH = re.compile(r"(?:refs/heads/)?gh-readonly-queue/.+/pr-([1-9][0-9]{0,8})-[0-9a-f]+")


class WrittenStatus(NamedTuple):
    """A commit status under one of our contexts, which anyone may have written."""

    sha: str
    context: str
    state: str


class Subject(NamedTuple):
    """What a delivery is about. If it is empty, that is nothing that the portal follows."""

    number: int | None = None
    queue_sha: str = ""
    discussed: int | None = None
    pushed_branch: str = ""
    status: WrittenStatus | None = None
    changes_protection: bool = False


class Source(NamedTuple):
    """The repository that a delivery comes from, for an address that serves many."""

    id: int | None = None
    name: str = ""
    changes_listing: bool = False  # A repository was made, renamed, archived, removed or shared with us.


@dataclass(frozen=True)
class WebhookReader:
    id_headers: tuple[str, ...]
    event_headers: tuple[str, ...]
    is_authentic: Callable[[Mapping[str, str], bytes, str], bool]  # Given the headers, the body and the secret.
    subject: Callable[[str, dict[str, Any]], Subject]  # Given the event's name and the payload.
    source: Callable[[str, dict[str, Any]], Source]


def first_header(headers: Mapping[str, str], names: tuple[str, ...]) -> str:
    return next((headers[name] for name in names if headers.get(name)), "")


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def has_body_signature(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
    given = first_header(headers, ("x-forgejo-signature", "x-gitea-signature", "x-hub-signature-256"))
    return _same(given.lower().removeprefix("sha256="), hmac.digest(secret.encode(), body, "sha256").hex())


def has_gitlab_token_or_signature(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
    if _same(headers.get("x-gitlab-token", ""), secret):
        return True
    sent_at = headers.get("webhook-timestamp", "")
    if not re.fullmatch(r"[0-9]{1,12}", sent_at) or abs(time.time() - int(sent_at)) > MAX_SIGNATURE_AGE:
        return False
    try:
        key = base64.b64decode(secret.removeprefix("whsec_").encode(), validate=True)
    except ValueError:
        return False
    signed = f"{headers.get('webhook-id', '')}.{sent_at}.".encode(errors="replace") + body
    expected = "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
    return bool(key) and any(_same(given, expected) for given in headers.get("webhook-signature", "").split())


def github_subject(event: str, payload: dict[str, Any]) -> Subject:
    if event == "merge_group" and payload.get("action") == "checks_requested":
        return _merge_group(payload.get("merge_group"))
    if event in ("branch_protection_rule", "branch_protection_configuration", "repository_ruleset"):
        return Subject(changes_protection=True)
    if event in ("pull_request_review_comment", "pull_request_review_thread"):
        return Subject(discussed=_number(payload, "pull_request"))
    if event == "issue_comment":
        return _issue_comment(payload)
    return _pull_request(payload, "pull_request") if event == "pull_request" else _push_or_status(event, payload)


def gitea_subject(event: str, payload: dict[str, Any]) -> Subject:
    if event in ("pull_request", "pull_request_label", "pull_request_sync"):
        return _pull_request(payload, "pull_request")
    if event in ("pull_request_comment", "pull_request_approved", "pull_request_rejected"):  # Reviews, all three.
        return Subject(discussed=_number(payload, "pull_request"))
    if event == "delete" and payload.get("ref_type") == "branch" and isinstance(name := payload.get("ref"), str):
        return _push({"ref": f"refs/heads/{name.removeprefix('refs/heads/')}"})  # Gitea sends no push for this.
    return _issue_comment(payload) if event == "issue_comment" else _push_or_status(event, payload)


def gitlab_subject(event: str, payload: dict[str, Any]) -> Subject:
    if event == "Push Hook":
        return _push(payload)
    if event == "Note Hook" and payload.get("merge_request"):
        return Subject(discussed=_number(payload, "merge_request"))
    return _pull_request(payload, "object_attributes") if event == "Merge Request Hook" else Subject()


def repository_source(event: str, payload: dict[str, Any]) -> Source:
    changes_listing = event in ("repository", "installation", "installation_repositories")
    return _source(payload.get("repository"), "full_name", changes_listing)


def project_source(event: str, payload: dict[str, Any]) -> Source:
    return _source(payload.get("project"), "path_with_namespace", event in ("Project Hook", "Subgroup Hook"))


def _source(repository: object, name_key: str, changes_listing: bool) -> Source:
    fields = repository if isinstance(repository, dict) else {}
    if type(host_id := fields.get("id")) is not int or not 0 < host_id < 2**63:
        return Source(changes_listing=changes_listing)
    return Source(host_id, str(fields.get(name_key, ""))[:500], changes_listing)


def _push_or_status(event: str, payload: dict[str, Any]) -> Subject:
    if event == "push":
        return _push(payload)
    status = WrittenStatus(*(str(payload.get(name)) for name in WrittenStatus._fields))
    is_ours = event == "status" and is_our_context(status.context) and is_commit_id(status.sha)
    return Subject(status=status) if is_ours else Subject()


def _push(payload: dict[str, Any]) -> Subject:
    branch = _BRANCH.fullmatch(str(payload.get("ref")))
    return Subject(pushed_branch=branch[1]) if branch else Subject()


def _issue_comment(payload: dict[str, Any]) -> Subject:
    issue = payload.get("issue")
    is_pull = isinstance(issue, dict) and issue.get("pull_request")
    return Subject(discussed=_number(payload, "issue")) if is_pull else Subject()


def _pull_request(payload: dict[str, Any], key: str) -> Subject:
    number = _number(payload, key)
    action = payload.get(key, {}).get("action") or payload.get("action")
    return Subject() if str(action) in _ABOUT_PEOPLE else Subject(number)


def _number(payload: dict[str, Any], key: str) -> int:
    pull = payload.get(key, {})
    if not isinstance(pull, dict):
        raise ValueError("The delivery names no pull request.")
    number = pull.get("iid") or pull.get("number") or payload.get("number")
    if type(number) is not int or not 0 < number < 2**31:
        raise ValueError("The delivery names no pull request.")
    return number


def _merge_group(group: object) -> Subject:
    """Reads the pull request's number from the name of the queue's branch, the only field that has it."""
    if isinstance(group, dict):
        branch, sha = _QUEUE_BRANCH.fullmatch(str(group.get("head_ref"))), str(group.get("head_sha"))
        if branch and is_commit_id(sha):
            return Subject(int(branch[1]), sha)
    raise ValueError("The delivery names no pull request and commit of a merge queue.")
