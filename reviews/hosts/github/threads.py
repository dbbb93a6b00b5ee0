"""Threads and plain comments on GitHub. The REST API has the comments, and only GraphQL knows what is resolved."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import quote

from reviews.hosts import limits
from reviews.hosts.github.api import Denied
from reviews.hosts.github.posting import MAX_BODY_CHARS, GitHubPosting, seen_comment
from reviews.hosts.protocol import Bookmark, HostRefused, Message, Pull, Thread
from reviews.hosts.remote import markers, messages
from reviews.hosts.remote.replies import Record

_THREADS = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewThreads(first: 100, after: $after) {
    pageInfo { hasNextPage endCursor }
    nodes { id isResolved comments(first: 1) { nodes { id } } }
  } } }
}"""
_RESOLVE = "mutation($id: ID!) { %s(input: {threadId: $id}) { thread { isResolved } } }"


class GitHubThreads(GitHubPosting):
    def threads(self, pull: Pull, bookmark: Bookmark | None = None) -> Sequence[Thread]:
        path = f"~/pulls/{pull.ref.number}"
        reviews = [review for review in self._ours(f"{path}/reviews") if review.text("state") != "PENDING"]
        marker_of = {review.number("id"): markers.reveal(review.text("body", "")).marker for review in reviews}
        replies: dict[int, list[Message]] = defaultdict(list)
        begun: list[tuple[Record, markers.Marked]] = []
        for comment in sorted(self._api.listing(f"{path}/comments"), key=lambda comment: comment.number("id")):
            if comment.has("in_reply_to_id"):
                replies[comment.number("in_reply_to_id")].append(self._message(comment))
            elif self._account.wrote(comment):
                marker, text = marker_of.get(comment.number("pull_request_review_id", 0)), comment.text("body")
                # A comment that was sent alone carries the marker itself.
                begun.append((comment, markers.Marked(text, marker) if marker else markers.reveal(text)))
        states = self._states(pull) if begun else {}
        threads = []
        for comment, body in begun:
            if body.marker:
                number = comment.number("id")
                seen, answers = seen_comment(comment, body.text), tuple(replies[number])
                thread = Thread(str(number), body.marker, seen, comment.link("html_url"), answers)
                if state := states.get(comment.text("node_id")):
                    thread = replace(thread, resolved=state.flag("isResolved"), key=state.text("id"))
                threads.append(thread)
        return threads

    def _states(self, pull: Pull) -> dict[str, Record]:
        """Reads every thread's id and whether it is resolved, by the node id of its first comment."""
        states: dict[str, Record] = {}
        after: str | None = None
        page = "data.repository.pullRequest.reviewThreads"
        owner, name = self._api.present_name().split("/", 1)
        for _ in range(limits.MAX_PAGES):
            variables = {"owner": owner, "name": name, "number": pull.ref.number, "after": after}
            answer = self._api.graphql(_THREADS, variables)
            for thread in answer.records(f"{page}.nodes"):
                states |= {first.text("id"): thread for first in thread.records("comments.nodes")}
            if not answer.flag(f"{page}.pageInfo.hasNextPage"):
                return states
            after = answer.text(f"{page}.pageInfo.endCursor")
        raise HostRefused(f"Pull request {pull.ref.number} has more than {limits.MAX_PAGES} pages of threads.")

    def find_reply(self, pull: Pull, marker: str) -> Message | None:
        # When a thread's first comment is deleted, the reply after it may take its place.
        ours = filter(messages.is_reply, self._ours(f"~/pulls/{pull.ref.number}/comments"))
        return next((reply for reply in map(self._message, ours) if reply.marker == marker), None)

    def reply(self, pull: Pull, thread: Thread, body: str, marker: str) -> Message:
        text = markers.hide_in_reply(body, marker, thread.id)
        if len(text) > MAX_BODY_CHARS:
            raise HostRefused(f"GitHub takes at most {MAX_BODY_CHARS:,} characters in a reply.")
        path = f"~/pulls/{pull.ref.number}/comments/{thread.id}/replies"
        return self._message(self._api.write("POST", path, {"body": text}).record())

    def resolve(self, pull: Pull, thread: Thread, *, undo: bool = False) -> bool:
        if not thread.key:
            return False
        mutation = "unresolveReviewThread" if undo else "resolveReviewThread"
        try:
            answer = self._api.graphql(_RESOLVE % mutation, {"id": thread.key})
        except Denied:  # It takes Contents (write), which nothing else needs.
            return False
        return answer.flag(f"data.{mutation}.thread.isResolved") != undo

    def comments(self, pull: Pull, since: datetime) -> Sequence[Message]:
        query = {"since": f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"}
        listed = self._api.listing(f"~/issues/{pull.ref.number}/comments", query)
        return messages.written_since(map(self._message, listed), since)

    def may_push(self, login: str) -> bool:
        if not limits.is_login(login):
            return False
        reply = self._api.get_unless((404,), f"~/collaborators/{quote(login, safe='')}/permission")
        return reply is not None and reply.record().text("permission") in ("admin", "write")

    def _message(self, post: Record) -> Message:
        author, is_bot = post.text("user.login", ""), post.text("user.type", "") == "Bot"
        return messages.read(
            post, author=author, is_bot=is_bot, is_ours=self._account.wrote(post), url=post.link("html_url")
        )
