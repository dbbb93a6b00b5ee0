"""A review's stored diff."""

import uuid
from collections.abc import Collection
from typing import Any, cast

from django.db import models
from django.db.models import Q
from django.db.models.functions import Substr
from django.utils.functional import cached_property

from agent.diff.model import FileDiff
from agent.diff.parse import parse_diff
from reviews.pulls.models.pull_request import PullRequest
from reviews.pulls.models.review import Review

PIECE_CHARS = 8_000_000  # The most of a patch that is read in one query.


class StoredPatch(models.Model):
    """One file's patch, shared by the pull request's reviews, and guarded by the pull request's lock."""

    pull = models.ForeignKey(PullRequest, models.CASCADE, related_name="patches", db_index=False)
    digest = models.BinaryField(help_text="SHA-256 of the text.")
    text = models.TextField()

    class Meta:
        verbose_name_plural = "stored patches"
        constraints = [models.UniqueConstraint(fields=["pull", "digest"], name="one_copy_of_a_patch")]

    def __str__(self) -> str:
        return f"Patch {self.pk}"


class DiffFile(models.Model):
    """One file of a review's diff, in a row of its own so that a page can load just the files that it shows."""

    review = models.ForeignKey(Review, models.CASCADE, related_name="files", db_index=False)
    position = models.PositiveIntegerField()
    path = models.TextField()
    old_path = models.TextField()
    status = models.CharField(max_length=10)
    added = models.PositiveIntegerField()
    removed = models.PositiveIntegerField()
    # With PROTECT, Django would load every patch that it deletes. The database's own constraint protects it.
    stored = models.ForeignKey(
        StoredPatch, models.DO_NOTHING, null=True, related_name="files", help_text="Until purged."
    )
    gap = models.TextField(blank=True, help_text="Why the host sent no lines for it.")
    reviewed = models.BooleanField(default=False)
    reason = models.TextField(blank=True)
    checked_by = models.TextField(blank=True, default="", db_default="", help_text="Sources, parted by commas.")

    class Meta:
        ordering = ["position"]
        constraints = [models.UniqueConstraint(fields=["review", "position"], name="one_file_per_position")]

    def __str__(self) -> str:
        return self.path

    @cached_property
    def patch(self) -> str:
        """Empty once purged. This costs a query, so load many files with one of the functions below."""
        return _read_on(self.stored_id, []) if self.stored_id else ""

    def parsed(self) -> FileDiff:
        if self.patch and not self.gap:
            return parse_diff(self.patch)[0]
        reason = self.gap or "the diff is no longer stored"
        return FileDiff(self.path, self.old_path, cast(Any, self.status), (), "", self.added, self.removed, reason)


def files_called(review_id: uuid.UUID, paths: list[str]) -> list[DiffFile]:
    return [
        _with_whole_patch(row) for row in _with_first_piece(DiffFile.objects.filter(review=review_id, path__in=paths))
    ]


def files_at(places: Collection[tuple[uuid.UUID, str]]) -> list[DiffFile]:
    """As `files_called`, for pairs of a review's id and a path."""
    wanted = Q(*(Q(review=review_id, path=path) for review_id, path in set(places)), _connector=Q.OR)
    return [_with_whole_patch(row) for row in _with_first_piece(DiffFile.objects.filter(wanted))] if places else []


def files_of(review_id: uuid.UUID, *, large_ones: bool = True) -> list[DiffFile]:
    rows = _with_first_piece(DiffFile.objects.filter(review=review_id))
    return [_with_whole_patch(row) for row in rows if large_ones or len(row["piece"] or "") < PIECE_CHARS]


def _with_first_piece(files: models.QuerySet[DiffFile]) -> models.QuerySet[DiffFile, Any]:
    columns = [field.attname for field in DiffFile._meta.concrete_fields]
    return files.values(*columns, piece=Substr("stored__text", 1, PIECE_CHARS))


def _with_whole_patch(row: dict[str, Any]) -> DiffFile:
    first = row.pop("piece") or ""
    file = DiffFile(**row)
    file.patch = _read_on(row["stored_id"], [first])
    return file


def _read_on(patch_id: int, pieces: list[str]) -> str:
    """Reads the rest of a patch in pieces. The driver would hold two more copies of one that it read whole."""
    while not pieces or len(pieces[-1]) == PIECE_CHARS:
        piece = Substr("text", len(pieces) * PIECE_CHARS + 1, PIECE_CHARS)
        found = StoredPatch.objects.filter(pk=patch_id).values_list(piece, flat=True).first()
        if found is None:  # It was purged meanwhile, and half of it must not pass for the whole.
            return ""
        pieces.append(found)
    return "".join(pieces)
