"""Checks a webhook's signature and names the pull request that it is about. Nothing else in it is trusted."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qs

from reviews.hosts.registry import host_type
from reviews.hosts.remote.deliveries import Source, WrittenStatus, first_header

MAX_BODY_BYTES = 25 * 1024 * 1024  # GitHub sends nothing larger.


class BadSignature(Exception):
    """The delivery does not prove that it comes from the host."""


@dataclass(frozen=True)
class Delivery:
    id: str  # The same when the host sends it again.
    number: int | None  # The pull request that may have changed.
    queue_sha: str = ""  # The commit that a merge queue made for it, which needs our status too.
    discussed: int | None = None  # The pull request whose comments or threads may have changed.
    pushed_branch: str = ""  # It may be the base of pull requests, whose diffs then start elsewhere.
    status: WrittenStatus | None = None
    changes_protection: bool = False  # A rule that protects branches was made, changed or removed.
    source: Source = field(default=Source(), compare=False)


def read_delivery(kind: str, headers: Mapping[str, str], body: bytes, secret: str) -> Delivery:
    """Checks and reads one delivery. Raises BadSignature, or ValueError for a body that is not a host's."""
    reader = host_type(kind).webhooks
    if reader is None:
        raise BadSignature("A local repository takes no webhooks.")
    if not secret:
        raise BadSignature("This repository has no webhook secret.")
    if len(body) > MAX_BODY_BYTES:
        raise ValueError(f"The delivery is larger than {MAX_BODY_BYTES // 2**20} MB.")
    headers = {name.lower(): value.strip() for name, value in headers.items()}
    if not reader.is_authentic(headers, body, secret):
        raise BadSignature("The signature is missing or wrong. Give the host the same webhook secret as the portal.")
    payload = _payload(headers, body)
    delivery_id = first_header(headers, reader.id_headers)
    if not re.fullmatch(r"[!-~]{1,64}", delivery_id):
        delivery_id = hashlib.sha256(body).hexdigest()
    event = first_header(headers, reader.event_headers)
    return Delivery(delivery_id, *reader.subject(event, payload), source=reader.source(event, payload))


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
