"""The gate's tables. `reviews.pulls.models` passes them on, which is how Django finds them."""

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.utils import timezone

from reviews.approvals.models import passkey_field, text_field
from reviews.teams.models import User


class Gate(models.Model):
    """A pull request's gate as last worked out, and how far the host has been told."""

    pull = models.OneToOneField("pulls.PullRequest", models.CASCADE, primary_key=True, related_name="gate")
    reason = models.CharField(max_length=30, blank=True, help_text="For lists. Empty unless it is open and gated.")
    review = models.ForeignKey("pulls.Review", models.SET_NULL, null=True, related_name="+", db_index=False)
    queue_sha = models.CharField(max_length=64, blank=True, help_text="A merge queue's commit for its current head.")
    queued_behind = ArrayField(
        models.PositiveBigIntegerField(), default=list, db_default=[], help_text="The others that this commit holds."
    )
    lost_from = models.TextField(blank=True, db_default="", help_text="The last pipeline seen to lack the status.")

    due_at = models.DateTimeField(null=True, help_text="When a worker next works it out and tells the host.")
    changed_at = models.DateTimeField(default=timezone.now, help_text="Tells a worker that it changed meanwhile.")
    sent = models.TextField(blank=True, help_text="The status that the host is known to have.")
    unsure_until = models.DateTimeField(null=True, help_text="Until then an unanswered write may still arrive.")
    delays = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="gates_due"),
            models.Index(fields=["reason"], condition=~Q(reason=""), name="gates_by_reason"),
        ]

    def __str__(self) -> str:
        return f"Gate of {self.pull}"


class Override(models.Model):
    """A senior lets one head of a pull request through, against one base."""

    append_only = True

    pull = models.ForeignKey("pulls.PullRequest", models.PROTECT, related_name="overrides")
    head_sha = models.CharField(max_length=64)
    base_ref = models.TextField()
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    decided_by = models.CharField(max_length=200, help_text="Their name at the time.")
    reason = text_field()
    passkey = passkey_field()
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.pull} let through by {self.decided_by}"


class Merge(models.Model):
    """A merged pull request, and how its review stood at that moment."""

    class Outcome(models.TextChoices):
        SIGNED = "signed"
        CLEAN = "clean", "Nothing to decide"
        CHANGES_REQUESTED = "changes_requested", "Changes requested"
        OVERRIDDEN = "overridden", "Let through"
        WAITING = "waiting", "Still waiting"
        EXPIRED = "expired"
        FAILED = "failed"
        NOT_REVIEWED = "not_reviewed", "Not reviewed"

    REGULAR = (Outcome.SIGNED, Outcome.CLEAN)  # Every other outcome is an exception.
    append_only = True

    repository = models.ForeignKey("pulls.Repository", models.PROTECT, related_name="merges", db_index=False)
    pull = models.ForeignKey("pulls.PullRequest", models.PROTECT, related_name="merges", db_index=False)
    number = models.PositiveBigIntegerField()
    author = models.CharField(max_length=300, blank=True)
    head_sha = models.CharField(max_length=64)
    merge_sha = models.CharField(max_length=64, blank=True)
    base = models.TextField()
    merged_by = models.CharField(max_length=300, blank=True, help_text="The host login, if the host tells.")
    merged_at = models.DateTimeField(db_index=True)
    outcome = models.CharField(max_length=20, choices=Outcome)
    review = models.ForeignKey("pulls.Review", models.PROTECT, null=True, related_name="+")

    class Meta:
        # In local git one pair of branches can be merged many times.
        constraints = [models.UniqueConstraint(fields=["pull", "head_sha"], name="one_merge_per_head")]
        indexes = [models.Index(fields=["repository", "merged_at"], name="merges_by_repository")]

    def __str__(self) -> str:
        return f"Merge of {self.pull}"

    @property
    def title(self) -> str:
        return self.pull.title

    @property
    def url(self) -> str:
        return self.pull.url

    @property
    def is_exception(self) -> bool:
        return self.outcome not in self.REGULAR
