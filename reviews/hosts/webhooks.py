"""Checks a webhook's signature and names the pull request that it is about. Nothing else in it is trusted."""

import base64
import hashlib
import hmac
import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs

MAX_BODY_BYTES = 25 * 1024 * 1024  # GitHub sends nothing larger.
MAX_SIGNATURE_AGE = 3600  # Seconds. A replay is only a second hint, so this can forgive a wrong clock.

_ID_HEADERS = {
    "github": ("x-github-delivery",),
    "gitea": ("x-forgejo-delivery", "x-gitea-delivery"),
    # Not X-Gitlab-Event-UUID: different events can share one.
    "gitlab": ("idempotency-key", "webhook-id"),
}
_EVENT_HEADERS = {
    "github": ("x-github-event",),
    "gitea": ("x-forgejo-event", "x-gitea-event"),
    "gitlab": ("x-gitlab-event",),
}
_PULL_EVENTS = {"pull_request", "pull_request_label", "pull_request_sync", "Merge Request Hook"}
_ABOUT_PEOPLE = {
    *("assigned", "unassigned", "review_requested", "review_request_removed", "reviewed"),
    *("approved", "unapproved", "approval", "unapproval"),
}


class BadSignature(Exception):
    """The delivery does not prove that it comes from the host."""


@dataclass(frozen=True)
class Delivery:
    id: str  # The same when the host sends it again.
    number: int | None  # The pull request that may have changed.


def read_delivery(kind: str, headers: Mapping[str, str], body: bytes, secret: str) -> Delivery:
    """Raises BadSignature, or ValueError for a body that is not a host's."""
    if kind not in _EVENT_HEADERS:
        raise BadSignature("A local repository takes no webhooks.")
    if not secret:
        raise BadSignature("This repository has no webhook secret.")
    if len(body) > MAX_BODY_BYTES:
        raise ValueError(f"The delivery is larger than {MAX_BODY_BYTES // 2**20} MB.")
    headers = {name.lower(): value.strip() for name, value in headers.items()}
    if not (_from_gitlab if kind == "gitlab" else _body_is_signed)(headers, body, secret):
        raise BadSignature("The signature is missing or wrong. Give the host the same webhook secret as the portal.")
    payload = _payload(headers, body)
    delivery_id = _first(headers, _ID_HEADERS[kind])
    if not re.fullmatch(r"[!-~]{1,64}", delivery_id):
        delivery_id = hashlib.sha256(body).hexdigest()
    return Delivery(delivery_id, _number(kind, _first(headers, _EVENT_HEADERS[kind]), payload))


def _first(headers: Mapping[str, str], names: tuple[str, ...]) -> str:
    return next((headers[name] for name in names if headers.get(name)), "")


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def _body_is_signed(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
    given = _first(headers, ("x-forgejo-signature", "x-gitea-signature", "x-hub-signature-256"))
    return _same(given.lower().removeprefix("sha256="), hmac.digest(secret.encode(), body, "sha256").hex())


def _from_gitlab(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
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


def _payload(headers: Mapping[str, str], body: bytes) -> dict[str, Any]:
    is_form = headers.get("content-type", "").lower().startswith("application/x-www-form-urlencoded")
    try:
        if is_form and not body.lstrip().startswith(b"{"):
            payload = json.loads(parse_qs(body.decode(), max_num_fields=10)["payload"][0])
        else:
            payload = json.loads(body)
    except (ValueError, KeyError, RecursionError):
        raise ValueError("The delivery's body is not valid JSON.") from None
    if not isinstance(payload, dict):
        raise ValueError("The delivery's body is not a JSON object.")
    return payload


def _number(kind: str, event: str, payload: dict[str, Any]) -> int | None:
    if event not in _PULL_EVENTS:
        return None
    pull = payload.get("object_attributes" if kind == "gitlab" else "pull_request", {})
    if not isinstance(pull, dict):
        raise ValueError("The delivery names no pull request.")
    number = pull.get("iid") or pull.get("number") or payload.get("number")
    if type(number) is not int or not 0 < number < 2**31:
        raise ValueError("The delivery names no pull request.")
    return None if str(pull.get("action") or payload.get("action")) in _ABOUT_PEOPLE else number
