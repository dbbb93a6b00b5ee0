"""What is wrong with a credential, for as long as its host goes on refusing it."""

from datetime import timedelta

from django.db import models
from django.db.models import Q
from django.utils import timezone

from reviews.repositories.models.connection import Connection
from reviews.repositories.models.repository import Repository


class CredentialFault(models.Model):
    SIGN_IN = "sign-in"
    LASTS = timedelta(minutes=30)  # Whatever was refused is tried again well within this.

    connection = models.ForeignKey(Connection, models.CASCADE, null=True, related_name="+", db_index=False)
    repository = models.ForeignKey(Repository, models.CASCADE, null=True, related_name="+", db_index=False)
    need = models.CharField(max_length=20, help_text="What the credential was refused for.")
    problem = models.TextField()
    seen_at = models.DateTimeField(default=timezone.now)
    is_announced = models.BooleanField(default=False)

    class Meta:
        app_label = "pulls"
        ordering = ["id"]
        constraints = [
            models.CheckConstraint(
                condition=Q(connection__isnull=True) ^ Q(repository__isnull=True), name="a_credential_has_one_holder"
            ),
            models.UniqueConstraint(fields=["connection", "need"], name="one_fault_per_connection"),
            models.UniqueConstraint(fields=["repository", "need"], name="one_fault_per_repository"),
        ]

    def __str__(self) -> str:
        return f"The credential of {self.holder} {'does not work' if self.need == self.SIGN_IN else 'lacks a right'}"

    def get_absolute_url(self) -> str:
        """The form on which the credential is replaced."""
        return f"/admin/pulls/{self.holder._meta.model_name}/{self.holder.pk}/change/"

    @property
    def holder(self) -> Connection | Repository:
        holder = self.connection or self.repository
        assert holder is not None
        return holder
