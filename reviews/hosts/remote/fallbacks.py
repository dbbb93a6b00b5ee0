"""What goes out instead when a host refuses part of a review.

A comment that it will not put on its line goes as a plain one, under a line that names the place. A review whose
verdict GitHub or Gitea refuses goes as a comment.
"""

import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

from reviews.hosts.protocol import OutgoingComment, OutgoingReview, SeenComment, Verdict
from reviews.hosts.remote import markers
from reviews.hosts.remote.failures import Refusal
from reviews.hosts.remote.replies import Record

_ABOUT_PLACE = re.compile(r"diff (is )?too large|could not be resolved|must be part of the diff|line.code", re.I)
_ABOUT_VERDICT = re.compile(r"approv|reject|request(ing)? changes|closed or merged", re.I)
_HEADING = re.compile(r"In `([^`\n]+)`, line (\d{1,9})( of the old version)?:\r?\n\r?\n")


def is_about_place(refusal: Refusal) -> bool:
    """Tells whether the host refused a comment's file or line, rather than its words or our account."""
    _, _, hosts_words = str(refusal).partition(": ")
    return refusal.status in (400, 422) and bool(_ABOUT_PLACE.search(hosts_words))


def write_unplaced(comment: OutgoingComment, review: OutgoingReview, part: int, parts: int) -> str:
    """Returns the plain comment's body. The author chose the path, so nothing in it may end the code span."""
    path = "".join(each if each.isprintable() and each not in "`%" else quote(each) for each in comment.path)
    version = " of the old version" if comment.side == "old" else ""
    text = f"In `{path}`, line {comment.end.on(comment.side)}{version}:\n\n{comment.body}"
    return markers.hide(text, review.marker, part, parts, review.verdict, unplaced=True)


def read_unplaced(post: Record) -> SeenComment | None:
    """Reads a body that `write_unplaced` made as the comment that it stands for, and any other as None."""
    body = markers.reveal(post.text("body", ""))
    heading = _HEADING.match(body.text) if body.is_unplaced else None
    if heading is None:
        return None
    return SeenComment(body.text[heading.end() :], unquote(heading[1]), "old" if heading[3] else "new", int(heading[2]))


def unplaced_among(posts: Iterable[Record]) -> tuple[str, ...]:
    """Lists the `path:line` of each unplaced comment among these posts."""
    return tuple(f"{seen.path}:{seen.line}" for post in posts if (seen := read_unplaced(post)))


def is_about_verdict(refusal: Refusal) -> bool:
    """Tells whether the host refused the verdict alone, so that the same review may go out as a comment."""
    _, _, hosts_words = str(refusal).partition(": ")  # What precedes them holds the repository's name.
    return refusal.status in (403, 422) and bool(_ABOUT_VERDICT.search(hosts_words))


def why_no_verdict(review: Record, comment_state: str) -> str:
    """Says that a review found on the host lacks its signed verdict. The host's own reason is no longer known."""
    signed = markers.reveal(review.text("body", "")).verdict
    if signed != Verdict.COMMENT and review.text("state") == comment_state:
        return "The host refused the verdict, and took the review as a comment."
    return ""
