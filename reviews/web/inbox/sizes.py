"""How large each row's change is, or how much of it is new to the person who looks."""

from collections.abc import Sequence
from dataclasses import replace

from django.db.models import Count, OuterRef, Subquery, Sum

from reviews.pulls.models import Comparison, DiffFile, ReadMarks, Review
from reviews.pulls.read_marks import FINISHED
from reviews.teams.models import User
from reviews.text import counted
from reviews.web.inbox.rows import Row

_COUNTS = ("file_count", "line_count", "removed_count")


def with_sizes(rows: Sequence[Row], user: User) -> list[Row]:
    files = DiffFile.objects.filter(review__in=[row.review_id for row in rows if row.review_id])
    totals = files.values_list("review", "review__revision").annotate(Count("pk"), Sum("added"), Sum("removed"))
    sizes, revised = {}, []
    for review, revision, count, added, removed in totals.order_by():
        sizes[str(review)] = f"{counted(count, 'file')}, +{added:,} −{removed:,}"
        revised += [str(review)] if revision > 1 else []
    sizes |= _what_is_new(revised, user) if revised else {}
    return [replace(row, size=sizes[row.review_id]) if row.review_id in sizes else row for row in rows]


def _what_is_new(review_ids: Sequence[str], user: User) -> dict[str, str]:
    """As the review's page would open. It asks git nothing, so a comparison that is not stored is passed over."""
    read = ReadMarks.objects.filter(FINISHED, pull=OuterRef("pull"), user=user, revision__lte=OuterRef("revision"))
    last = read.exclude(revision=OuterRef("revision"), is_signed=False).order_by("-revision").values("revision")[:1]
    since = Comparison.objects.filter(pull=OuterRef("pull"), old=OuterRef("last"), new=OuterRef("revision"))
    found = (
        Review.objects.filter(pk__in=review_ids)
        .alias(last=Subquery(last))
        .annotate(**{name: Subquery(since.values(name)) for name in _COUNTS})
    )
    return {
        str(review): _in_words(files, lines, removed)
        for review, files, lines, removed in found.values_list("pk", *_COUNTS)
        if files is not None
    }


def _in_words(files: int, lines: int | None, removed: int | None) -> str:
    if not files:
        return "nothing new to you"
    if not lines or removed is None:
        return f"{counted(files, 'file')} to read again"
    return f"+{lines - removed:,} −{removed:,} in {counted(files, 'file')} new to you"
