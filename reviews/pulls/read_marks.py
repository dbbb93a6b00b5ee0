"""Which files a person has marked as read. A mark lasts for as long as pushes leave that file's change alone."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

from django.db import transaction
from django.db.models import Q

from reviews.errors import Conflict, Invalid
from reviews.pulls.comparisons import compare, stored_comparison
from reviews.pulls.models import Comparison, ReadMarks, Review
from reviews.teams.models import User
from reviews.text import listed

FINISHED = Q(is_signed=True) | Q(is_complete=True)


class Reader:
    """One person, and one review's revision. With `may_compare` off it asks git nothing, and may find fewer marks."""

    def __init__(self, user: User, review: Review, *, may_compare: bool = True) -> None:
        self.user, self.review, self._may_compare = user, review, may_compare
        self._comparisons: dict[int, Comparison | None] = {}
        self._mine = ReadMarks.objects.filter(pull=review.pull_id, user=user)
        self.history = list(self._mine.filter(revision__lte=review.revision).order_by("-revision"))

    def comparison_with(self, revision: int) -> Comparison | None:
        if revision not in self._comparisons:
            find = compare if self._may_compare and self.review.has_diff else stored_comparison
            self._comparisons[revision] = find(self.review, revision)
        return self._comparisons[revision]

    @cached_property
    def marked(self) -> set[str]:
        newest = self.history[0] if self.history else None
        if newest is None or not newest.paths:
            return set()
        if newest.revision == self.review.revision:
            return set(newest.paths)
        since = self.comparison_with(newest.revision)
        return set(newest.paths) - since.touched if since else set()

    @property
    def has_signed(self) -> bool:
        return any(each.is_signed and each.revision == self.review.revision for each in self.history)

    @cached_property
    def earlier(self) -> ReadMarks | None:
        """Their marks on the revision from which this reading starts.

        A reading that they left half done gives way to one that they finished, or it would hide what they skipped.
        """
        before = [each for each in self.history if each.revision < self.review.revision]
        finished = (each for each in before if each.is_finished)
        return next(finished, None) or next((each for each in before if each.paths), None)

    @property
    def last_revision(self) -> int | None:
        """The last that they signed or marked. A second reading keeps its start until all that is new is marked."""
        here = next((each for each in self.history if each.revision == self.review.revision), None)
        if here and (here.is_finished or (here.paths and not self.earlier)):
            return here.revision
        return self.earlier.revision if self.earlier else None

    def mark(self, files: Collection[str], *, is_read: bool = True, only: bool = False) -> None:
        """Marks or unmarks these files. With `only`, every other mark goes."""
        review, named = self.review, set(files)
        if review.checks is None:
            raise Conflict("The change is still being fetched.", code="drafting")
        paths = set(review.files.values_list("path", flat=True))
        if unknown := named - paths:
            # A file that has left the change still shows among what is new.
            comparisons = Comparison.objects.filter(pull=review.pull_id, new=review.revision)
            if unknown := unknown.difference(*(each.touched for each in comparisons)):
                raise Invalid(f"This change has no file {listed(sorted(unknown), 'or')}.")
        brought, new = sorted(self.marked), self._new_among(paths)
        with transaction.atomic():
            row, _ = self._mine.select_for_update().get_or_create(
                user=self.user, pull=review.pull, revision=review.revision, defaults={"paths": brought}
            )
            others = set() if only else set(row.paths) - named
            row.paths = sorted(others | named if is_read else others)
            row.is_complete = bool(row.paths) and new.issubset(row.paths)
            row.save(update_fields=["paths", "is_complete"])

    def _new_among(self, paths: set[str]) -> set[str]:
        """The files that they must mark to have read this revision."""
        since = self.comparison_with(self.earlier.revision) if self.earlier and self.earlier.is_finished else None
        return {each.path for each in since.files} | paths.intersection(since.uncompared) if since else paths

    def statement(self) -> dict[str, Any]:
        """What the entry of their signature records."""
        paths = set(self.review.files.values_list("path", flat=True))
        return {"marked": sorted(self.marked & paths), "files": len(paths) + self.review.unlisted_files}

    def note_signature(self) -> None:
        review = self.review
        row = ReadMarks(
            user=self.user, pull_id=review.pull_id, revision=review.revision, paths=sorted(self.marked), is_signed=True
        )
        ReadMarks.objects.bulk_create(
            [row], update_conflicts=True, unique_fields=["pull", "user", "revision"], update_fields=["is_signed"]
        )


def compare_for_readers(review: Review) -> None:
    """Works out what is new to each earlier reader, so that neither their inbox nor their page waits for git."""
    earlier = ReadMarks.objects.filter(pull=review.pull_id, revision__lt=review.revision).order_by("revision")
    rows = [each for each in earlier if each.is_finished or each.paths]
    marked_last = {each.user_id: each.revision for each in rows if each.paths}
    finished_last = {each.user_id: each.revision for each in rows if each.is_finished}
    for revision in {*marked_last.values(), *finished_last.values()}:
        compare(review, revision)
