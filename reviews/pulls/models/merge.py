"""A merge on record."""

from django.db import models


class Merge(models.Model):
    """A merged pull request, and how its review stood at that moment."""

    class Outcome(models.TextChoices):
        SIGNED = "signed"
        DECIDED = "decided", "Decided, not approved"
        BY_POLICY = "by_policy", "Exempt by a rule"
        CLEAN = "clean", "Nothing to decide"
        CHANGES_REQUESTED = "changes_requested", "Changes requested"
        OVERRIDDEN = "overridden", "Let through"
        WAITING = "waiting", "Still waiting"
        EXPIRED = "expired"
        FAILED = "failed"
        NOT_REVIEWED = "not_reviewed", "Not reviewed"

    # Every other outcome is an exception.
    REGULAR = (Outcome.SIGNED, Outcome.DECIDED, Outcome.BY_POLICY, Outcome.CLEAN)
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
    approved_by = models.JSONField(null=True, help_text="User names. Empty: it was recorded by version 0.2.")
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
