"""What each person has read of a pull request, and what changed between its revisions."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from django.db import models

from reviews.pulls.models.diff_file import DiffFile
from reviews.pulls.models.pull_request import PullRequest
from reviews.teams.models import User


class ReadMarks(models.Model):
    """One person's marks on one revision, with those that they brought from an earlier one."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    pull = models.ForeignKey(PullRequest, models.CASCADE, related_name="read_marks", db_index=False)
    revision = models.PositiveIntegerField()
    paths = models.JSONField(default=list)
    is_complete = models.BooleanField(default=False, help_text="The marks cover all that was new to them.")
    is_signed = models.BooleanField(default=False, help_text="They decided its drafts, or gave a verdict on it.")

    class Meta:
        verbose_name = verbose_name_plural = "read marks"
        constraints = [models.UniqueConstraint(fields=["pull", "user", "revision"], name="one_set_of_marks")]

    def __str__(self) -> str:
        return f"Marks of {self.user} on revision {self.revision}"

    @property
    def is_finished(self) -> bool:
        return self.is_signed or self.is_complete


class Comparison(models.Model):
    """The diff from an earlier revision, replayed, to a later one. It can be deleted, and is then worked out again."""

    pull = models.ForeignKey(PullRequest, models.CASCADE, related_name="comparisons", db_index=False)
    old = models.PositiveIntegerField()
    new = models.PositiveIntegerField()
    changed = models.JSONField(default=list, help_text="Each file's names, status, line counts and patch.")
    uncompared = models.JSONField(default=list, help_text="The paths whose change may differ in any way.")
    gap = models.TextField(blank=True, help_text="Why those could not be compared.")
    file_count = models.PositiveIntegerField(default=0, help_text="Changed and uncompared.")
    line_count = models.PositiveIntegerField(null=True, help_text="Added and removed. Empty if any is uncompared.")
    removed_count = models.PositiveIntegerField(null=True, help_text="How many of those lines were removed.")
    retry_at = models.DateTimeField(null=True, help_text="Set if the cause of the gap may pass.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["pull", "new", "old"], name="one_comparison_per_pair")]

    def __str__(self) -> str:
        return f"Revisions {self.old} and {self.new} of {self.pull}"

    @cached_property
    def files(self) -> list[DiffFile]:
        return [compared_file(position, each) for position, each in enumerate(self.changed)]

    @property
    def touched(self) -> set[str]:
        return {*self.uncompared, *(each[name] for each in self.changed for name in ("path", "old_path"))}


def compared_file(position: int, stored: Mapping[str, Any]) -> DiffFile:
    """It is unsaved. Its new side is the later head, and its old side is in no commit."""
    file = DiffFile(position=position, **{name: value for name, value in stored.items() if name != "patch"})
    file.patch = stored["patch"]
    return file
