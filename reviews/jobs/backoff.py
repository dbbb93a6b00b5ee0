"""How long to wait before a host is asked again."""

from reviews.hosts.protocol import HostError, HostUnavailable

LONGEST_BACKOFF_SECONDS = 45
REFUSED_SECONDS = 600  # Only a person can mend a refusal, such as a permission that the token lacks.


def seconds_to_wait(error: HostError, delays: int) -> float:
    """Doubles with each of the `delays` in a row, and is never less than the host asked for."""
    if not isinstance(error, HostUnavailable):
        return REFUSED_SECONDS
    return max(error.retry_after or 0, min(2 ** min(delays, 10), LONGEST_BACKOFF_SECONDS))
