"""Each run of the agent on a pull request, and the findings that are kept for it."""

import uuid
from dataclasses import replace
from itertools import chain
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from agent.files.coverage import DID_NOT_RUN, gaps_in
from reviews.approvals.models import Approval, text_field
from reviews.audit.log import About
from reviews.hosts.protocol import Pull
from reviews.pulls.models.pull_request import PullRequest, ci_of
from reviews.repositories.models import Repository
from reviews.teams.model_profiles import model_label

MAX_GAPS_LISTED = 20


class Review(models.Model):
    """One run of the agent on one revision of a pull request. Its id is the graph's thread id."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        DRAFTING = "drafting"
        WAITING = "waiting"
        POSTING = "posting"
        POSTED = "posted"
        SIGNED = "signed"  # After the fact, with nothing that the host could take.
        CLEAN = "clean"
        REJECTED = "rejected"
        EXPIRED = "expired"
        STALE = "stale"
        CANCELLED = "cancelled"
        FAILED = "failed"

    UNDER_WAY = (Status.QUEUED, Status.DRAFTING, Status.WAITING, Status.POSTING)

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    pull = models.ForeignKey(PullRequest, models.PROTECT, related_name="reviews")
    revision = models.PositiveIntegerField(default=1, db_default=1)
    head_sha = models.CharField(max_length=64)
    base_sha = models.CharField(max_length=64)
    base_ref = models.TextField(blank=True)
    host_extra = models.JSONField(default=dict)
    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED)
    approval = models.ForeignKey(Approval, models.PROTECT, null=True, related_name="+", help_text="The newest.")
    is_automatic = models.BooleanField(default=False)
    is_follow_up = models.BooleanField(default=False, help_text="Only additions to a settled review; no model.")
    is_carried = models.BooleanField(
        default=False, db_default=False, help_text="A follow-up on a revision to which an approval was carried."
    )
    is_after_merge = models.BooleanField(default=False, help_text="Signed and posted although it is merged.")
    is_after_the_fact = models.BooleanField(
        default=False, db_default=False, help_text="Of what landed unapproved. Its approval closes that exception."
    )
    is_for_author = models.BooleanField(
        default=False, db_default=False, help_text="Its drafts go to the author, and no lead is asked yet."
    )
    deep_scope = models.CharField(
        max_length=12,
        blank=True,
        default="",
        db_default="",
        help_text="Tells what the specialists read, if deep.",
    )
    is_deep_by_request = models.BooleanField(default=False, db_default=False, help_text="A lead asked, for all paths.")
    is_unread = models.BooleanField(default=False, help_text="The model did not read all that it should have.")
    has_lapsed = models.BooleanField(default=False, help_text="A serious finding went unposted, and nobody has acted.")
    note = models.TextField(blank=True, help_text="What is happening now, or why it ended.")
    error = models.TextField(blank=True)

    checks = models.JSONField(null=True, help_text="CI as last read. Empty until the diff is fetched.")
    checks_read_at = models.DateTimeField(default=timezone.now)
    issues = models.JSONField(default=list, db_default=[], help_text="Those that it closes, as the model was told.")
    passes = models.JSONField(
        default=dict, db_default={}, help_text="Those that were due after the first look, and whether each finished."
    )
    is_unanalysed = models.BooleanField(
        default=False, db_default=False, help_text="Neither a model nor an analyser of its language read any file."
    )
    unchecked_files = models.PositiveIntegerField(default=0, db_default=0, help_text="An analyser gave up on these.")
    left_findings_open = models.BooleanField(
        default=False, db_default=False, help_text="It ended clean while earlier findings were open."
    )
    unlisted_files = models.PositiveIntegerField(default=0)
    diff_purged = models.BooleanField(default=False)
    uploads_after = models.BigIntegerField(default=0)
    uploads_until = models.BigIntegerField(default=0, help_text="It has taken the uploads with ids in this range.")
    model = models.CharField(max_length=200, blank=True, help_text="Empty: no model took part.")
    model_profile = models.CharField(max_length=100, blank=True, default="", db_default="", help_text="Its name then.")
    prompt_version = models.CharField(max_length=64, blank=True)
    instruction_files = models.JSONField(null=True, help_text="The paths of those that the model was given.")
    search_gap = models.TextField(
        blank=True, default="", db_default="", help_text="Why the model had no mirror to search, if it had none."
    )
    history_gap = models.TextField(
        blank=True, default="", db_default="", help_text="Why some of its commits were not checked for secrets."
    )
    read_since = models.CharField(
        max_length=64, blank=True, default="", db_default="", help_text="The model read only what changed after this."
    )
    files_reread = models.PositiveIntegerField(default=0, db_default=0, help_text="In how many files that was.")
    account = models.TextField(blank=True, default="", db_default="", help_text="The model's own. It is never posted.")
    model_gap = models.TextField(
        blank=True, default="", db_default="", help_text="Why it went on without the model, if it did."
    )
    model_tries = models.PositiveIntegerField(
        default=0, db_default=0, help_text="How often in a row the model had a passing fault."
    )
    code_owners = models.JSONField(null=True, help_text="Those of its files, as the base's CODEOWNERS names them.")
    uses_fallback = models.BooleanField(default=False, db_default=False)
    input_tokens = models.PositiveBigIntegerField(default=0)
    output_tokens = models.PositiveBigIntegerField(default=0)

    is_delayed = models.BooleanField(default=False, db_default=False, help_text="A host or a model has put it off.")
    starts = models.PositiveIntegerField(default=0, help_text="How often a worker began drafting and never finished.")
    post_attempted = models.BooleanField(default=False, help_text="From here on the host may have it.")
    is_withdrawn = models.BooleanField(default=False)
    frame = models.JSONField(null=True, help_text="What the frame was made with. Empty: it has none.")
    host_verdict = models.CharField(max_length=20, blank=True, help_text="Its verdict, while the host shows it.")
    posted_id = models.TextField(blank=True)
    posted_url = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["pull", "revision", "head_sha"],
                condition=Q(status__in=["queued", "drafting", "waiting", "posting"], is_follow_up=False),
                name="one_review_under_way_per_revision",
            )
        ]
        indexes = [
            models.Index(fields=["status", "created_at"], name="reviews_by_status"),
            models.Index(
                fields=["created_at"], include=["pull", "input_tokens", "output_tokens"], name="reviews_by_age"
            ),
            models.Index(fields=["ended_at"], name="reviews_by_end"),
            models.Index(fields=["ended_at"], condition=Q(diff_purged=False), name="reviews_with_diffs"),
            models.Index(fields=["ended_at"], condition=Q(has_lapsed=True), name="reviews_lapsed"),
        ]

    def __str__(self) -> str:
        return f"Review of {self.pull} at {self.head_sha[:8]}"

    def get_absolute_url(self) -> str:
        return f"/reviews/{self.pk}/"

    @property
    def url(self) -> str:
        return settings.PORTAL_URL + self.get_absolute_url()

    @property
    def repository(self) -> Repository:
        return self.pull.repository

    @property
    def is_under_way(self) -> bool:
        return self.status in self.UNDER_WAY

    @property
    def is_with_author(self) -> bool:
        """Whether it has drafts that are ready for the author, and about which no lead has been asked."""
        return self.status == self.Status.WAITING and self.is_for_author

    @property
    def has_begun(self) -> bool:
        return self.status != self.Status.QUEUED

    @property
    def is_deep(self) -> bool:
        return bool(self.deep_scope)

    @property
    def has_diff(self) -> bool:
        return self.checks is not None and not self.diff_purged

    @property
    def status_label(self) -> str:
        """The status as people are told it. It rests on what was true when the review ended, so it does not change."""
        if self.is_with_author:
            return "with its author"
        if self.status != self.Status.CLEAN:
            return self.status
        if self.is_carried:
            return "approval carried"
        if self.is_unread:
            return "not fully read by the model"
        if self.left_findings_open:
            return "findings still open"
        if self.is_unanalysed:
            return "not analysed"
        return "not fully checked" if self.unchecked_files else self.status

    @property
    def nothing_found_note(self) -> str:
        new = " new" if self.left_findings_open else ""
        if self.is_carried:
            return "This is the same change as an approved one, so no model read it and no lead was asked."
        if self.is_unread:
            return "Nothing was found in what the model read."
        if self.is_unanalysed:
            return "No model or analyser could read any file of this change."
        return f"Nothing{new} was found {'in what was checked' if self.unchecked_files else 'to propose'}."

    @property
    def unchecked_note(self) -> str:
        count = self.unchecked_files
        return f"An analyser did not check {count:,} file{'s' if count > 1 else ''}." if count else ""

    @property
    def first_gaps(self) -> list[tuple[str, str]]:
        """The first files that an analyser did not check, each with the analyser and the cause."""
        files = self.files.filter(reason__contains=DID_NOT_RUN).values_list("path", "reason")[:MAX_GAPS_LISTED]
        return [(path, "; ".join(gaps_in(reason))) for path, reason in files]

    @property
    def awaits_lead_without_model(self) -> bool:
        """Whether a lead is still to decide what was found without the model."""
        is_pending = self.status == self.Status.WAITING and self.approval is not None and self.approval.is_pending
        return bool(self.model_gap) and is_pending and not self.is_follow_up

    @property
    def is_of_current_revision(self) -> bool:
        return self.revision == self.pull.revision and self.is_of(self.pull.head_sha, self.pull.base_ref)

    @property
    def is_at_head(self) -> bool:
        """Whether its pull request, as last seen, is still open at the reviewed revision."""
        return self.pull.state == "open" and self.is_of_current_revision

    @property
    def takes_verdicts(self) -> bool:
        return self.pull.state == "open" or self.is_after_the_fact

    def is_of(self, head_sha: str, base_ref: str) -> bool:
        return self.head_sha == head_sha and self.base_ref in (base_ref, "")

    def applies_to(self, pull: Pull) -> bool:
        """Whether it can still be decided and posted, given what the host now says."""
        if self.is_after_merge:
            return pull.state == "merged"
        return pull.state == "open" and self.is_of_current_revision and self.pull.is_at(pull)

    @property
    def ci(self) -> str:
        return ci_of(self.checks or ())

    @property
    def changed_paths(self) -> list[str]:
        """What the team's rules are given. A moved file has both of its paths."""
        return list(dict.fromkeys(filter(None, chain.from_iterable(self.files.values_list("path", "old_path")))))

    @property
    def model_label(self) -> str:
        return model_label(self.model, self.model_profile)

    @property
    def marker(self) -> str:
        return f"countersign-{self.pk}"

    @property
    def as_reviewed(self) -> Pull:
        pull = self.pull
        ref = replace(pull.ref, base_ref=self.base_ref or pull.base_ref)
        known = Pull(ref, "open", self.head_sha, self.base_sha, pull.title, url=pull.url, extra=self.host_extra)
        known = replace(known, may_have_broken_post=pull.post_quiet_until is not None)
        return replace(known, merge_base=pull.merge_base) if self.is_of_current_revision else known

    @property
    def about(self) -> About:
        return replace(self.pull.about, review=str(self.pk), approval=str(self.approval_id or ""))

    def change(self, **values: Any) -> None:
        """Writes only these fields, since workers, pages and the scheduler each change their own."""
        for name, value in values.items():
            setattr(self, name, value)
        self.save(update_fields=list(values))


def reviews_of_change(pull: PullRequest, head_sha: str, base_sha: str) -> models.QuerySet[Review]:
    """In local git a change has many names, and each pair of names is a pull request."""
    if pull.repository.capabilities.pull_requests:
        return pull.reviews.filter(head_sha=head_sha, base_ref=pull.base_ref, revision=pull.revision)
    same_base = Q(base_sha=base_sha) | Q(pull__base_ref=pull.base_ref)
    found = Review.objects.filter(same_base, pull__repository=pull.repository_id, head_sha=head_sha)
    return found.filter(~Q(pull=pull) | Q(revision=pull.revision))


class HeldFinding(models.Model):
    review = models.ForeignKey(Review, models.CASCADE, related_name="held_back")
    content = text_field(help_text="The finding, as JSON.")
    key = models.CharField(max_length=64, help_text="Tells a finding that a later round reports again.")
    reason = models.TextField()
    restored_to = models.ForeignKey(Review, models.SET_NULL, null=True, related_name="restored")

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.reason


class Upload(models.Model):
    """A linter's findings for one commit, which may arrive before its review or after."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="uploads", db_index=False)
    commit = models.CharField(max_length=64)
    content = text_field(help_text="The findings, as JSON.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(fields=["repository", "commit"], name="uploads_by_commit")]

    def __str__(self) -> str:
        return f"Findings for {self.commit[:8]}"
