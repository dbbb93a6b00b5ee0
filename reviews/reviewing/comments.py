"""A lead's own comments, and a draft's new place or severity. Each place is checked against the reviewed diff."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from difflib import SequenceMatcher
from itertools import count, takewhile
from typing import Any

from django.db.models import Q

from agent.contract import SEVERITIES, Finding, Severity
from agent.diff.model import Anchor, FileDiff, Line, Side
from agent.findings.repeats import fingerprint
from reviews.approvals.choices import check_against, tidy
from reviews.approvals.models import LEAD_SOURCE, Kind, Proposal
from reviews.approvals.opening import Draft
from reviews.errors import Invalid
from reviews.pulls.drafts import comment_draft
from reviews.pulls.models import Review, files_called

MAX_OWN_COMMENTS = 100
NEIGHBOURS = 10  # How many lines on each side tell equal lines apart.
MOST_INSERTED = 200  # A range grows by at most this many lines at each end.
LONG_RANGE = 200  # Past this, difflib passes over common lines, or it would take cubic time.
Lines = Mapping[int, str]


@dataclass(frozen=True)
class Place:
    """Lines of the diff, or with no path the summary."""

    path: str | None = None
    line: int | None = None
    start_line: int | None = None
    side: Side = "new"


@dataclass(frozen=True)
class OwnComment:
    body: str
    place: Place = Place()
    severity: Severity = "minor"


class Placer:
    """Checks places against one review's diff, and parses each file once."""

    def __init__(self, review: Review) -> None:
        self.review = review
        self._files: dict[str, FileDiff] = {}

    def own_drafts(self, comments: Sequence[OwnComment]) -> list[Draft]:
        if len(comments) > MAX_OWN_COMMENTS:
            raise Invalid(f"You can add at most {MAX_OWN_COMMENTS} comments at once.")
        return [self.own_draft(each) for each in comments]

    def own_draft(self, comment: OwnComment) -> Draft:
        """The comment as a proposal. Its words are checked and never altered."""
        body = tidy(comment.body)
        if not body.strip():
            raise Invalid("A comment needs some text.")
        place, lines = self.checked(comment.place)
        code = fingerprint(self._files[place.path], place.side, lines) if place.path else ""
        finding = Finding(body, severity=_checked_severity(comment.severity), fingerprint=code, **asdict(place))
        draft = replace(comment_draft(self.review, finding), source=LEAD_SOURCE, may_be_automatic=False)
        check_against(draft.schema or {}, {"body": body})
        return draft

    def changed_details(self, proposal: Proposal, wanted: Mapping[str, Any]) -> dict[str, Any]:
        """What really changes if a comment gets the `place` or `severity` in `wanted`."""
        if proposal.kind != Kind.COMMENT:
            raise Invalid("Only a comment has a place and a severity.")
        details: dict[str, Any] = {}
        if "place" in wanted and Anchor.read(asdict(wanted["place"])) != proposal.anchor:
            details |= asdict(self.checked(wanted["place"])[0])
        if "severity" in wanted:
            details["severity"] = _checked_severity(wanted["severity"])
        return {name: value for name, value in details.items() if proposal.details.get(name) != value}

    def checked(self, place: Place) -> tuple[Place, Sequence[Line]]:
        """The place in its plain form, with its lines. Raises Invalid unless the host can take a comment there."""
        if not place.path and place.line is None and place.start_line is None:
            return Place(), ()
        if not place.path or place.line is None:
            raise Invalid("A comment on the diff needs a path and a line. For the summary, give neither.")
        if place.side not in ("new", "old"):
            raise Invalid("A comment's side is new or old.")
        start, end = sorted((place.start_line or place.line, place.line))
        plain = Place(place.path, end, start if start != end else None, place.side)
        lines = self._file(place.path).span(place.side, start, end)
        if not lines:
            label = Anchor(place.path, end, plain.start_line, place.side).lines_label
            raise Invalid(f"The diff of {place.path} does not show {label} in one hunk. Use the summary instead.")
        return plain, lines

    def _file(self, path: str) -> FileDiff:
        if path not in self._files:
            stored = files_called(self.review.pk, [path])
            if not stored:
                raise Invalid(f"This change has no file {path[:300]!r}.")
            self._files[path] = stored[0].parsed()
        return self._files[path]


def _checked_severity(severity: Severity) -> Severity:
    if severity not in SEVERITIES:
        raise Invalid(f"A severity is one of: {', '.join(SEVERITIES)}.")
    return severity


def anchor_in(review: Review, earlier: Review, anchor: Anchor) -> Anchor | None:
    """Where an anchor in the diff of `earlier` is in that of `review`, even if its file has been renamed."""
    for before in files_called(earlier.pk, [anchor.path])[-1:]:
        is_renamed = Q(status="renamed", old_path=before.old_path) | Q(path=before.old_path)
        paths = list(review.files.filter(Q(path=anchor.path) | is_renamed).values_list("path", flat=True))
        for now in files_called(review.pk, [anchor.path] if anchor.path in paths else paths)[-1:]:
            return moved(anchor, before.parsed(), now.parsed())
    return None


def moved(anchor: Anchor, before: FileDiff, now: FileDiff) -> Anchor | None:
    """Finds the range's most telling line, and from there each of its ends. None if its code is gone."""
    old, new = _lines(before, anchor.side), _lines(now, anchor.side)
    numbers = [number for number in old if anchor.first <= number <= anchor.line]
    worded = [number for number in numbers if any(map(str.isalnum, old[number]))] or numbers
    copies = Counter(new.values())
    pivot = min((each for each in worded if copies[old[each]]), key=lambda each: copies[old[each]], default=None)
    if pivot is None:
        return None

    def fit(number: int) -> tuple[int, int]:
        near = (step for step in range(-NEIGHBOURS, NEIGHBOURS + 1) if pivot + step in old)
        alike = (NEIGHBOURS + 1 - abs(step) for step in near if old[pivot + step] == new.get(number + step))
        return sum(alike), -abs(number - pivot)

    def end(step: int, size: int) -> int:
        were, are = _run(old, pivot, step, size + NEIGHBOURS), _run(new, found, step, size + MOST_INSERTED)
        return found + step * _size_now(were, are, size)

    found = max((number for number, text in new.items() if text == old[pivot]), key=fit)
    first, last = end(-1, pivot - numbers[0]), end(1, numbers[-1] - pivot)
    return replace(anchor, path=now.path, line=last, start_line=first if first < last else None)


def _lines(file: FileDiff, side: Side) -> Lines:
    return {number: line.text.strip() for line in file.lines() if (number := line.number(side))}


def _run(lines: Lines, start: int, step: int, most: int) -> list[str]:
    """The lines next to `start` in one direction, as far as their hunk goes."""
    numbers = takewhile(lambda number: number in lines and abs(number - start) <= most, count(start + step, step))
    return [lines[number] for number in numbers]


def _size_now(were: list[str], are: list[str], size: int) -> int:
    """How many of `are` stand where the first `size` of `were` stood."""
    for _, start, stop, new_start, new_stop in SequenceMatcher(None, were, are, size > LONG_RANGE).get_opcodes():
        if start < size <= stop:
            return min(new_start + size - start, new_stop)
    return 0
