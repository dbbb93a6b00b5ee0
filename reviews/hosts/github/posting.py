"""Posting to GitHub. One request makes the review, but an error may leave all of it, or only its summary, public.

So the summary's marker counts the comments. Any that are missing are sent one by one, each with a marker of its own.
That is also how a review goes out when GitHub refuses the place of some comment, without saying which.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from agent.diff.model import Side
from reviews.hosts.github.api import GitHubApi
from reviews.hosts.protocol import (
    HostRefused,
    HostUnavailable,
    OutgoingComment,
    OutgoingReview,
    PostedReview,
    Pull,
    SeenComment,
    SeenReview,
    Verdict,
)
from reviews.hosts.registry import GITHUB
from reviews.hosts.remote import fallbacks, markers, messages
from reviews.hosts.remote.account import Account
from reviews.hosts.remote.failures import Refusal
from reviews.hosts.remote.replies import Record
from reviews.hosts.visits import visit

MAX_BODY_CHARS = GITHUB.limits.body_chars
_EVENTS = {Verdict.COMMENT: "COMMENT", Verdict.APPROVE: "APPROVE", Verdict.REQUEST_CHANGES: "REQUEST_CHANGES"}
VERDICTS = {"APPROVED": Verdict.APPROVE, "CHANGES_REQUESTED": Verdict.REQUEST_CHANGES, "DISMISSED": Verdict.COMMENT}


@dataclass(frozen=True)
class _Found:
    review: PostedReview
    comments: Sequence[SeenComment]  # Those that are public, when some are not.


class GitHubPosting:
    def __init__(self, api: GitHubApi, account: Account) -> None:
        self._api = api
        self._account = account

    def find_review(self, pull: Pull, marker: str) -> PostedReview | None:
        found = self._find(pull, marker)
        with visit() as this:
            this.notes[self, marker] = found
        return found.review if found else None

    def post_review(self, pull: Pull, review: OutgoingReview) -> PostedReview:
        with visit() as this:
            key = self, review.marker
            found = this.notes.pop(key) if key in this.notes else self._find(pull, review.marker)
        if found:
            return found.review if found.review.complete else self._finish(pull, review, found)
        body = markers.hide(review.summary, review.marker, 0, len(review.comments), review.verdict)
        if max(len(text) for text in (body, *(comment.body for comment in review.comments))) > MAX_BODY_CHARS:
            raise HostRefused(f"GitHub takes at most {MAX_BODY_CHARS:,} characters in a summary or a comment.")
        comments = [_comment_fields(comment) for comment in review.comments]
        fields = {"commit_id": pull.head_sha, "body": body, "comments": comments}
        try:
            return self._create(pull, review, fields, review.verdict)
        except Refusal as refusal:
            if not fallbacks.is_about_place(refusal):
                raise
        summary = self._create(pull, review, {**fields, "comments": []}, review.verdict)
        return self._finish(pull, review, _Found(summary, ()))

    def _create(
        self, pull: Pull, review: OutgoingReview, fields: Mapping[str, object], verdict: Verdict
    ) -> PostedReview:
        path = f"~/pulls/{pull.ref.number}/reviews"
        try:
            return _posted(self._api.write("POST", path, {**fields, "event": _EVENTS[verdict]}).record())
        except Refusal as refusal:
            found = self._find(pull, review.marker) if refusal.status == 422 else None
            if found is None and verdict != Verdict.COMMENT and fallbacks.is_about_verdict(refusal):
                return replace(self._create(pull, review, fields, Verdict.COMMENT), verdict_refused=str(refusal))
            if found is None:
                raise
            if found.review.complete:
                return found.review
            raise HostUnavailable(f"Only part of the review was published. {refusal}", retry_after=5) from refusal

    def lift_verdict(self, pull: Pull, review_id: str, message: str) -> None:
        path = f"~/pulls/{pull.ref.number}"
        stands = review_id in standing_verdict(self._ours(f"{path}/reviews"))
        if stands and self._api.get(path).record().text("state") == "open":
            self._api.write("PUT", f"{path}/reviews/{review_id}/dismissals", {"message": message})

    def own_reviews(self, pull: Pull) -> Sequence[SeenReview]:
        reviews = self._ours(f"~/pulls/{pull.ref.number}/reviews")
        comments = self._ours(f"~/pulls/{pull.ref.number}/comments")
        replies = [comment for comment in comments if _is_marked_reply(comment)]
        comments = [comment for comment in comments if not _is_marked_reply(comment)]
        plain_comments = self._ours(f"~/issues/{pull.ref.number}/comments")
        seen = []
        standing = standing_verdict(reviews)
        known = {_marker(review) for review in reviews} - {None}
        for review in reviews:
            body = markers.reveal(review.text("body", ""))
            inside = _comments_of(review, [c for c in comments if body.marker or _marker(c) not in known])
            inside += _unplaced_of(review, plain_comments)
            # GitHub wraps each comment that is sent alone in a review with no text.
            posted = _posted(review)
            if review.text("state") != "PENDING" and (body.marker or body.text or inside or posted.id in standing):
                verdict = standing.get(posted.id, Verdict.COMMENT)
                seen.append(SeenReview(posted.id, posted.url, body.marker, body.text, inside, verdict))
        for plain in plain_comments:
            if not (_marker(plain) in known and fallbacks.read_unplaced(plain)):
                name = f"comment-{plain.number('id')}"
                seen.append(SeenReview(name, plain.link("html_url"), None, plain.text("body"), ()))
        return seen + [messages.as_seen_reply(reply, reply.link("html_url")) for reply in replies]

    def _ours(self, path: str) -> list[Record]:
        return [post for post in self._api.listing(path) if self._account.wrote(post)]

    def _find(self, pull: Pull, marker: str) -> _Found | None:
        path = f"~/pulls/{pull.ref.number}"
        for review in self._ours(f"{path}/reviews"):
            body = markers.reveal(review.text("body", ""))
            if review.text("state") == "PENDING":
                if body.marker:  # One without a marker is a person's draft, and is theirs to finish.
                    self._api.write("DELETE", f"{path}/reviews/{review.number('id')}")
            elif body.marker == marker:
                if not body.parts or len(self._ours(f"{path}/reviews/{review.number('id')}/comments")) >= body.parts:
                    return _Found(_posted(review), ())
                plain = [c for c in self._ours(f"~/issues/{pull.ref.number}/comments") if _marker(c) == marker]
                comments = _comments_of(review, self._ours(f"{path}/comments")) + _unplaced_of(review, plain)
                posted = replace(
                    _posted(review), complete=len(comments) >= body.parts, unplaced=fallbacks.unplaced_among(plain)
                )
                return _Found(posted, comments)
        return None

    def _finish(self, pull: Pull, review: OutgoingReview, found: _Found) -> PostedReview:
        public = Counter((seen.path, seen.side, seen.line) for seen in found.comments)
        texts = Counter((seen.path, seen.side, seen.line, seen.body.strip()) for seen in found.comments)
        wanted = Counter(_place(comment) for comment in review.comments)
        sent = []
        for part, comment in enumerate(review.comments, 1):
            place = _place(comment)
            if texts[*place, comment.body.strip()] > 0:
                texts[*place, comment.body.strip()] -= 1
            elif public[place] < wanted[place]:  # Otherwise it is there, and someone has edited it.
                try:
                    sent.append(self._send_alone(pull, review, part, comment))
                except Refusal as refusal:
                    raise HostRefused(
                        f"Part of the review is public, but not the comment on {comment.path}:{place[2]}. {refusal}"
                    ) from refusal
                public[place] += 1
        return replace(found.review, complete=True, unplaced=found.review.unplaced + fallbacks.unplaced_among(sent))

    def _send_alone(self, pull: Pull, review: OutgoingReview, part: int, comment: OutgoingComment) -> Record:
        body = markers.hide(comment.body, review.marker, part, len(review.comments))
        fields = {**_comment_fields(comment), "body": body, "commit_id": pull.head_sha}
        try:
            return self._api.write("POST", f"~/pulls/{pull.ref.number}/comments", fields).record()
        except Refusal as refusal:
            if not fallbacks.is_about_place(refusal):
                raise
        body = fallbacks.write_unplaced(comment, review, part, len(review.comments))
        return self._api.write("POST", f"~/issues/{pull.ref.number}/comments", {"body": body}).record()


def _marker(post: Record) -> str | None:
    return markers.reveal(post.text("body", "")).marker


def _place(comment: OutgoingComment) -> tuple[str, Side, int | None]:
    return comment.path, comment.side, comment.end.on(comment.side)


def _posted(review: Record) -> PostedReview:
    refused = fallbacks.why_no_verdict(review, "COMMENTED")
    return PostedReview(str(review.number("id")), review.link("html_url"), verdict_refused=refused)


def standing_verdict(reviews: Sequence[Record]) -> dict[str, Verdict]:
    """Returns the verdict that counts, if any, by its review's id. Only an account's latest verdict counts."""
    for review in reversed(reviews):
        if verdict := VERDICTS.get(review.text("state")):
            return {} if verdict == Verdict.COMMENT else {str(review.number("id")): verdict}
    return {}


def _comments_of(review: Record, comments: Sequence[Record]) -> tuple[SeenComment, ...]:
    marker = _marker(review)
    inside = []
    for comment in comments:
        body = markers.reveal(comment.text("body"))
        within = comment.number("pull_request_review_id", 0) == review.number("id")
        if within or (marker and body.marker == marker):
            text = body.text if marker and body.marker == marker else comment.text("body")
            inside.append(seen_comment(comment, text))
    return tuple(inside)


def seen_comment(comment: Record, text: str) -> SeenComment:
    # `line` follows the code through later pushes; `original_line` is where it was signed.
    line = comment.number("original_line", 0) or comment.number("line", 0) or None
    return SeenComment(text, comment.text("path"), "old" if comment.text("side", "") == "LEFT" else "new", line)


def _is_marked_reply(comment: Record) -> bool:
    return comment.has("in_reply_to_id") and messages.is_reply(comment)


def _unplaced_of(review: Record, plain_comments: Sequence[Record]) -> tuple[SeenComment, ...]:
    marker = _marker(review)
    return tuple(
        seen for plain in plain_comments if _marker(plain) == marker and (seen := fallbacks.read_unplaced(plain))
    )


def _comment_fields(comment: OutgoingComment) -> dict[str, object]:
    side = "RIGHT" if comment.side == "new" else "LEFT"
    fields = {"path": comment.path, "body": comment.body, "line": comment.end.on(comment.side), "side": side}
    if comment.start and comment.start != comment.end:
        fields |= {"start_line": comment.start.on(comment.side), "start_side": side}
    return dict(fields)
