"""Subscriptions, and notices. No title or text is kept here: it is read when a notice is sent."""

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.utils import timezone

from reviews.approvals.models import Approval, user_ids
from reviews.gate.models import Override
from reviews.pulls.models import Review
from reviews.repositories.models import CredentialFault
from reviews.teams.models import Team, User

SUBJECTS = (
    *("approval", "budget_alert", "audit_alert", "passkey_change"),
    *("credential_fault", "override_alert", "author_alert"),
)
TESTS = Q(**dict.fromkeys(SUBJECTS))  # Among notices.


class Channel(models.TextChoices):
    EMAIL = "email"
    CHAT = "chat"


class Occasion(models.TextChoices):
    OPENED = "opened", "An approval opens"
    ASSIGNED = "assigned", "An approval is assigned to me"
    EXPIRING = "expiring", "An approval is about to expire"
    ESCALATED = "escalated", "An approval escalates to seniors"
    OWN_REVIEW = "own_review", "A review of my own draft pull request is ready, or has failed"
    OVERRIDDEN = "overridden", "Another senior lets a pull request through (seniors)"
    BUDGET = "budget", "A team's budget is nearly spent, or spent"
    AUDIT = "audit", "The audit log fails a check (auditors and admins)"
    BRANCH = "branch", "A gate stops being enforced, or a branch is force-pushed or deleted (auditors and admins)"
    CREDENTIAL = "credential", "A code host refuses a credential (admins)"


class Undelivered(Exception):
    """A notice could not be sent. The message is shown to the recipient and logged, so it must hold no secret."""


class Subscription(models.Model):
    """One person's choices for one channel. Until they make any there is no row, and they hear everything."""

    user = models.ForeignKey(User, models.CASCADE, related_name="subscriptions", db_index=False)
    channel = models.CharField(max_length=5, choices=Channel)
    muted = ArrayField(models.CharField(max_length=10, choices=Occasion), default=list)
    service = models.CharField(max_length=10, blank=True, help_text="Whose webhook it is: Slack or Teams.")
    sealed_webhook = models.TextField(blank=True)
    tried_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True, help_text="Why the last attempt failed.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "channel"], name="one_subscription_per_channel")]

    def __str__(self) -> str:
        return f"{self.user} by {self.channel}"

    @classmethod
    def all_of(cls, user: User) -> dict[str, "Subscription"]:
        stored = {each.channel: each for each in user.subscriptions.all()}
        return {channel: stored.get(channel) or cls(user=user, channel=channel) for channel in Channel.values}

    @property
    def is_reachable(self) -> bool:
        if self.channel == Channel.CHAT:
            return bool(self.sealed_webhook)
        return bool(settings.MAIL_CONFIGURED and self.user.email)

    def wants(self, occasion: str) -> bool:
        return self.is_reachable and occasion not in self.muted


class Announced(models.Model):
    """A pending approval as it stood when people were last told of it. Whatever differs from this is news."""

    approval = models.OneToOneField(Approval, models.CASCADE, primary_key=True, related_name="announced")
    team_id = models.BigIntegerField(default=0)
    assignee_id = models.BigIntegerField(default=0, help_text="0: nobody.")
    routed_to = user_ids("Empty: the whole team.")
    digest = models.CharField(max_length=64, blank=True)
    escalated_at = models.DateTimeField(null=True)
    senior_proposals = models.PositiveIntegerField(null=True, help_text="How many need a senior. Empty: not counted.")
    lacks_senior = models.BooleanField(
        db_default=False, default=False, help_text="It needs one, and its team has none."
    )
    remind_at = models.DateTimeField(null=True, help_text="Empty once the reminder is out.")

    lacks_senior_now: bool  # Annotated by the query that looks for changes.

    def __str__(self) -> str:
        return str(self.approval_id)


class BudgetAlert(models.Model):
    """People have been told that a month's budget is nearly spent, or spent. A changed budget is news again."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="+", db_index=False)
    month = models.DateField()
    limit = models.DecimalField(max_digits=12, decimal_places=2)
    is_spent = models.BooleanField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "month", "limit", "is_spent"], name="one_budget_alert")]

    def __str__(self) -> str:
        return f"Budget alert for {self.team}"


class AuditAlert(models.Model):
    """People have been told of what this entry of the audit log records."""

    seq = models.BigIntegerField(primary_key=True)
    first_seq = models.BigIntegerField(null=True, help_text="The entries of its type from here on were told with it.")
    time = models.DateTimeField()

    def __str__(self) -> str:
        return f"Alert for entry {self.seq}"


class OverrideAlert(models.Model):
    """The team's other seniors have been told of this override."""

    override = models.OneToOneField(Override, models.CASCADE, primary_key=True, related_name="alert")

    def __str__(self) -> str:
        return f"Alert: {self.override}"


class AuthorAlert(models.Model):
    """The author has been told how this review of their draft came out."""

    review = models.OneToOneField(Review, models.CASCADE, primary_key=True, related_name="alert")

    def __str__(self) -> str:
        return f"Alert: {self.review}"


class Notice(models.Model):
    """One message to one person, about one of `SUBJECTS`. With none it is a test."""

    approval = models.ForeignKey(Approval, models.CASCADE, null=True, related_name="+", db_index=False)
    budget_alert = models.ForeignKey(BudgetAlert, models.CASCADE, null=True, related_name="+")
    audit_alert = models.ForeignKey(AuditAlert, models.CASCADE, null=True, related_name="+")
    credential_fault = models.ForeignKey(CredentialFault, models.CASCADE, null=True, related_name="+")
    override_alert = models.ForeignKey(OverrideAlert, models.CASCADE, null=True, related_name="+")
    author_alert = models.ForeignKey(AuthorAlert, models.CASCADE, null=True, related_name="+")
    passkey_change = models.TextField(null=True, help_text="What happened to their passkeys, in words.")
    user = models.ForeignKey(User, models.CASCADE, related_name="notices", db_index=False)
    channel = models.CharField(max_length=5, choices=Channel)
    occasion = models.CharField(max_length=10, choices=Occasion, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    is_taken = models.BooleanField(default=False, db_default=False, help_text="It was sent, or may have been.")
    attempts = models.PositiveSmallIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["approval", "user", "channel", "occasion"], name="one_notice_per_occasion"),
            models.UniqueConstraint(fields=["user", "channel"], condition=TESTS, name="one_test_at_a_time"),
        ]

    def __str__(self) -> str:
        return f"{self.occasion or 'test'} notice to {self.user} by {self.channel}"

    @property
    def is_test(self) -> bool:
        return all(self.serializable_value(subject) is None for subject in SUBJECTS)
