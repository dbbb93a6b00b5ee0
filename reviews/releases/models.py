"""The record of a branch: what landed on it, and how each exception was closed."""

from collections.abc import Collection
from datetime import timedelta

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.utils import timezone

from reviews.approvals.models import passkey_field, text_field
from reviews.pulls.models import Merge, PullRequest, Rehearsal, Review
from reviews.repositories.models import Repository
from reviews.teams.models import User

DIRECT_PUSH, ALTERED, UNKNOWN = "direct_push", "altered", "unknown"
OUTCOMES = {**dict(Merge.Outcome.choices), DIRECT_PUSH: "Direct push", ALTERED: "Altered", UNKNOWN: "Not on record"}
OUTCOMES[Rehearsal.OUTCOME] = "Rehearsal"


class Record(models.Model):
    """How far a repository's branches have been followed."""

    repository = models.OneToOneField(Repository, models.CASCADE, primary_key=True, related_name="record")
    default_branch = models.TextField(blank=True)
    complete_until = models.DateTimeField(null=True, help_text="All that had landed by then is on record.")
    error = models.TextField(blank=True, help_text="Why the last look failed.")
    heads_seen = models.CharField(max_length=64, blank=True, help_text="A hash of every branch's tip.")
    unprotected = ArrayField(models.TextField(), null=True, help_text="The other branches. Empty until first asked.")
    protection_due_at = models.DateTimeField(default=timezone.now)
    protection_error = models.TextField(blank=True, help_text="Why the host did not list its protected branches.")

    def __str__(self) -> str:
        return f"Record of {self.repository}"

    def store(self, **columns: object) -> None:
        Record.objects.filter(pk=self.pk).update(**columns)
        for name, value in columns.items():
            setattr(self, name, value)


class RecordedBranch(models.Model):
    """A branch that is or once was the default or protected. Losing its protection does not take it off the record."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="branches", db_index=False)
    name = models.TextField()
    start = models.CharField(max_length=64, help_text="Every first-parent commit after this one is on record.")
    started_at = models.DateTimeField(default=timezone.now)
    tip = models.CharField(max_length=64, help_text="As far as it is on record.")
    is_deleted = models.BooleanField(default=False)
    unsettled_tip = models.CharField(max_length=64, blank=True, help_text="The host may yet explain what led to it.")
    unsettled_since = models.DateTimeField(null=True)

    is_enforced = models.BooleanField(null=True, help_text="Whether the host requires our status. Empty if unknown.")
    advice = models.TextField(blank=True, help_text="What to switch on.")
    enforcement_read_at = models.DateTimeField(null=True, help_text="Empty while the gate is off.")

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["repository", "name"], name="one_record_per_branch")]

    def __str__(self) -> str:
        return f"{self.name} of {self.repository}"


class Landing(models.Model):
    """One merge or push, as the first-parent commits after `base_sha` up to `head_sha`. Its outcome never changes."""

    append_only = True

    repository = models.ForeignKey(Repository, models.PROTECT, related_name="landings", db_index=False)
    branch = models.TextField()
    base_sha = models.CharField(max_length=64, blank=True, help_text="Empty if it begins a history.")
    head_sha = models.CharField(max_length=64)
    outcome = models.CharField(max_length=20, help_text="A merge's, or direct_push, or altered.")
    is_exception = models.BooleanField(help_text="It did not meet a gate, and passes only once it is closed.")
    merge = models.ForeignKey(Merge, models.PROTECT, null=True, related_name="landings")
    number = models.PositiveBigIntegerField(null=True, help_text="Of its pull request.")
    approved_by = models.JSONField(default=list, help_text="Who approved what landed, before it did.")
    contributors = models.JSONField(default=list, help_text="Their names.")
    pushed_by = models.CharField(max_length=300, blank=True, help_text="Who pushed or merged, if the host tells.")
    ci = models.CharField(max_length=10, default="none", help_text="As it stood when this was recorded.")
    issues = models.JSONField(default=list, help_text="Those that its pull request or its commits name.")
    displaced = ArrayField(
        models.CharField(max_length=64),
        default=list,
        help_text="Commits that were on record before it, in that order, and that it holds on a second parent.",
    )
    pull = models.ForeignKey(
        PullRequest, models.PROTECT, null=True, related_name="landings", help_text="Where an exception is reviewed."
    )
    recorded_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [
            models.Index(fields=["repository", "recorded_at"], condition=Q(is_exception=True), name="exceptions"),
        ]

    def __str__(self) -> str:
        return f"{self.repository}@{self.head_sha[:8]}"

    def get_absolute_url(self) -> str:
        return f"/repositories/{self.repository_id}/commits/{self.head_sha}/"

    @property
    def outcome_label(self) -> str:
        return OUTCOMES[self.outcome]

    @property
    def account(self) -> str:
        if self.outcome == DIRECT_PUSH:
            return "It reached the branch with no pull request."
        if self.outcome == Rehearsal.OUTCOME:
            return "A rehearsal merged it. It adds only that rehearsal's fixed text, and nobody approved it."
        if self.outcome == ALTERED:
            return "What landed is not the change of its pull request."
        return (
            "It was merged without meeting a gate." if self.is_exception else "It met its gate, and landed unaltered."
        )

    @property
    def closed(self) -> "Closure | None":
        return getattr(self, "closure", None)

    @property
    def is_open(self) -> bool:
        return self.is_exception and self.closed is None

    @property
    def open_for(self) -> timedelta:
        return (self.closed.closed_at if self.closed else timezone.now()) - self.recorded_at


class LandedCommit(models.Model):
    """A commit is on record once, under the branch that it reached first."""

    append_only = True

    repository = models.ForeignKey(Repository, models.PROTECT, related_name="commits", db_index=False)
    landing = models.ForeignKey(Landing, models.PROTECT, related_name="commits")
    sha = models.CharField(max_length=64)
    parent = models.CharField(max_length=64, blank=True, help_text="Its first.")
    subject = text_field()
    author = models.CharField(max_length=300, blank=True, help_text="As the commit says.")
    committed_at = models.DateTimeField(help_text="As the commit says.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["repository", "sha"], name="one_row_per_commit")]

    def __str__(self) -> str:
        return self.sha[:8]


class Closure(models.Model):
    """What closed an exception."""

    class How(models.TextChoices):
        REVIEWED = "reviewed", "Reviewed after the fact"
        EXPLAINED = "explained", "Explained"
        OVERRIDDEN = "overridden", "Explained when it was let through"
        MERGED = "merged", "Reported late as a merge that was approved"

    append_only = True

    landing = models.OneToOneField(Landing, models.PROTECT, related_name="closure")
    how = models.CharField(max_length=10, choices=How)
    closed_by = models.JSONField(help_text="User names, at the time.")
    is_independent = models.BooleanField(help_text="False where the repository lets authors decide, and one did.")
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", help_text="Who explained it.")
    reason = text_field(null=True)
    passkey = passkey_field()
    review = models.ForeignKey(Review, models.PROTECT, null=True, related_name="+")
    closed_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Closure of {self.landing}"


def recorded_among(repository: Repository, commits: Collection[str]) -> set[str]:
    return set(repository.commits.filter(sha__in=commits).values_list("sha", flat=True))


def open_exceptions() -> models.QuerySet[Landing]:
    return Landing.objects.filter(is_exception=True, closure=None)
