"""Invitations, group mappings, the sign-in attempts that throttling counts, and the forms that have been acted on."""

from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.functions import Upper
from django.utils import timezone

from reviews.audit.watch import Watched
from reviews.teams.models import Linkable, Role, Team, User


class Invitation(Linkable):
    email = models.EmailField()
    team = models.ForeignKey(Team, models.CASCADE, null=True, blank=True, related_name="invitations")
    role = models.CharField(
        max_length=10,
        choices=Role,
        blank=True,
        help_text="Approvers and seniors decide; viewers read. Empty: approver, or viewer for an auditor.",
    )
    is_admin = models.BooleanField("admin", default=False)
    is_auditor = models.BooleanField("auditor", default=False)
    host_login = models.CharField(max_length=300, blank=True, help_text="Their login on the code host.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    invited_by = models.ForeignKey(User, models.CASCADE, editable=False, related_name="+")
    expires_at = models.DateTimeField(editable=False)
    accepted_by = models.ForeignKey(User, models.CASCADE, null=True, editable=False, related_name="+")

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.email

    def clean(self) -> None:
        if self.email and (user := User.objects.filter(email__iexact=self.email).first()):
            raise ValidationError({"email": f"That is the address of {user}. Change that account instead."})
        if not (self.team_id or self.is_admin or self.is_auditor):
            raise ValidationError({"team": "Choose a team, or make them an admin or an auditor."})

    @classmethod
    def usable(cls) -> models.QuerySet["Invitation"]:
        """The invitations that can be accepted: unused, unexpired, and sent by someone who is still an admin."""
        return cls.objects.filter(
            accepted_by=None, expires_at__gt=timezone.now(), invited_by__is_admin=True, invited_by__is_active=True
        )


class GroupMapping(Watched):
    """Gives a role in a team to the people whom the single sign-on provider lists in a group."""

    group = models.CharField(
        max_length=300,
        help_text="As the provider sends it, which for Entra ID is the group's id. "
        "Its people need no invitation, and get or lose the role when they next sign in.",
    )
    team = models.ForeignKey(Team, models.CASCADE, related_name="group_mappings")
    role = models.CharField(
        max_length=10, choices=Role, default=Role.APPROVER, help_text="Approvers and seniors decide; viewers read."
    )

    class Meta:
        verbose_name = "sign-on group"
        ordering = ["group", "id"]
        constraints = [
            models.UniqueConstraint(
                Upper("group"),
                "team",
                name="one_role_per_group_and_team",
                violation_error_message="That group has a role in this team already.",
            )
        ]

    def __str__(self) -> str:
        return f"{self.group} in {self.team}"


class Attempt(models.Model):
    """A password that is being checked, or was wrong. Kept for minutes."""

    account = models.CharField(max_length=64)
    network = models.CharField(max_length=64)
    time = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Attempt from {self.network}"


class Submission(models.Model):
    """A form that has been acted on, so that sending it again repeats nothing."""

    digest = models.CharField(max_length=64, primary_key=True)
    time = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return self.digest
