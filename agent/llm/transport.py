"""The HTTP transport under every provider's client. It holds the limits on time and size."""

from collections.abc import Iterator
from typing import Any

import httpx
import httpx2

from agent.contract import ModelSettings
from reviews.deadlines import deadline
from reviews.pool import Pool

TIMEOUTS_IN_REPLY = 10  # The timeout limits a silence. A whole reply gets this many of them.
MAX_REPLY_BYTES = 50_000_000  # A stream wraps each token in a few hundred bytes.


def longest_reply(settings: ModelSettings) -> float:
    return settings.timeout * TIMEOUTS_IN_REPLY


class Transport(httpx2.BaseTransport):
    """Reads an answer to its end before the client sees it, since nobody waits for its first words.

    That keeps the deadline in one block, and the connection open: OpenAI's client hangs up at a stream's last event.
    """

    response_class: Any = httpx2.Response

    def __init__(self, settings: ModelSettings) -> None:
        self._silence, self._longest, self._pool = settings.timeout, longest_reply(settings), Pool()

    def handle_request(self, request: Any) -> Any:
        options = {"headers": request.headers.raw, "content": request.read(), "timeout": self._silence}
        answer: httpx.Response | None = None
        body, failure = bytearray(), None
        try:
            with (
                deadline(self._longest) as within,
                self._pool.stream(request.url.host, within, request.method, str(request.url), **options) as answer,
            ):
                for data in answer.iter_raw():
                    body += data
                    if len(body) > MAX_REPLY_BYTES:
                        raise ValueError(f"its reply is larger than {MAX_REPLY_BYTES:,} bytes")
        except (httpx.TransportError, TimeoutError) as error:
            if answer is None:
                raise
            failure = error
        return self.response_class(answer.status_code, headers=answer.headers.raw, content=_replay(body, failure))


def _replay(body: bytearray, failure: Exception | None) -> Iterator[bytes]:
    """What arrived before a failure is passed on too, since it has been paid for."""
    yield bytes(body)
    if failure:
        raise failure
