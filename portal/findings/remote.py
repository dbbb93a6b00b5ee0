"""Asks a portal on another machine. No redirect is followed, so the token goes only to the address that was given."""

from typing import Any

import httpx

from portal.findings.printing import Answer, one_line
from reviews.deadlines import deadline
from reviews.errors import Invalid, Refusal, Unavailable
from reviews.text import shorten

REQUEST_SECONDS = 60  # The portal may be waiting for its host.
CONNECT_SECONDS = 10
KEYS = {"repository", "number", "head_sha", "is_under_way", "review", "warnings", "findings"}
NO_SUCH_ROUTE = "There is no such route"


class Outage(Unavailable):
    """It may pass. `has_answered` tells a portal that is busy from an address where nothing listens."""

    def __init__(self, detail: str, *, has_answered: bool = False, retry_after: float = 0) -> None:
        super().__init__(detail)
        self.has_answered, self.retry_after = has_answered, retry_after


class Portal:
    def __init__(self, url: str, token: str) -> None:
        self._url, token = _address(url), token.strip()
        if not token:
            raise Invalid("Set COUNTERSIGN_TOKEN to an API token, which you can make under Settings in the portal.")
        if not (token.isascii() and token.isprintable()):
            raise Invalid("COUNTERSIGN_TOKEN holds characters that no token has, so copy it again.")
        try:
            self._http = httpx.Client(
                headers={"Authorization": f"Bearer {token}"},
                timeout=httpx.Timeout(REQUEST_SECONDS, connect=CONNECT_SECONDS),
                limits=httpx.Limits(max_keepalive_connections=0),  # A deadline cuts only new connections.
            )
        except OSError as error:
            raise Invalid(f"The certificates that SSL_CERT_FILE names cannot be read ({error}).") from None

    def findings(self, repository: str, number: str, check_head: bool) -> Answer:
        query = {"repository": repository, "number": number, "check_head": str(check_head).lower()}
        try:
            with deadline(REQUEST_SECONDS):
                response = self._http.get(f"{self._url}/api/v1/findings/", params=query)
        except (httpx.RequestError, TimeoutError) as error:
            raise Outage(f"{self._url} did not answer ({_shown(str(error) or type(error).__name__)}).") from None
        except (httpx.InvalidURL, UnicodeError):
            raise Invalid("The portal's address, the repository or the number cannot be put in a request.") from None
        body = _json_in(response)
        if response.is_success and body.keys() >= KEYS:
            return body
        raise self._refusal(response, _shown(body.get("detail", "")))

    def _refusal(self, response: httpx.Response, detail: str) -> Refusal:
        status = response.status_code
        if response.is_server_error or status == httpx.codes.TOO_MANY_REQUESTS:
            asked = response.headers.get("Retry-After", "")
            wait = int(asked) if asked.isdecimal() and len(asked) < 10 else 0
            state = "is limiting requests" if status == httpx.codes.TOO_MANY_REQUESTS else "is unavailable"
            return Outage(f"{self._url} {state} ({status}).", has_answered=True, retry_after=wait)
        if response.has_redirect_location:
            target = _shown(response.headers["Location"].partition("?")[0].removesuffix("/api/v1/findings/"))
            return Invalid(f"{self._url} redirects to {target}, and the token is sent only to the address in --url.")
        if status == httpx.codes.UNAUTHORIZED and detail:
            return Invalid(f"The portal refused COUNTERSIGN_TOKEN: {detail}")
        if detail.startswith(NO_SUCH_ROUTE):
            return Invalid(f"The portal at {self._url} is too old for this command.")
        return Invalid(detail or f"{self._url} answered {status}, and not as Countersign's API does.")


def _address(typed: str) -> str:
    text = typed.strip().rstrip("/").removesuffix("/api/v1")
    try:
        url = httpx.URL(text)
    except (httpx.InvalidURL, UnicodeError):
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or url.fragment:
        raise Invalid("--url takes the portal's address alone, such as https://countersign.example.com.")
    return text


def _json_in(response: httpx.Response) -> dict[str, Any]:
    try:
        body = response.json()
    except (ValueError, RecursionError):
        return {}
    return body if isinstance(body, dict) else {}


def _shown(text: object) -> str:
    return shorten(one_line(str(text)), 300)
