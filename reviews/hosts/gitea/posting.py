"""Posting to Gitea. It gathers a post's comments in the account's one pending review, and then publishes that.

A post that breaks off leaves the pending review behind, unmarked, and the next post would publish its comments too.
"""

from collections.abc import Sequence
from datetime import datetime

from reviews.hosts.protocol import (
    HostUnavailable,
    OutgoingReview,
    PostedReview,
    Pull,
    SeenComment,
    SeenReview,
)
from reviews.hosts.remote import markers
from reviews.hosts.remote.account import Account
from reviews.hosts.remote.api import Api
from reviews.hosts.remote.replies import Record

QUIET_SECONDS = 5  # A pending review that changed more recently may belong to a post that is still running.
_SMALLEST_PAGE = 10
_PUBLISHED = ("COMMENT", "APPROVED", "REQUEST_CHANGES")


class GiteaPosting:
    def __init__(self, api: Api, account: Account) -> None:
        self._api = api
        self._account = account

    def find_review(self, pull: Pull, marker: str) -> PostedReview | None:
        reviews, now = self._our_reviews(pull)
        for review in reviews:
            if review.text("state") in _PUBLISHED and markers.reveal(review.text("body", "")).marker == marker:
                return _posted(pull, review)
        for review in reviews:
            if review.text("state") == "PENDING":
                self._clear(pull, review, now)
        return None

    def post_review(self, pull: Pull, review: OutgoingReview) -> PostedReview:
        comments = [
            {"path": comment.path, "body": comment.body, f"{comment.side}_position": comment.end.on(comment.side)}
            for comment in review.comments
        ]
        body = markers.hide(review.summary, review.marker)
        fields = {"event": "COMMENT", "commit_id": pull.head_sha, "body": body, "comments": comments}
        made = self._api.write("POST", f"~/pulls/{pull.ref.number}/reviews", fields).record()
        if made.text("state") != "COMMENT":
            raise HostUnavailable(f"{self._api.source} stored the review without publishing it.")
        sent = len(comments)
        if made.number("comments_count", sent) != sent and len(self._comments(pull, made)) != sent:
            self._api.write("DELETE", _path(pull, made))
            raise HostUnavailable(
                "Gitea mixed the review with another draft by the same account, so it was withdrawn to be sent again.",
                retry_after=QUIET_SECONDS,
            )
        return _posted(pull, made)

    def own_reviews(self, pull: Pull) -> Sequence[SeenReview]:
        seen = []
        for review in self._our_reviews(pull)[0]:
            if review.text("state") in _PUBLISHED:
                body, posted = markers.reveal(review.text("body", "")), _posted(pull, review)
                comments = tuple(_seen(comment) for comment in self._comments(pull, review))
                seen.append(SeenReview(posted.id, posted.url, body.marker, body.text, comments))
        # Without the scope read:issue, the token can neither read plain comments nor have written any.
        reply = self._api.get_unless((403, 404), f"~/issues/{pull.ref.number}/comments")
        for plain in filter(self._account.wrote, reply.records() if reply else ()):
            seen.append(
                SeenReview(f"comment-{plain.number('id')}", plain.link("html_url"), None, plain.text("body"), ())
            )
        return seen

    def _our_reviews(self, pull: Pull) -> tuple[list[Record], datetime]:
        """Asked for no page, Gitea sends them all. In case a server does not, the total is checked."""
        path = f"~/pulls/{pull.ref.number}/reviews"
        reply = self._api.get(path)
        reviews, total = reply.records(), reply.header_number("x-total-count") or 0
        size = min(max(len(reviews), _SMALLEST_PAGE), 50)
        if total > max(len(reviews), size):
            # Other people's pending reviews are counted but not sent, so a short page need not be the last.
            pages = self._api.pages(path, {"limit": size}, lambda _, page: page * size < total)
            reviews = list({review.number("id"): review for page in pages for review in page.records()}.values())
        return list(filter(self._account.wrote, reviews)), reply.sent_at

    def _comments(self, pull: Pull, review: Record) -> list[Record]:
        """Other people's replies are filed under our review too."""
        comments = self._api.get(f"{_path(pull, review)}/comments").records()
        return sorted(filter(self._account.wrote, comments), key=lambda comment: comment.number("id"))

    def _clear(self, pull: Pull, pending: Record, now: datetime) -> None:
        times = [pending.time("updated_at"), *(comment.time("created_at") for comment in self._comments(pull, pending))]
        quiet_for = min(((now - time).total_seconds() for time in times if time), default=QUIET_SECONDS)
        if quiet_for < QUIET_SECONDS:
            raise HostUnavailable(
                "Gitea may still be storing an earlier attempt at this review.",
                retry_after=min(QUIET_SECONDS - quiet_for, QUIET_SECONDS),
            )
        self._api.write("DELETE", _path(pull, pending))


def _path(pull: Pull, review: Record) -> str:
    return f"~/pulls/{pull.ref.number}/reviews/{review.number('id')}"


def _posted(pull: Pull, review: Record) -> PostedReview:
    return PostedReview(str(review.number("id")), review.link("html_url") or pull.url)


def _seen(comment: Record) -> SeenComment:
    new, old = comment.number("position", 0), comment.number("original_position", 0)
    return SeenComment(
        comment.text("body"), comment.text("path"), "old" if old and not new else "new", new or old or None
    )
