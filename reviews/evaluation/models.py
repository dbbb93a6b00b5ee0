"""The tables for evaluations."""

from django.db import models
from django.utils import timezone

from reviews.approvals.models import text_field


class Depth(models.TextChoices):
    SINGLE = "single"
    STANDARD = "standard"
    DEEP = "deep"


class Evaluation(models.Model):
    """One run of one model over a fixed list of cases."""

    profile = models.CharField(max_length=100, blank=True, help_text="Empty: the environment's model.")
    model = models.CharField(max_length=200)
    setup = models.CharField(max_length=64, help_text="A hash of the model, its server, its context and the prompt.")
    prompt_version = models.CharField(max_length=64)
    # The database's default is for runs from before there were depths, all of which took one look.
    depth = models.CharField(
        max_length=10, blank=True, default="", db_default="single", help_text="Empty: as each repository is set."
    )
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        app_label = "pulls"
        ordering = ["id"]

    def __str__(self) -> str:
        return f"Run {self.pk}"


class Attempt(models.Model):
    """The last try at some work that a model does."""

    error = text_field(null=True, help_text="Why its last try failed.")
    seconds = models.FloatField(default=0)
    calls = models.PositiveIntegerField(default=0)
    input_tokens = models.PositiveBigIntegerField(default=0)
    output_tokens = models.PositiveBigIntegerField(default=0)
    cost = models.DecimalField(max_digits=30, decimal_places=10, null=True, help_text="Empty: it is not known.")

    class Meta:
        abstract = True


class EvaluationCase(Attempt):
    """One change, what is expected of it, and what the model found. The words are texts, so they can be erased."""

    evaluation = models.ForeignKey(Evaluation, models.CASCADE, related_name="cases")
    repository = models.ForeignKey("pulls.Repository", models.CASCADE, related_name="+")
    review = models.ForeignKey(
        "pulls.Review", models.CASCADE, null=True, related_name="+", help_text="Empty: a file's."
    )
    base_sha = models.CharField(max_length=64)
    head_sha = models.CharField(max_length=64)
    given = text_field(help_text="The title, the description, and the signed and rejected findings, as JSON.")

    found = text_field(null=True, help_text="The model's findings, as JSON. Empty until the case is finished.")
    held_back = models.PositiveIntegerField(default=0)
    is_unread = models.BooleanField(default=False, help_text="A limit kept the model from part of the change.")

    class Meta:
        app_label = "pulls"
        ordering = ["id"]

    def __str__(self) -> str:
        place = self.review.pull if self.review else self.repository
        return f"{place} at {self.head_sha[:8]}"


class Ruling(Attempt):
    """Which findings of a case one judge paired. It is kept so that a report is repeatable, and is paid for once."""

    case = models.ForeignKey(EvaluationCase, models.CASCADE, related_name="rulings", db_index=False)
    setup = models.CharField(max_length=64, help_text="A hash of the judge, its server, its context and its prompt.")
    answer = text_field(null=True, help_text="The pairs and the reasons, as JSON. Empty if it failed.")

    class Meta:
        app_label = "pulls"
        constraints = [models.UniqueConstraint(fields=["case", "setup"], name="one_ruling_per_judge")]

    def __str__(self) -> str:
        return f"A ruling on {self.case}"
