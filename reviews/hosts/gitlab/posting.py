"""Posting to GitLab, a note at a time. Each note's marker says which of how many it is, so a retry sends the rest.

Draft notes are not used: publishing them is no more atomic, and it takes along any other drafts by the same account.
The verdict goes last, so that none ever stands without its words.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from reviews.hosts.gitlab.api import DIFF_REFS, GitLabApi
from reviews.hosts.gitlab.verdicts import Verdicts
from reviews.hosts.protocol import (
    HostRefused,
    OutgoingComment,
    OutgoingReview,
    Position,
    PostedReview,
    Pull,
    SeenComment,
    SeenReview,
    Verdict,
)
from reviews.hosts.registry import GITLAB
from reviews.hosts.remote import fallbacks, markers, messages
from reviews.hosts.remote.account import Account
from reviews.hosts.remote.failures import Refusal
from reviews.hosts.remote.replies import Record
from reviews.hosts.visits import visit

MAX_BODY_CHARS = GITLAB.limits.body_chars
_QUICK_ACTION = re.compile(r"^/[a-z_]+(?=\s|$)", re.I | re.M)


class GitLabPosting:
    def __init__(self, api: GitLabApi, account: Account) -> None:
        self._api = api
        self._account = account
        self._verdicts = Verdicts(api, account)

    def find_review(self, pull: Pull, marker: str) -> PostedReview | None:
        notes = self._notes_by_part(pull, marker)
        with visit() as this:
            this.notes[self, marker] = notes
        if not notes:
            return None
        first = notes[min(notes)]
        signed = _marked(first)
        has_verdict = signed.verdict == Verdict.COMMENT or self._verdicts.standing(pull) == signed.verdict
        complete = len(notes) >= signed.parts and has_verdict
        return replace(_posted(pull, first), complete=complete, unplaced=fallbacks.unplaced_among(notes.values()))

    def post_review(self, pull: Pull, review: OutgoingReview) -> PostedReview:
        parts: list[tuple[str, OutgoingComment | None]] = [(comment.body, comment) for comment in review.comments]
        if review.summary.strip() or not parts:
            parts.append((review.summary, None))
        bodies = [
            markers.hide(text, review.marker, part, len(parts), review.verdict)
            for part, (text, _) in enumerate(parts, 1)
        ]
        check_bodies(bodies)
        with visit() as this:
            key = self, review.marker
            notes = this.notes.pop(key) if key in this.notes else self._notes_by_part(pull, review.marker)
        refs = pull.extra
        for part, (body, (_, comment)) in enumerate(zip(bodies, parts, strict=True), 1):
            if part in notes:
                continue
            if comment and not refs:
                refs = self._diff_refs(pull)
            try:
                if comment is None:
                    notes[part] = self._send_note(pull, body)
                else:
                    placed = self._send_on_line(pull, body, _position(comment, refs))
                    notes[part] = placed or self._send_note(
                        pull, fallbacks.write_unplaced(comment, review, part, len(parts))
                    )
            except Refusal as refusal:
                if not notes:
                    raise
                raise HostRefused(f"{len(notes)} of the review's {len(parts)} notes are public. {refusal}") from refusal
        refused = self._verdicts.give(pull, review.verdict)
        return replace(
            _posted(pull, notes[1]), verdict_refused=refused, unplaced=fallbacks.unplaced_among(notes.values())
        )

    def lift_verdict(self, pull: Pull, review_id: str, message: str) -> None:
        """Withdraws the verdict. GitLab has no place for the message."""
        latest = _latest_with_verdict(self._our_notes(pull))
        if latest and _posted(pull, latest).id == review_id:
            self._verdicts.lift(pull, _marked(latest).verdict)

    def own_reviews(self, pull: Pull) -> Sequence[SeenReview]:
        groups: dict[str | int, list[Record]] = {}
        notes = self._our_notes(pull)
        replies = [messages.as_seen_reply(note, _posted(pull, note).url) for note in notes if messages.is_reply(note)]
        ours = [note for note in notes if not messages.is_reply(note)]
        standing, latest = self._verdicts.standing(pull), _latest_with_verdict(ours)
        signed_in = latest if latest and _marked(latest).verdict == standing else None
        for note in ours:
            groups.setdefault(_marked(note).marker or note.number("id"), []).append(note)
        seen = []
        for notes in groups.values():
            posted = _posted(pull, notes[0])
            summary = "\n\n".join(_marked(note).text for note in notes if not seen_comment(note))
            comments = tuple(comment for note in notes if (comment := seen_comment(note)))
            verdict = standing if notes[0] is signed_in else Verdict.COMMENT
            seen.append(SeenReview(posted.id, posted.url, _marked(notes[0]).marker, summary, comments, verdict))
        if standing != Verdict.COMMENT and standing not in {_marked(note).verdict for note in ours}:
            seen.append(SeenReview("verdict", pull.url, None, "", (), standing))  # Someone gave it by hand.
        return seen + replies

    def _diff_refs(self, pull: Pull) -> dict[str, str]:
        """Finds the commits that place a comment. The diff's versions still have them after a push."""
        for version in self._api.listing(f"~/merge_requests/{pull.ref.number}/versions"):
            if version.text("head_commit_sha", "") == pull.head_sha:
                return {name: version.commit(name.replace("_sha", "_commit_sha")) for name in DIFF_REFS}
        raise self._api.preparing()

    def _our_notes(self, pull: Pull) -> list[Record]:
        # Oldest first, so that a note added meanwhile does not shift the pages.
        notes = self._api.listing(f"~/merge_requests/{pull.ref.number}/notes", {"sort": "asc"})
        return [note for note in notes if self._account.wrote(note, "author") and not note.flag("system")]

    def _notes_by_part(self, pull: Pull, marker: str) -> dict[int, Record]:
        return {body.part: note for note in self._our_notes(pull) if (body := _marked(note)).marker == marker}

    def _send_note(self, pull: Pull, body: str) -> Record:
        return self._api.write("POST", f"~/merge_requests/{pull.ref.number}/notes", {"body": body}).record()

    def _send_on_line(self, pull: Pull, body: str, position: Mapping[str, object]) -> Record | None:
        """Starts a thread and returns its note, or returns None if GitLab refuses the position."""
        path = f"~/merge_requests/{pull.ref.number}/discussions"
        try:
            thread = self._api.write("POST", path, {"body": body, "position": position}).record()
        except Refusal as refusal:
            if not fallbacks.is_about_place(refusal):
                raise
            return None
        return next(iter(thread.records("notes")), thread)


def check_bodies(bodies: Sequence[str]) -> None:
    """Refuses notes that are too long, or that GitLab would run as commands."""
    if max(map(len, bodies)) > MAX_BODY_CHARS:
        raise HostRefused(f"GitLab takes at most {MAX_BODY_CHARS:,} characters in a note.")
    # Drafts are neutralised before anyone signs them. This is the last guard: a command would run with our rights.
    if command := _QUICK_ACTION.search("\n".join(bodies).replace("\r", "")):
        raise HostRefused(f"A line that begins {command[0][:40]} would run as a GitLab command, so nothing was sent.")


def _marked(note: Record) -> markers.Marked:
    return markers.reveal(note.text("body", ""))


def _latest_with_verdict(notes: Sequence[Record]) -> Record | None:
    """Returns the first note of the last review that was signed with a verdict."""
    firsts = (note for note in reversed(notes) if _marked(note).part == 1)
    return next((note for note in firsts if _marked(note).verdict != Verdict.COMMENT), None)


def _posted(pull: Pull, note: Record) -> PostedReview:
    return PostedReview(str(note.number("id")), pull.url and f"{pull.url}#note_{note.number('id')}")


def seen_comment(note: Record) -> SeenComment | None:
    """Reads a note as a comment on a line. A summary gives None."""
    if not note.has("position"):
        return fallbacks.read_unplaced(note)
    new, old = note.number("position.new_line", 0), note.number("position.old_line", 0)
    path = note.text("position.new_path", "")
    return SeenComment(_marked(note).text, path, "old" if old and not new else "new", new or old or None)


def _position(comment: OutgoingComment, refs: Mapping[str, str]) -> dict[str, object]:
    """Builds a note's position. An unchanged line needs both its numbers, and a changed one only its own."""
    lines = {"old_line": comment.end.old, "new_line": comment.end.new}
    position: dict[str, object] = {
        "position_type": "text",
        "old_path": comment.old_path or comment.path,
        "new_path": comment.path,
        **{name: refs[name] for name in DIFF_REFS},
        **{name: line for name, line in lines.items() if line},
    }
    if comment.start and comment.start != comment.end:
        position["line_range"] = {"start": _end(comment.path, comment.start), "end": _end(comment.path, comment.end)}
    return position


def _end(path: str, line: Position) -> dict[str, str]:
    file = hashlib.sha1(path.encode(), usedforsecurity=False).hexdigest()
    return {"line_code": f"{file}_{line.old or 0}_{line.new or 0}", "type": "old" if line.old else "new"}
