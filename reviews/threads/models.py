"""The tables for posted findings and their threads."""

import uuid

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from agent.diff.model import Anchor
from reviews.approvals.models import Approval, Kind, Proposal, text_field


class PostedFinding(models.Model):
    """A comment that reached the host, and what became of it."""

    class State(models.TextChoices):
        OPEN = "open"
        DISPUTED = "disputed"  # Someone replied.
        LOOKS_FIXED = "looks_fixed", "Looks fixed"  # No lead has confirmed it.
        FIXED = "fixed"
        DROPPED = "dropped"

    UNSETTLED = (State.OPEN, State.DISPUTED, State.LOOKS_FIXED)

    pull = models.ForeignKey("pulls.PullRequest", models.PROTECT, related_name="findings")
    review = models.ForeignKey("pulls.Review", models.PROTECT, related_name="posted_findings")
    proposal = models.OneToOneField(Proposal, models.PROTECT, related_name="+", help_text="As it was signed.")
    text = text_field(help_text="The signed words.")
    source = models.CharField(max_length=100)
    rule = models.CharField(max_length=100, blank=True, help_text="An analyser's rule, or a model's category.")
    severity = models.CharField(max_length=10)
    posted_at = models.DateTimeField(db_index=True)

    state = models.CharField(max_length=12, choices=State, default=State.OPEN)
    reason = text_field(null=True, help_text="Why it looks fixed, or why it was dropped.")
    was_disputed = models.BooleanField(default=False)
    followed_to = models.ForeignKey("pulls.Review", models.PROTECT, related_name="+", db_index=False)
    path = models.TextField(blank=True, help_text="Where it is in the review that it was followed to.")
    line = models.PositiveIntegerField(null=True, help_text="Its last known line, if its code has changed.")
    has_changed = models.BooleanField(default=False, help_text="Its code is no longer as it was commented on.")

    thread_id = models.CharField(max_length=100, blank=True, help_text="The host's id of the comment.")
    thread_url = models.TextField(blank=True)
    needs_resolving = models.BooleanField(default=False)
    needs_reading = models.BooleanField(default=False, db_default=False, help_text="A lead is looking at its thread.")

    class Meta:
        app_label = "pulls"
        ordering = ["id"]
        indexes = [models.Index(fields=["pull"], condition=Q(state="looks_fixed"), name="findings_to_confirm")]

    def __str__(self) -> str:
        return f"{self.severity} finding on {self.path or 'the summary'}"

    @property
    def is_unsettled(self) -> bool:
        return self.state in self.UNSETTLED

    @property
    def is_leak(self) -> bool:
        """Whether it is about a secret. That stays in the history whatever is pushed, so only a person closes it."""
        return self.source == "secrets" or (self.source.casefold() == "ruff" and self.rule in ("S105", "S106", "S107"))


class ThreadMessage(models.Model):
    """What a person wrote in the thread of one of our comments. It is material, never an instruction."""

    finding = models.ForeignKey(PostedFinding, models.CASCADE, related_name="messages", db_index=False)
    host_id = models.CharField(max_length=100)
    author = models.CharField(max_length=300)
    text = text_field(help_text="As last read.")
    edits = models.PositiveIntegerField(default=0, db_default=0)
    is_deleted = models.BooleanField(default=False, db_default=False)
    url = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now, help_text="When we first saw it.")

    class Meta:
        app_label = "pulls"
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["finding", "host_id"], name="one_message_per_id")]

    def __str__(self) -> str:
        return f"Reply by {self.author}"


class Answer(models.Model):
    """Our turn in a thread, from the model's draft to the post. It covers every reply until it is decided."""

    class Status(models.TextChoices):
        DRAFTING = "drafting"
        WAITING = "waiting"
        POSTED = "posted"
        UNANSWERED = "unanswered"
        FAILED = "failed"

    UNDER_WAY = (Status.DRAFTING, Status.WAITING)
    OUTDATED = "A reply was edited or deleted before this answer was posted."

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    finding = models.ForeignKey(PostedFinding, models.PROTECT, related_name="answers")
    status = models.CharField(max_length=10, choices=Status, default=Status.DRAFTING)
    approval = models.OneToOneField(Approval, models.PROTECT, null=True, related_name="answer")
    asked_model = models.BooleanField(default=False)
    note = models.TextField(blank=True, help_text="Why it has no draft, or why it was not posted.")
    is_outdated = models.BooleanField(default=False, db_default=False, help_text="What it answers has changed.")
    opening = text_field(null=True, help_text="What was sent above it, where a host cannot put it in its thread.")
    post_attempted = models.BooleanField(default=False)
    posted_at = models.DateTimeField(null=True)
    posted_id = models.TextField(blank=True)
    posted_url = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        app_label = "pulls"
        ordering = ["created_at"]
        constraints = [
            models.UniqueConstraint(
                fields=["finding"], condition=Q(status__in=["drafting", "waiting"]), name="one_answer_under_way"
            )
        ]
        indexes = [models.Index(fields=["approval"], condition=Q(status="failed"), name="answers_failed")]

    def __str__(self) -> str:
        return f"Answer on the {self.finding}"

    @property
    def marker(self) -> str:
        return f"countersign-{self.pk}"

    def as_posted(self, signed: str) -> str:
        return f"{self.opening.body}\n\n{signed}" if self.opening else signed


class Discussion(models.Model):
    """How far a pull request's comments and threads have been read."""

    pull = models.OneToOneField("pulls.PullRequest", models.CASCADE, primary_key=True, related_name="discussion")
    read_at = models.DateTimeField(null=True, help_text="Plain comments from before this have been read.")
    bookmark = models.JSONField(default=dict, db_default={}, help_text="The adapter's notes on what it has read.")
    read_whole_at = models.DateTimeField(null=True, help_text="When no thread was last passed over.")
    error = models.TextField(blank=True)

    class Meta:
        app_label = "pulls"

    def __str__(self) -> str:
        return f"Discussion of {self.pull}"


class ReviewCommand(models.Model):
    """A comment that asked for a review and got one. It is kept to act on each once, and to count the rate."""

    pull = models.ForeignKey("pulls.PullRequest", models.CASCADE, related_name="commands", db_index=False)
    host_id = models.CharField(max_length=100)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        app_label = "pulls"
        constraints = [models.UniqueConstraint(fields=["pull", "host_id"], name="one_command_per_comment")]

    def __str__(self) -> str:
        return self.host_id


class Consultation(models.Model):
    """A lead's private question to the model about a review's change, and its answer."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    review = models.ForeignKey("pulls.Review", models.CASCADE, related_name="+")
    asker = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    proposal = models.ForeignKey(Proposal, models.CASCADE, null=True, related_name="+", db_index=False)
    place = models.JSONField(default=dict, help_text="The lines that it is about, if any.")
    question = text_field()
    answer = text_field(null=True)
    model = models.CharField(max_length=200, blank=True)
    error = models.TextField(blank=True, help_text="Why it has no answer.")
    asked_model = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        app_label = "pulls"
        ordering = ["created_at"]

    def __str__(self) -> str:
        return f"Question by {self.asker}"

    @property
    def is_waiting(self) -> bool:
        return not (self.answer_id or self.error)

    @property
    def anchor(self) -> Anchor | None:
        return Anchor.read(self.place)

    @property
    def reply_approval_id(self) -> uuid.UUID | None:
        """Set if it is about the drafted answer to a reply."""
        return self.proposal.approval_id if self.proposal and self.proposal.kind == Kind.REPLY else None

    def get_absolute_url(self) -> str:
        """The page that shows it."""
        return f"/approvals/{self.reply_approval_id}/" if self.reply_approval_id else f"/reviews/{self.review_id}/"
