"""One small change, and a review of it with every kind of comment."""

import time
from collections import Counter

import pytest

from reviews.hosts.protocol import HostUnavailable, OutgoingComment, OutgoingReview, Position
from tests.support.forges import Public, Symlink

HOSTED = ["github", "gitlab", pytest.param("gitea", marks=pytest.mark.slow)]

BEFORE = "one\ntwo\nthree\nfour\n"
AFTER = "one\n2\n2.5\nthree\nfour\n"
FILES = {
    "app.py": BEFORE,
    "docs/guide é #1?.md": "Guide\n",
    "old.txt": "".join(f"line {n}\n" for n in range(9)),
    "gone.txt": "bye\n",
    "VERSION": "1.0",
    "link": Symlink("app.py"),
}
CHANGE = {"app.py": AFTER}


def comment(body, old=None, new=None, start=None, path="app.py"):
    return OutgoingComment(body, path, path, "new" if new else "old", Position(old, new), start)


REVIEW = OutgoingReview(
    "cs-1",
    "Mostly fine.\n\n\n# Näh 🙂  \nSee below.",
    [
        comment("An added line.", new=2),
        comment("A removed line.", old=2),
        comment("An unchanged line.", old=3, new=4),
        comment("A range.\n\n```py\n  x = 1\n```", new=3, start=Position(None, 2)),
    ],
)


def as_public(review):
    summary = [Public(review.summary)] if review.summary else []
    return Counter([*summary, *(Public(c.body, c.path, c.end.on(c.side), c.side) for c in review.comments)])


def publish(host, pull, review=REVIEW):
    """One attempt, as the portal makes it."""
    found = host.find_review(pull, review.marker)
    return found if found and found.complete else host.post_review(pull, review)


def patiently(attempt):
    """Tries again for as long as the host says that it is catching up."""
    deadline = time.monotonic() + 90
    while True:
        try:
            return attempt()
        except HostUnavailable as error:
            if error.retry_after is None or time.monotonic() > deadline:
                raise
            time.sleep(0.2)
