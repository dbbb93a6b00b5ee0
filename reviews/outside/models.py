"""What an outside agent adds to an ordinary approval: its key, its reports, and who is acting on its thread."""

import uuid

from django.db import models
from django.utils import timezone

from reviews.approvals.models import Approval, Proposal, text_field
from reviews.teams.models import Agent


class Submission(models.Model):
    approval = models.OneToOneField(Approval, models.PROTECT, primary_key=True, related_name="submission")
    agent = models.ForeignKey(Agent, models.PROTECT, related_name="+", db_index=False)
    key = models.CharField(max_length=300)
    pause = models.CharField(max_length=300, default="", db_default="", help_text="A later one for it replaces this.")
    terms = models.CharField(max_length=64, help_text="A hash of what was sent, without the text that can be erased.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "key"], name="one_approval_per_key")]

    def __str__(self) -> str:
        return self.key


class Report(models.Model):
    """The agent's own word on what happened when it acted."""

    class Outcome(models.TextChoices):
        SUCCEEDED = "succeeded"
        FAILED = "failed"

    append_only = True

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    approval = models.ForeignKey(Approval, models.PROTECT, related_name="reports")
    proposal = models.ForeignKey(Proposal, models.PROTECT, null=True, related_name="+", help_text="Empty: all of them.")
    outcome = models.CharField(max_length=10, choices=Outcome)
    message = text_field(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["created_at"]

    def __str__(self) -> str:
        return self.outcome


class Claim(models.Model):
    """A lease on one of the agent's threads. A thread can wait on several approvals, so it is not on an approval."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="claims", db_index=False)
    name = models.CharField(max_length=300)
    holder = models.CharField(max_length=300)
    until = models.DateTimeField()
    progress = models.JSONField(default=dict, help_text="Left by one holder for the next, in case it dies.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "name"], name="one_claim_per_thread")]

    def __str__(self) -> str:
        return self.name
