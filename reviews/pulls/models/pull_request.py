"""A pull request as its host last described it, with its revisions and merges."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.utils import timezone

from reviews.audit.log import About
from reviews.audit.models import ERASED
from reviews.hosts.protocol import Pull, PullRef
from reviews.repositories.models import Repository


class PullRequest(models.Model):
    """One with the number 0 stands for what reached a branch by other means, so that it can be reviewed afterwards."""

    class Skip(models.TextChoices):
        """Which of the repository's settings keeps it from being reviewed unasked."""

        DRAFT = "skipped_draft"
        ON_REQUEST = "skipped_on_request"
        INACTIVE = "skipped_inactive"
        UNLABELLED = "skipped_unlabelled"
        BOT = "skipped_bot"

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="pulls", db_index=False)
    number = models.PositiveBigIntegerField()
    landed_as = models.CharField(max_length=64, blank=True, default="", db_default="", help_text="With the number 0.")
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
        constraints = [
            models.UniqueConstraint(fields=["repository", "number", "landed_as"], name="one_pull_per_number")
        ]
        indexes = [
            models.Index(fields=["repository", "head_ref"], name="pulls_by_branch"),
            models.Index(fields=["repository", "head_sha"], name="pulls_by_head"),
        ]

    def __str__(self) -> str:
        return f"{self.repository}{self.label}"

    @property
    def label(self) -> str:
        return f"#{self.number}" if self.number else f"@{self.landed_as[:8]}"

    def get_absolute_url(self) -> str:
        if not self.number:
            return f"/repositories/{self.repository_id}/commits/{self.landed_as}/"
        return f"/repositories/{self.repository_id}/pulls/{self.number}/"

    @property
    def ref(self) -> PullRef:
        """Without the head branch if a secret was erased from its name. No real branch has a bracket."""
        return PullRef(self.number, self.base_ref, "" if ERASED in self.head_ref else self.head_ref)

    @property
    def about(self) -> About:
        return replace(self.repository.about, pull=self.number or None)

    def is_at(self, pull: Pull) -> bool:
        """Whether the host describes the stored revision. A merge base that either side lacks is taken as the same."""
        # A merge reaches the base a moment before the host calls it merged, and the head is then its own merge base.
        is_told = pull.state == "open" and pull.merge_base != pull.head_sha
        merge_bases = {self.merge_base, pull.merge_base if is_told else ""} - {""}
        return (self.head_sha, self.base_ref) == (pull.head_sha, pull.ref.base_ref) and len(merge_bases) < 2


def ci_of(checks: Iterable[Mapping[str, str]]) -> str:
    states = {check["state"] for check in checks}
    return next((state for state in ("failed", "pending", "unknown", "passed") if state in states), "none")


class Revision(models.Model):
    """A revision gets its row when it is first reviewed, or when it is examined for the gate."""

    pull = models.ForeignKey(PullRequest, models.CASCADE, related_name="revisions", db_index=False)
    number = models.PositiveIntegerField()
    head_sha = models.CharField(max_length=64)
    base_ref = models.TextField()
    merge_base = models.CharField(max_length=64, blank=True)

    change = models.PositiveIntegerField(
        null=True, help_text="The first revision that a replay shows to be the same change. Empty until examined."
    )
    replay_gap = models.TextField(blank=True, help_text="Why it could not be compared with an approved revision.")
    uncompared = models.JSONField(default=list, help_text="The files in which that replay conflicted.")
    commits = ArrayField(models.CharField(max_length=64), default=list)
    commit_log = models.JSONField(default=list, db_default=[], help_text="Its newest commits' authors and messages.")
    edits = ArrayField(
        models.CharField(max_length=32), default=list, db_default=[], help_text="A hash of each file's changed lines."
    )
    contributors_gap = models.TextField(blank=True, help_text="What the host would not tell of who contributed.")
    paths = models.JSONField(default=list, help_text="Of its changed files. A moved file has both.")
    unlisted_files = models.PositiveIntegerField(default=0)
    lines = models.PositiveBigIntegerField(default=0, help_text="Added and removed.")
    owned = models.JSONField(default=list, help_text="Its files, grouped by the owners that CODEOWNERS gives them.")
    checks = models.JSONField(default=list, help_text="CI as last read.")
    checks_read_at = models.DateTimeField(default=timezone.now)

    created_at = models.DateTimeField(default=timezone.now)
    error = models.TextField(blank=True)
    is_given_up = models.BooleanField(
        default=False, db_default=False, help_text="The host has kept it from being examined for half a minute."
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["pull", "number"], name="one_row_per_revision")]
        indexes = [
            GinIndex(fields=["commits"], name="revisions_by_commit"),
            GinIndex(fields=["edits"], name="revisions_by_edit"),
        ]

    def __str__(self) -> str:
        return f"Revision {self.number} of {self.pull}"

    @property
    def is_examined(self) -> bool:
        return self.change is not None

    @property
    def ci(self) -> str:
        return ci_of(self.checks)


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
