"""Which of a host's errors are worth a retry, how long to wait, and what to tell people."""

from contextlib import suppress
from typing import Any

from reviews.hosts.protocol import HostError, HostRefused, HostUnavailable
from reviews.hosts.remote.replies import OddReply, Reply
from reviews.text import clean, shorten

DEFAULT_RATE_WAIT = 60
LONGEST_WAIT = 24 * 3600
# A write that timed out may still be running, and would not be found by a retry that came at once.
WAIT_AFTER_TIMED_OUT_WRITE = 30

_ADVICE = {
    401: "The token is wrong, expired or revoked, and an admin must replace it.",
    403: "Check the token's permissions.",
    404: "It does not exist, or the token may not see it.",
}


class Refusal(HostRefused):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class CredentialRefused(HostRefused):
    """The credential is of no use for any request, until an admin replaces it."""


class Unauthorised(Refusal, CredentialRefused):
    pass


class RateLimited(HostUnavailable):
    pass


def failure(reply: Reply, method: str, path: str, secret: str) -> HostError:
    """The error to raise for a reply of 400 or above, quoting the host without the secret."""
    said = _message(reply)
    said = shorten(said.replace(secret, "[token]") if secret else said, 300)
    wait = _wait(reply)
    if reply.status == 429 or (reply.status == 403 and (wait is not None or "rate limit" in said.lower())):
        wait = DEFAULT_RATE_WAIT if wait is None else wait
        return RateLimited(f"{reply.source} is limiting our requests, for {wait:.0f} s more.", retry_after=wait)
    message = f"{reply.source} answered {reply.status} to {method} {path}" + (f": {said.rstrip('.')}." if said else ".")
    if reply.status == 422 and "submitted too quickly" in said:  # GitHub's limit on new content.
        return HostUnavailable(message, retry_after=DEFAULT_RATE_WAIT)
    if reply.status >= 500 or reply.status == 408:
        if wait is None and method != "GET" and reply.status in (408, 504, 524):
            wait = WAIT_AFTER_TIMED_OUT_WRITE
        return HostUnavailable(message, retry_after=wait)
    kind = Unauthorised if reply.status == 401 else Refusal
    return kind(f"{message} {_ADVICE.get(reply.status, '')}".rstrip(), reply.status)


def _wait(reply: Reply) -> float | None:
    """The seconds that the host asks us to wait, if it says."""
    seconds: float | None = reply.header_number("retry-after")
    if seconds is None and (until := reply.header_time("retry-after")):
        seconds = (until - reply.sent_at).total_seconds()
    reset = reply.header_number("x-ratelimit-reset")
    if seconds is None and reset and reply.header_number("x-ratelimit-remaining") == 0:
        seconds = reset - reply.sent_at.timestamp()
    return None if seconds is None else min(max(seconds, 1), LONGEST_WAIT)


def _message(reply: Reply) -> str:
    body: Any = None
    with suppress(OddReply):
        body = reply.json()
    if isinstance(body, dict):
        errors = body["errors"] if isinstance(body.get("errors"), list) else []
        details = [error.get("message") or error.get("code") if isinstance(error, dict) else error for error in errors]
        parts = [body.get("message") or body.get("error_description") or body.get("error"), *details]
        text = "; ".join(str(part) for part in parts if part)
    else:
        text = "" if reply.content.lstrip().startswith(b"<") else reply.content[:5000].decode(errors="replace")
    return " ".join(clean(text).split())
