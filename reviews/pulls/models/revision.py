"""What a person reads and signs: a head, a base branch and their merge base."""

from collections.abc import Iterable, Mapping

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Q
from django.utils import timezone

from reviews.pulls.models.pull_request import PullRequest


def ci_of(checks: Iterable[Mapping[str, str]]) -> str:
    states = {check["state"] for check in checks}
    return next((state for state in ("failed", "pending", "unknown", "passed") if state in states), "none")


class Revision(models.Model):
    """A revision gets its row when it is first reviewed, or when the gate needs to know what it holds."""

    pull = models.ForeignKey(PullRequest, models.CASCADE, related_name="revisions", db_index=False)
    number = models.PositiveIntegerField()
    head_sha = models.CharField(max_length=64)
    base_ref = models.TextField()
    merge_base = models.CharField(max_length=64, blank=True)

    change = models.PositiveIntegerField(
        null=True, help_text="The first revision that a replay shows to be the same change. Empty until examined."
    )
    replay_gap = models.TextField(blank=True, help_text="Why it could not be compared with an approved revision.")
    uncompared = models.JSONField(default=list, help_text="The files in which that replay conflicted.")
    commits = ArrayField(models.CharField(max_length=64), default=list)
    edits = ArrayField(
        models.CharField(max_length=32), default=list, db_default=[], help_text="A hash of each file's changed lines."
    )
    contributors_gap = models.TextField(blank=True, help_text="What the host would not tell of who contributed.")
    paths = models.JSONField(default=list, help_text="Of its changed files. A moved file has both.")
    unlisted_files = models.PositiveIntegerField(default=0)
    lines = models.PositiveBigIntegerField(default=0, help_text="Added and removed.")
    owned = models.JSONField(default=list, help_text="Its files, grouped by the owners that CODEOWNERS gives them.")
    checks = models.JSONField(default=list, help_text="CI as last read.")
    checks_read_at = models.DateTimeField(default=timezone.now)

    created_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField(null=True, help_text="When a worker next tries to examine it.")
    delays = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["pull", "number"], name="one_row_per_revision")]
        indexes = [
            GinIndex(fields=["commits"], name="revisions_by_commit"),
            GinIndex(fields=["edits"], name="revisions_by_edit"),
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="revisions_due"),
        ]

    def __str__(self) -> str:
        return f"Revision {self.number} of {self.pull}"

    @property
    def is_examined(self) -> bool:
        return self.change is not None

    @property
    def is_given_up(self) -> bool:
        """Whether the host has kept it from being examined for half a minute. It is still tried, but seldom."""
        return self.delays >= 5

    @property
    def ci(self) -> str:
        return ci_of(self.checks)
