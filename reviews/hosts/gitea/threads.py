"""Threads and plain comments on Gitea. It has no replies as such: the comments on one line are its conversation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import quote

from reviews.hosts import limits
from reviews.hosts.gitea.posting import GiteaPosting, seen_comment
from reviews.hosts.gitea.thread_index import ThreadIndex, Trace
from reviews.hosts.protocol import Bookmark, HostUnavailable, Message, Pull, Thread, Verdict
from reviews.hosts.remote import markers, messages
from reviews.hosts.remote.failures import Refusal
from reviews.hosts.remote.replies import Record
from reviews.hosts.visits import visit

MAX_OTHER_REVIEWS = 100  # Each costs a request, and on a public repository anyone can add one.
REVIEWS_READ_AGAIN = 3  # An edit shows in no listing, so the reviews with the newest replies are always read.


def has_bot_author(post: Record) -> bool:
    """Goes by the author's name, since the API does not say which accounts are bots."""
    login = post.text("user.login", "").lower()
    return login in ("gitea-actions", "forgejo-actions", "renovate") or login.endswith(("-bot", "_bot", ".bot"))


class GiteaThreads(GiteaPosting):
    @visit()
    def threads(self, pull: Pull, bookmark: Bookmark | None = None) -> Sequence[Thread]:
        bookmark = bookmark or Bookmark(wants_all=True)
        reviews = {each.number("id"): each for each in self._reviews(pull)[0] if each.text("state") != "PENDING"}
        ours = {
            key: markers.reveal(each.text("body", "")) for key, each in reviews.items() if self._account.wrote(each)
        }
        marker_of = {key: body.marker for key, body in ours.items() if body.marker and not body.reply_to}
        if not marker_of:
            return []
        index = ThreadIndex(bookmark.notes)
        comments = self._read_news(pull, reviews, marker_of, index, bookmark)
        bookmark.notes = index.as_notes()
        lineless = defaultdict(list)
        for key, body in ours.items():
            if body.reply_to and body.text:
                lineless[int(body.reply_to)].append(self._lineless_answer(reviews[key]))
        return [
            self._thread(marker_of[members[0].review], [comments[each.id] for each in members], lineless[thread])
            for thread, members in index.threads().items()
            if members[0].review in marker_of and all(each.id in comments for each in members)
        ]

    def _read_news(
        self, pull: Pull, reviews: dict[int, Record], marker_of: dict[int, str], index: ThreadIndex, bookmark: Bookmark
    ) -> dict[int, Record]:
        """Brings the index up to date, and returns by id the comments that were read for that."""
        before = index.threads()

        def is_wanted(members: list[Trace]) -> bool:
            first = members[0]
            is_asked_for = str(first.id) in bookmark.thread_ids or marker_of.get(first.review) in bookmark.markers
            return bookmark.wants_all or is_asked_for or members != before.get(first.id)

        counts = {key: count for key, each in reviews.items() if (count := each.number("comments_count", -1))}
        index.forget(index.counts.keys() - counts.keys())
        changed = [key for key in sorted(counts) if bookmark.wants_all or counts[key] != index.counts.get(key)]
        others = [key for key in changed if not self._account.wrote(reviews[key])]
        unread = set(changed) - set(others[:-MAX_OTHER_REVIEWS]) | set(index.last_replied_in()[:REVIEWS_READ_AGAIN])
        read: set[int] = set()
        comments: dict[int, Record] = {}
        while True:  # A thread can lie in several reviews, and each of those can show news of another.
            for key in unread:
                listed = self._api.get(f"~/pulls/{pull.ref.number}/reviews/{key}/comments").records()
                comments |= {each.number("id"): each for each in listed}
                index.put(key, [Trace.of(each, key, self._thread_of_ours(each, key in marker_of)) for each in listed])
            read |= unread
            unread = {each.review for members in filter(is_wanted, index.threads().values()) for each in members} - read
            if not unread:
                return comments

    def _thread_of_ours(self, comment: Record, is_in_marked_review: bool) -> int:
        """The id of the thread that our comment begins or answers, and 0 for any other comment."""
        if not self._account.wrote(comment):
            return 0
        return comment.number("id") if is_in_marked_review else int(markers.reveal(comment.text("body")).reply_to or 0)

    def _thread(self, marker: str, comments: Sequence[Record], lineless: Sequence[Message]) -> Thread:
        first, *rest = comments
        replies = sorted([*map(self._message, rest), *lineless], key=lambda each: each.created_at or datetime.now(UTC))
        url, is_resolved = first.link("html_url"), first.has("resolver")
        return Thread(str(first.number("id")), marker, seen_comment(first), url, tuple(replies), is_resolved)

    def _lineless_answer(self, review: Record) -> Message:
        return replace(
            self._message(review), id=f"review-{review.number('id')}", created_at=review.time("submitted_at")
        )

    def find_reply(self, pull: Pull, marker: str) -> Message | None:
        reviews, now = self._our_reviews(pull)
        for review in reversed(reviews):
            body = review.text("body", "")  # Empty for an answer that version 0.2 posted.
            if review.text("state") == "COMMENT" and (not body or markers.reveal(body).marker == marker):
                reply = self._answer_in(pull, review)
                if reply and reply.marker == marker:
                    return reply
        self._clear_pending(pull, reviews, now)
        return None

    def reply(self, pull: Pull, thread: Thread, body: str, marker: str) -> Message:
        """Posts a review of its own. That carries the marker too, so that the list of reviews is enough to find it."""
        text, at = markers.hide_in_reply(body, marker, thread.id), thread.comment
        comments = [{"path": at.path, "body": text, f"{at.side}_position": at.line}] if at.line else []
        summary = markers.hide_in_reply("", marker, thread.id) if comments else text
        if reply := self._answer_in(pull, self._submit(pull, summary, comments, Verdict.COMMENT)):
            return reply
        raise HostUnavailable(f"{self._api.source} stored the reply without its text.")

    def _answer_in(self, pull: Pull, review: Record) -> Message | None:
        if markers.reveal(review.text("body", "")).text:
            return self._lineless_answer(review)
        return next(map(self._message, self._comments(pull, review)), None)

    def resolve(self, pull: Pull, thread: Thread, *, undo: bool = False) -> bool:
        try:
            self._api.write("POST", f"~/pulls/comments/{int(thread.id)}/{'unresolve' if undo else 'resolve'}")
        except Refusal as refusal:
            if refusal.status not in (403, 404, 405):  # Releases up to 1.25 have no such route.
                raise
            return thread.resolved != undo
        return True

    def comments(self, pull: Pull, since: datetime) -> Sequence[Message]:
        """Needs the scope `read:issue`, which Gitea's refusal names."""
        reply = self._api.get(f"~/issues/{pull.ref.number}/comments", {"since": since.isoformat(timespec="seconds")})
        return messages.written_since(map(self._message, reply.records()), since)

    def may_push(self, login: str) -> bool:
        """Only an admin may ask for someone's permission. Other accounts go by who can be assigned."""
        if not limits.is_login(login):
            return False
        if self._api.get("~").record().flag("permissions.admin"):
            reply = self._api.get_unless((404,), f"~/collaborators/{quote(login, safe='')}/permission")
            return reply is not None and reply.record().text("permission") in ("owner", "admin", "write")
        return any(user.text("login").casefold() == login.casefold() for user in self._api.get("~/assignees").records())

    def _message(self, post: Record) -> Message:
        author, is_ours = post.text("user.login", ""), self._account.wrote(post)
        return messages.read(
            post, author=author, is_bot=has_bot_author(post), is_ours=is_ours, url=post.link("html_url")
        )
