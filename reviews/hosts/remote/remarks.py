"""Gathers what other people said on a pull request from a host's several lists, and notes what is left out."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from itertools import islice

from reviews.hosts.protocol import Remark, Remarks, Verdict
from reviews.hosts.remote.failures import Refusal
from reviews.hosts.remote.replies import Record

MAX_REMARKS = 300
MAX_LISTED = 1000  # From each list, so that a page waits for a bounded number of requests.
_UNDATED = datetime.max.replace(tzinfo=UTC)


class Gathering:
    def __init__(self, product: str) -> None:
        self._product = product
        self.gaps: list[str] = []

    def read(
        self, what: str, listing: Callable[[], Iterable[Record]], *, end: str = "first", advice: str = ""
    ) -> list[Record]:
        """Reads one list, or none of it if it is refused. `end` says which end of it the host sends first."""
        try:
            items = listing()
            if isinstance(items, list):  # It has cost its requests already.
                return items
            listed = list(islice(items, MAX_LISTED + 1))
        except Refusal as refusal:
            if refusal.status not in (403, 404):
                raise
            self.gaps.append(f"{self._product} did not let our account read the {what}. {advice}".rstrip())
            return []
        if len(listed) > MAX_LISTED:
            self.gaps.append(f"Only the {end} {MAX_LISTED:,} {what} were read.")
        return listed[:MAX_LISTED]

    def finish(self, remarks: Iterable[Remark]) -> Remarks:
        """Remarks of the same second keep the order in which they are given."""
        said = [each for each in remarks if each.body.strip() or each.verdict != Verdict.COMMENT]
        said.sort(key=lambda each: each.created_at or _UNDATED)
        older, newest = said[:-MAX_REMARKS], said[-MAX_REMARKS:]
        standing = [each for each in older if each.verdict != Verdict.COMMENT and each.is_standing]
        if len(standing) < len(older):
            self.gaps.append(f"Only the newest {MAX_REMARKS} comments are shown, with every verdict that stands.")
        return Remarks((*standing, *newest), " ".join(dict.fromkeys(self.gaps)))


def standing_ids(reviews: Sequence[Record], standing_of: Callable[[Sequence[Record]], Iterable[str]]) -> set[int]:
    """The reviews whose verdicts stand, given a host's rule for the reviews of one person."""
    by_author = defaultdict(list)
    for review in reviews:
        by_author[review.number("user.id", 0)].append(review)
    return {int(key) for theirs in by_author.values() for key in standing_of(theirs)}
