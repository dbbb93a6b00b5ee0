"""A review's files: those with comments in full, and the rest a page at a time."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.db.models import Count, QuerySet, Sum
from django.http import QueryDict

from agent.diff.model import Anchor
from reviews.approvals.models import Proposal
from reviews.pulls.models import DiffFile, Review, files_called
from reviews.web.deciding.cards import Card
from reviews.web.diffs.patch import Patch
from reviews.web.diffs.rows import DiffRow, around, chunk_of, lines_under
from reviews.web.requests import search_text, whole_number

FILES_PER_PAGE = 25
MAX_REASONS = 8
MAX_OPENED_RANGES = 60


@dataclass(frozen=True)
class CommentedFile:
    file: DiffFile
    cards: list[Card]
    rows: list[DiffRow]
    homeless: list[Card]
    opened: str = ""  # The ranges that the reader unfolded, as the browser sends them.


@dataclass(frozen=True)
class FilePage:
    files: list[DiffFile]
    next_query: str  # Empty on the last page.


@dataclass(frozen=True)
class Coverage:
    total: int
    read: int
    added: int
    removed: int
    reasons: list[Any]
    checkers: Sequence[tuple[str, int]] = ()  # Sources, and how many files they checked that have no reason shown.

    @property
    def unread(self) -> int:
        return self.total - self.read


def commented_files(review: Review, cards: Sequence[Card], opened: str = "") -> list[CommentedFile]:
    """The files that have cards. `opened` lists ranges of rows to leave unfolded, each as `position:start-stop`."""
    ranges = defaultdict(list)
    for position, start, stop in re.findall(r"(\d{1,9}):(\d{1,9})-(\d{1,9})", opened)[:MAX_OPENED_RANGES]:
        if int(start) < int(stop):
            ranges[int(position)].append(chunk_of(int(start), int(stop), upwards=False))
    by_path = defaultdict(list)
    for card in cards:
        if card.anchor:
            by_path[card.anchor.path].append(card)
    found = []
    # A file that became a link is in the diff twice under one path. The publisher takes the last, and so does this.
    for file in {file.path: file for file in files_called(review.pk, list(by_path))}.values():
        on_it, unfolded = by_path[file.path], ranges[file.position]
        again = ",".join(f"{file.position}:{start}-{stop}" for start, stop in unfolded)
        found.append(CommentedFile(file, on_it, *around(file, on_it, unfolded), again))
    return found


def commented_lines(review: Review, anchor: Anchor | Mapping[str, Any] | None) -> list[str]:
    at = Anchor.read(anchor)
    file = at and review.files.filter(path=at.path).last()
    return lines_under(Patch(file.patch), at) if at and file else []


def commented_paths(review: Review) -> set[str]:
    proposals = Proposal.objects.filter(approval__thread=str(review.pk))
    return {anchor.path for anchor in map(Anchor.read, proposals.values_list("details", flat=True)) if anchor}


def other_files(review: Review, commented: set[str], query: QueryDict) -> FilePage:
    search, only_unread = search_text(query, "path"), bool(query.get("unread"))
    files = review.files.exclude(path__in=commented).filter(position__gte=whole_number(query, "from"))
    if search:
        files = files.filter(path__icontains=search)
    if only_unread:
        files = files.filter(reviewed=False)
    found = list(files[: FILES_PER_PAGE + 1])
    if len(found) <= FILES_PER_PAGE:
        return FilePage(found, "")
    following = {"from": found.pop().position, "path": search, "unread": "on" if only_unread else ""}
    return FilePage(found, urlencode(following))


def _files_alike(review_id: UUID) -> QuerySet[DiffFile, Any]:
    files = DiffFile.objects.filter(review=review_id).values("reviewed", "reason", "checked_by")
    return files.annotate(n=Count("*"), plus=Sum("added"), minus=Sum("removed")).order_by("reviewed", "-n", "reason")


def coverage_of(review: Review) -> Coverage:
    groups = _files_alike(review.pk)
    by_reason: Counter[tuple[bool, str]] = Counter()
    for group in groups:
        if group["reason"]:
            by_reason[group["reviewed"], group["reason"]] += group["n"]
    return Coverage(
        total=sum(group["n"] for group in groups),
        read=sum(group["n"] for group in groups if group["reviewed"]),
        added=sum(group["plus"] for group in groups),
        removed=sum(group["minus"] for group in groups),
        reasons=[{"reviewed": key[0], "reason": key[1], "n": n} for key, n in by_reason.items()][:MAX_REASONS],
        checkers=[(group["checked_by"], group["n"]) for group in groups if group["checked_by"] and not group["reason"]],
    )
