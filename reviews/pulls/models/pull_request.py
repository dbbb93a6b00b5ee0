"""A pull request, as its host last described it."""

from dataclasses import replace
from typing import TYPE_CHECKING

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q

from reviews.audit.log import About
from reviews.audit.models import ERASED
from reviews.hosts.protocol import Pull, PullRef
from reviews.pulls.models.repository import Repository

if TYPE_CHECKING:
    from reviews.pulls.models.review import Review


class PullRequest(models.Model):
    class Skip(models.TextChoices):
        """Which of the repository's settings keeps it from being reviewed unasked."""

        DRAFT = "skipped_draft"
        ON_REQUEST = "skipped_on_request"
        INACTIVE = "skipped_inactive"
        UNLABELLED = "skipped_unlabelled"
        BOT = "skipped_bot"

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="pulls", db_index=False)
    number = models.PositiveBigIntegerField()
    base_ref = models.TextField()
    head_ref = models.TextField()
    head_sha = models.CharField(max_length=64)
    merge_base = models.CharField(max_length=64, blank=True, default="", db_default="")
    revision = models.PositiveIntegerField(
        default=1, db_default=1, help_text="Counts each change of the head, the base branch or their merge base."
    )
    fork = models.CharField(max_length=30, blank=True, default="", db_default="", help_text="Its id, if from one.")
    is_draft = models.BooleanField(default=False, db_default=False)
    state = models.CharField(max_length=10)
    title = models.TextField()
    description = models.TextField(blank=True)
    author = models.CharField(max_length=300, blank=True)
    contributors = models.JSONField(default=list, db_default=[], help_text="To any of its revisions so far.")
    url = models.TextField(blank=True)
    wanted = models.BooleanField(default=False, help_text="Whether the repository's settings call for a review.")
    skip_reason = models.CharField(max_length=30, blank=True, choices=Skip, help_text="Why they do not.")
    is_backlog = models.BooleanField(default=False, help_text="Unchanged since before the repository was watched.")
    host_updated_at = models.DateTimeField(null=True, help_text="As of the last look at its comments.")
    open_findings = models.PositiveIntegerField(default=0, help_text="How many are neither fixed nor dropped.")
    has_had_verdict = models.BooleanField(default=False, help_text="Whether we ever posted a verdict on it.")
    has_recovered_block = models.BooleanField(
        default=False, db_default=False, help_text="After a restore, the host showed a block that the backup lacks."
    )
    drafts_taken_up = ArrayField(
        models.UUIDField(), default=list, db_default=[], help_text="Unposted ones, since proposed again or dismissed."
    )
    drafts_without_code = ArrayField(
        models.UUIDField(), default=list, db_default=[], help_text="Unposted ones whose code this revision lacks."
    )
    seen_at = models.DateTimeField()
    post_quiet_until = models.DateTimeField(
        null=True, help_text="Until then the host may still be working on a post whose outcome we do not know."
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["repository", "number"], name="one_pull_per_number")]
        indexes = [
            models.Index(fields=["repository", "head_ref"], name="pulls_by_branch"),
            models.Index(fields=["repository", "head_sha"], name="pulls_by_head"),
        ]

    def __str__(self) -> str:
        return f"{self.repository}#{self.number}"

    def get_absolute_url(self) -> str:
        return f"/repositories/{self.repository_id}/pulls/{self.number}/"

    @property
    def ref(self) -> PullRef:
        """Without the head branch if a secret was erased from its name. No real branch has a bracket."""
        return PullRef(self.number, self.base_ref, "" if ERASED in self.head_ref else self.head_ref)

    @property
    def about(self) -> About:
        return replace(self.repository.about, pull=self.number)

    def is_at(self, pull: Pull) -> bool:
        """Whether the host describes the stored revision. A merge base that either side lacks is taken as the same."""
        # A merge reaches the base a moment before the host calls it merged, and the head is then its own merge base.
        is_told = pull.state == "open" and pull.merge_base != pull.head_sha
        merge_bases = {self.merge_base, pull.merge_base if is_told else ""} - {""}
        return (self.head_sha, self.base_ref) == (pull.head_sha, pull.ref.base_ref) and len(merge_bases) < 2

    def reviews_of(self, head_sha: str, base_sha: str) -> "models.QuerySet[Review]":
        """The reviews of this change. In local git it has many names, and each pair of names is a pull request."""
        if self.repository.capabilities.pull_requests:
            return self.reviews.filter(head_sha=head_sha, base_ref=self.base_ref, revision=self.revision)
        same_base = Q(base_sha=base_sha) | Q(pull__base_ref=self.base_ref)
        found = self.reviews.model.objects.filter(same_base, pull__repository=self.repository_id, head_sha=head_sha)
        return found.filter(~Q(pull=self) | Q(revision=self.revision))
