"""Which of a pull request's reviews hold which thread. Gitea lists comments only by review, at a request for each."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from reviews.hosts.gitea.posting import seen_comment
from reviews.hosts.remote.replies import Record


class Trace(NamedTuple):
    """A comment without its words."""

    id: int
    review: int
    thread: int  # Set for our own. A comment that begins a thread has its own id here.
    place: str
    version: str

    @classmethod
    def of(cls, comment: Record, review: int, thread: int) -> "Trace":
        seen = seen_comment(comment)
        checksum = zlib.crc32(seen.body.encode()) % 2**16  # Gitea's times count whole seconds.
        version = f"{comment.text('updated_at', '')} {checksum}"
        return cls(comment.number("id"), review, thread, f"{seen.side} {seen.line} {seen.path}", version)


class ThreadIndex:
    def __init__(self, notes: Mapping[str, Any]) -> None:
        self.counts: dict[int, int] = dict(notes.get("counts", ()))  # How many comments each review had when read.
        self._traces: dict[int, list[Trace]] = defaultdict(list)
        for trace in map(Trace._make, notes.get("traces", ())):
            self._traces[trace.review].append(trace)

    def as_notes(self) -> dict[str, Any]:
        traces = [list(trace) for members in self.threads().values() for trace in members]
        return {"counts": [list(pair) for pair in self.counts.items()], "traces": traces}

    def put(self, review: int, traces: list[Trace]) -> None:
        self.counts[review], self._traces[review] = len(traces), traces

    def forget(self, reviews: Iterable[int]) -> None:
        for review in reviews:
            del self.counts[review]
            self._traces.pop(review, None)

    def threads(self) -> dict[int, list[Trace]]:
        """Each thread's comments, oldest first.

        A person's comment joins our latest on its line. Gitea's page files a reply under the review that it answers,
        so one in the same review comes first.
        """
        threads: dict[int, list[Trace]] = {}
        in_review: dict[tuple[int, str], int] = {}
        on_line: dict[str, int] = {}
        for trace in sorted(trace for traces in self._traces.values() for trace in traces):
            if trace.thread == trace.id:
                threads[trace.id] = []
            thread = trace.thread or in_review.get((trace.review, trace.place)) or on_line.get(trace.place, 0)
            if thread in threads:
                threads[thread].append(trace)
                if trace.thread:
                    in_review[trace.review, trace.place] = on_line[trace.place] = thread
        return threads

    def last_replied_in(self) -> list[int]:
        """The reviews that hold people's replies, beginning with that of the newest."""
        replies = (trace for members in self.threads().values() for trace in members if not trace.thread)
        return list(dict.fromkeys(trace.review for trace in sorted(replies, reverse=True)))
