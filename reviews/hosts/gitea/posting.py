"""Posting to Gitea. It gathers a post's comments in the account's one pending review, and then publishes that.

A post that breaks off leaves the pending review behind, unmarked, and the next post would publish its comments too.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from reviews.hosts.protocol import (
    HostRefused,
    HostUnavailable,
    OutgoingReview,
    PostedReview,
    Pull,
    SeenComment,
    SeenReview,
    Verdict,
)
from reviews.hosts.remote import fallbacks, markers, messages
from reviews.hosts.remote.account import Account
from reviews.hosts.remote.api import Api
from reviews.hosts.remote.failures import Refusal
from reviews.hosts.remote.replies import Record
from reviews.hosts.visits import visit

QUIET_SECONDS = 5  # A pending review that changed more recently may belong to a post that is still running.
_SMALLEST_PAGE = 10
_STATES = {Verdict.COMMENT: "COMMENT", Verdict.APPROVE: "APPROVED", Verdict.REQUEST_CHANGES: "REQUEST_CHANGES"}
PUBLISHED = {state: verdict for verdict, state in _STATES.items()}


class GiteaPosting:
    def __init__(self, api: Api, account: Account) -> None:
        self._api = api
        self._account = account

    def find_review(self, pull: Pull, marker: str) -> PostedReview | None:
        reviews, now = self._our_reviews(pull)
        for review in reviews:
            if review.text("state") in PUBLISHED and markers.reveal(review.text("body", "")).marker == marker:
                return _posted(pull, review)
        self._clear_pending(pull, reviews, now)
        return None

    def _clear_pending(self, pull: Pull, reviews: Sequence[Record], now: datetime) -> None:
        for review in self._pending(reviews):
            self._clear(pull, review, now)

    def _pending(self, reviews: Sequence[Record]) -> list[Record]:
        """A former account's is not published with our posts, and may be a person's."""
        return [each for each in reviews if each.text("state") == "PENDING" and self._account.is_named_by(each)]

    def post_review(self, pull: Pull, review: OutgoingReview) -> PostedReview:
        try:
            return self._create(pull, review, review.verdict)
        except Refusal as refusal:
            if review.verdict == Verdict.COMMENT or not fallbacks.is_about_verdict(refusal):
                raise
            return replace(self._create(pull, review, Verdict.COMMENT), verdict_refused=str(refusal))

    def _create(self, pull: Pull, review: OutgoingReview, verdict: Verdict) -> PostedReview:
        comments = [
            {"path": comment.path, "body": comment.body, f"{comment.side}_position": comment.end.on(comment.side)}
            for comment in review.comments
        ]
        body = markers.hide(review.summary, review.marker, verdict=review.verdict)
        return _posted(pull, self._submit(pull, body, comments, verdict))

    def _submit(self, pull: Pull, body: str, comments: Sequence[object], verdict: Verdict) -> Record:
        """Publishes one review, and withdraws it again if it holds anything but these comments."""
        fields = {"event": _STATES[verdict], "commit_id": pull.head_sha, "body": body, "comments": comments}
        try:
            made = self._api.write("POST", f"~/pulls/{pull.ref.number}/reviews", fields).record()
        except Refusal as refusal:
            # Gitea can store the comments first, as it does before it refuses a verdict on a closed pull request.
            for pending in self._pending(self._reviews(pull)[0]) if refusal.status in (403, 422) else ():
                self._api.write("DELETE", _path(pull, pending))
            raise
        if made.text("state") != _STATES[verdict]:
            raise HostUnavailable(f"{self._api.source} stored the review without publishing it.")
        sent = len(comments)
        if made.number("comments_count", sent) != sent and len(self._comments(pull, made)) != sent:
            self._api.write("DELETE", _path(pull, made))
            raise HostUnavailable(
                "Gitea mixed the review with another draft by the same account, so it was withdrawn to be sent again.",
                retry_after=QUIET_SECONDS,
            )
        return made

    def lift_verdict(self, pull: Pull, review_id: str, message: str) -> None:
        """Dismisses the review. Only an admin may, so any other account asks for its own review again instead.

        Gitea stops counting a reviewer's verdict once their review is requested again.
        """
        path = f"~/pulls/{pull.ref.number}"
        review = standing_verdict(self._our_reviews(pull)[0]).get(review_id)
        if review is None or self._api.get(path).record().text("state") != "open":
            return
        if self._api.get("~").record().flag("permissions.admin"):
            self._api.write("POST", f"{_path(pull, review)}/dismissals", {"message": message})
        elif review.flag("official"):  # Otherwise it counts for nothing as it is.
            self._api.write("POST", f"{path}/requested_reviewers", {"reviewers": [review.text("user.login")]})

    @visit()
    def own_reviews(self, pull: Pull) -> Sequence[SeenReview]:
        seen = []
        reviews = self._our_reviews(pull)[0]
        standing = standing_verdict(reviews)
        for review in reviews:
            if review.text("state") in PUBLISHED:
                body, posted = markers.reveal(review.text("body", "")), _posted(pull, review)
                inside = self._comments(pull, review)
                if body.reply_to and not inside:
                    seen += [messages.as_seen_reply(review, posted.url)] if body.text else []
                    continue
                if (
                    not body.text
                    and (body.reply_to or not body.marker)
                    and len(inside) == 1
                    and messages.is_reply(inside[0])
                ):
                    seen.append(messages.as_seen_reply(inside[0], inside[0].link("html_url")))
                    continue
                comments = tuple(map(seen_comment, inside))
                verdict = PUBLISHED[review.text("state")] if posted.id in standing else Verdict.COMMENT
                seen.append(SeenReview(posted.id, posted.url, body.marker, body.text, comments, verdict))
        # Without the scope read:issue, the token can neither read plain comments nor have written any.
        reply = self._api.get_unless((403, 404), f"~/issues/{pull.ref.number}/comments")
        for plain in filter(self._account.wrote, reply.records() if reply else ()):
            seen.append(
                SeenReview(f"comment-{plain.number('id')}", plain.link("html_url"), None, plain.text("body"), ())
            )
        return seen

    def _our_reviews(self, pull: Pull) -> tuple[list[Record], datetime]:
        reviews, now = self._reviews(pull)
        return list(filter(self._account.wrote, reviews)), now

    def _reviews(self, pull: Pull) -> tuple[list[Record], datetime]:
        """Returns everyone's reviews and the host's time. Asked for no page, Gitea normally sends them all."""
        path = f"~/pulls/{pull.ref.number}/reviews"
        reply = self._api.get(path)
        reviews, total = reply.records(), reply.header_number("x-total-count") or 0
        size = min(max(len(reviews), _SMALLEST_PAGE), 50)
        if total > max(len(reviews), size):
            # Other people's pending reviews are counted but not sent, so a short page need not be the last.
            pages = self._api.pages(path, {"limit": size}, lambda _, page: page * size < total)
            reviews = list({review.number("id"): review for page in pages for review in page.records()}.values())
        return reviews, reply.sent_at

    def _comments(self, pull: Pull, review: Record) -> list[Record]:
        """Lists our own comments in a review. Gitea files other people's replies under it too."""
        comments = self._api.get(f"{_path(pull, review)}/comments").records()
        return sorted(filter(self._account.wrote, comments), key=lambda comment: comment.number("id"))

    def _clear(self, pull: Pull, pending: Record, now: datetime) -> None:
        comments = self._comments(pull, pending)
        if not pull.may_have_broken_post and (comments or pending.text("body", "")):
            raise HostRefused(
                f"Someone has begun a review of this pull request as {pending.text('user.login')}, and Gitea would "
                "publish it with ours. Submit or discard it there, and try again."
            )
        times = [pending.time("updated_at"), *(comment.time("created_at") for comment in comments)]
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
    refused = fallbacks.why_no_verdict(review, "COMMENT")
    return PostedReview(str(review.number("id")), review.link("html_url") or pull.url, verdict_refused=refused)


def standing_verdict(reviews: Sequence[Record]) -> dict[str, Record]:
    """Returns the review whose verdict stands, if any, by its id. A later verdict or a request for review ends it."""
    for review in sorted(reviews, key=lambda review: review.number("id"), reverse=True):
        state = review.text("state")
        if state == "REQUEST_REVIEW" or review.flag("dismissed"):
            break
        if state in ("APPROVED", "REQUEST_CHANGES"):
            return {str(review.number("id")): review}
    return {}


def seen_comment(comment: Record) -> SeenComment:
    new, old = comment.number("position", 0), comment.number("original_position", 0)
    return SeenComment(
        comment.text("body"), comment.text("path"), "old" if old and not new else "new", new or old or None
    )
