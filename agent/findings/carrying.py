"""Moves the drafts that nobody had decided before a push to the lines where their code now stands."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agent.contract import Finding, LastRead
from agent.diff.model import FileDiff
from agent.files.rereading import Rereading
from agent.findings.following import Followed, Follower
from agent.findings.markdown import code_span
from agent.findings.repeats import fingerprint, is_same_code
from agent.redaction import redact

_CARRIED = "Carried over from the review of"
_RANGE_IN_WORDS = re.compile(r"\ALines (\d+) to (\d+):(?=\n\n)")  # On a host whose comments cannot span lines.


@dataclass
class Carried:
    drafts: list[Finding] = field(default_factory=list)
    in_doubt: list[Finding] = field(default_factory=list)  # Their code has changed, or cannot be told from its like.


def carry_over(last: LastRead | None, files: Sequence[FileDiff], rereading: Rereading) -> Carried:
    carried = Carried()
    if last is None:
        return carried
    follower, by_path = Follower(files), {file.path: file for file in files}

    def place_of(draft: Finding) -> Followed:
        file = by_path.get(draft.path or "")
        if not (file and last.files and rereading.before(file)):
            return follower.place_of(draft)
        line = rereading.line_now(file, draft)  # The two diffs tell apart lines that read alike.
        return Followed(file.path, line, has_changed=line is None)

    for draft in last.drafts:
        moved = _moved(draft, place_of(draft), by_path) if draft.anchor else draft
        if moved is None:
            carried.in_doubt.append(draft)
        else:
            why = moved.why if _CARRIED in moved.why else f"{_CARRIED} {last.commit[:8]}. {moved.why}".strip()
            carried.drafts.append(replace(moved, why=why))
    return carried


class Finder:
    """Looks for a serious draft's code in a later diff. In doubt the draft is kept, in the summary."""

    def __init__(self, files: Sequence[FileDiff], *, is_whole: bool) -> None:
        self._files = {file.path: file for file in files}
        self._follower, self._is_whole = Follower(files), is_whole

    def find(self, draft: Finding) -> Finding | None:
        """The draft as it can be proposed now, or None if its code is gone."""
        if not draft.anchor:
            return draft
        place = self._follower.place_of(draft)
        if moved := _moved(draft, place, self._files):
            return moved
        file = self._files.get(place.path)
        is_hidden = (
            bool(file.unreadable and (file.added or file.removed or not file.patch)) if file else not self._is_whole
        )
        if not (is_hidden or self._follower.has_code_of(draft)):
            return None
        body = f"In {code_span(redact(place.path))}:\n\n{_RANGE_IN_WORDS.sub('', draft.body).lstrip()}"
        return replace(draft, body=body, path=None, line=None, start_line=None, side="new")


def _moved(draft: Finding, place: Followed, files: dict[str, FileDiff]) -> Finding | None:
    """Every line of a range must be as it was, or a suggestion would replace code that the model never saw."""
    if place.has_changed or not (place.line and draft.line):
        return None
    in_words = _RANGE_IN_WORDS.match(draft.body)
    first = int(in_words[1]) if in_words else draft.start_line or draft.line
    start, file = place.line - (draft.line - first), files[place.path]
    lines = file.span(draft.side, start, place.line)
    if not lines or not is_same_code(marks := fingerprint(file, draft.side, lines), draft.fingerprint):
        return None
    return replace(
        draft,
        body=_RANGE_IN_WORDS.sub(f"Lines {start} to {place.line}:", draft.body),
        path=place.path,
        line=place.line,
        start_line=start if draft.start_line else None,
        fingerprint=marks,
    )
