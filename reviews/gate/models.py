"""The gate's tables."""

from typing import Any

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
    approved_by = ArrayField(models.CharField(max_length=200), default=list, db_default=[], help_text="For lists.")
    queue_sha = models.CharField(max_length=64, blank=True, help_text="A merge queue's commit for its current head.")
    queued_behind = ArrayField(
        models.PositiveBigIntegerField(), default=list, db_default=[], help_text="The others that this commit holds."
    )
    lost_from = models.TextField(blank=True, db_default="", help_text="The last pipeline seen to lack the status.")
    base_seen = models.TextField(blank=True, db_default="", help_text="Its revision and base's tip, as last compared.")
    restore_seen = models.DateTimeField(null=True, help_text="The last restore after which the host was read.")
    recovered_review = models.TextField(blank=True, db_default="", help_text="The host's id of a block found then.")

    changed_at = models.DateTimeField(default=timezone.now, help_text="When its reason last changed.")
    statuses = models.JSONField(default=list, db_default=[], help_text="Those that it answers for, as last written.")
    confirmed_at = models.DateTimeField(null=True, help_text="When the host was known to have them. Empty if in doubt.")
    unsure_until = models.DateTimeField(null=True, help_text="Until then an unanswered write may still arrive.")
    error = models.TextField(blank=True)

    class Meta:
        app_label = "pulls"
        indexes = [
            models.Index(fields=["reason"], condition=~Q(reason=""), name="gates_by_reason"),
        ]

    def __str__(self) -> str:
        return f"Gate of {self.pull}"

    def store(self, **columns: Any) -> None:
        """Writes only these columns, since others may change the rest meanwhile."""
        Gate.objects.filter(pk=self.pk).update(**columns)
        for name, value in columns.items():
            setattr(self, name, value)


class Override(models.Model):
    """A senior lets one revision of a pull request through."""

    append_only = True

    pull = models.ForeignKey("pulls.PullRequest", models.PROTECT, related_name="overrides")
    revision = models.PositiveIntegerField(default=1, db_default=1)
    head_sha = models.CharField(max_length=64)
    base_ref = models.TextField()
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    decided_by = models.CharField(max_length=200, help_text="Their name at the time.")
    reason = text_field()
    passkey = passkey_field()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        app_label = "pulls"

    def __str__(self) -> str:
        return f"{self.pull} let through by {self.decided_by}"
