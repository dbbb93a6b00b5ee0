"""Threads and plain comments on GitLab, which calls both discussions."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from reviews.hosts import limits
from reviews.hosts.gitlab.posting import GitLabPosting, check_bodies, seen_comment
from reviews.hosts.protocol import Bookmark, Message, Pull, Thread
from reviews.hosts.remote import markers, messages
from reviews.hosts.remote.failures import Refusal
from reviews.hosts.remote.replies import Record

DEVELOPER = 30  # The lowest access level that may push, or set a status.
_TOKEN_ACCOUNT = re.compile(r"(project|group)_\d+_bot|service_account_")


def is_bot_name(login: str) -> bool:
    return bool(_TOKEN_ACCOUNT.match(login)) or login.endswith("-bot")


def has_bot_author(post: Record) -> bool:
    return post.flag("author.bot") or is_bot_name(post.text("author.username", ""))


class GitLabThreads(GitLabPosting):
    def threads(self, pull: Pull, bookmark: Bookmark | None = None) -> Sequence[Thread]:
        threads = []
        for key, (first, *rest) in self._discussions(pull):
            opening = self._message(pull, first)
            comment = seen_comment(first) if opening.marker and not messages.is_reply(first) else None
            if opening.marker and comment:
                replies = tuple(self._message(pull, note) for note in rest)
                resolvable = [note for note in (first, *rest) if note.flag("resolvable")]
                resolved = bool(resolvable) and all(note.flag("resolved") for note in resolvable)
                threads.append(Thread(opening.id, opening.marker, comment, opening.url, replies, resolved, key))
        return threads

    def find_reply(self, pull: Pull, marker: str) -> Message | None:
        replies = (self._message(pull, note) for note in self._our_notes(pull) if messages.is_reply(note))
        return next((reply for reply in replies if reply.marker == marker), None)

    def reply(self, pull: Pull, thread: Thread, body: str, marker: str) -> Message:
        text = markers.hide_in_reply(body, marker, thread.id)
        check_bodies([text])
        return self._message(pull, self._api.write("POST", f"{_path(pull, thread)}/notes", {"body": text}).record())

    def resolve(self, pull: Pull, thread: Thread, *, undo: bool = False) -> bool:
        try:
            self._api.write("PUT", _path(pull, thread), {"resolved": not undo})
        except Refusal as refusal:
            if refusal.status not in (400, 403):  # 400: a plain note with no replies is not a thread yet.
                raise
            return False
        return True

    def comments(self, pull: Pull, since: datetime) -> Sequence[Message]:
        notes = [note for _, notes in self._discussions(pull) for note in notes if not note.has("position")]
        notes.sort(key=lambda note: note.number("id"))
        return messages.written_since((self._message(pull, note) for note in notes), since)

    def may_push(self, login: str) -> bool:
        members = self._api.listing("~/members/all", {"query": login}) if limits.is_login(login) else ()
        named = (member for member in members if member.text("username").casefold() == login.casefold())
        return any(member.number("access_level") >= DEVELOPER for member in named)

    def _discussions(self, pull: Pull) -> Iterator[tuple[str, list[Record]]]:
        """Yields each discussion's id and notes. Internal notes are left out, so that no public reply quotes one."""
        for discussion in self._api.listing(f"~/merge_requests/{pull.ref.number}/discussions"):
            notes = [note for note in discussion.records("notes") if not (note.flag("system") or note.flag("internal"))]
            if notes:
                yield discussion.text("id"), notes

    def _message(self, pull: Pull, note: Record) -> Message:
        return messages.read(
            note,
            author=note.text("author.username", ""),
            is_bot=has_bot_author(note),
            is_ours=self._account.wrote(note, "author"),
            url=pull.url and f"{pull.url}#note_{note.number('id')}",
        )


def _path(pull: Pull, thread: Thread) -> str:
    return f"~/merge_requests/{pull.ref.number}/discussions/{limits.commit_id(thread.key)}"  # Its id is a SHA-1 too.
