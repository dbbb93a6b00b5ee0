"""The table of what was spent."""

from django.db import models
from django.utils import timezone

from reviews.teams.models import Team


class ModelUsage(models.Model):
    """One reply of a model, at the prices of that moment. It stays with the team that paid for it."""

    class Purpose(models.TextChoices):
        REVIEW = "review", "Reviews"
        ANSWER = "answer", "Drafted answers"
        QUESTION = "question", "Leads' questions"
        EVALUATION = "evaluation", "Evaluations"

    team = models.ForeignKey(Team, models.CASCADE, related_name="+", db_index=False)
    repository = models.ForeignKey("pulls.Repository", models.CASCADE, related_name="+")
    purpose = models.CharField(max_length=10, choices=Purpose)
    model = models.CharField(max_length=200)
    profile = models.CharField(max_length=100, blank=True, default="", db_default="", help_text="Its name then.")
    input_tokens = models.PositiveBigIntegerField()
    cached_tokens = models.PositiveBigIntegerField(help_text="They are among the input tokens.")
    output_tokens = models.PositiveBigIntegerField()
    cost = models.DecimalField(max_digits=30, decimal_places=10, null=True, help_text="Empty: it is not known.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        app_label = "pulls"
        indexes = [
            models.Index(fields=["team", "created_at"], include=["purpose", "cost"], name="usage_by_team"),
            models.Index(fields=["created_at"], name="usage_by_age"),
        ]

    def __str__(self) -> str:
        return f"Usage of {self.model}"
