"""A pause that waits for people, what it proposes, what they decided, and the rules that route it."""

import json
import uuid
from typing import Any

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.functional import cached_property

from agent.contract import COMMENT_TOOL, QUESTION_TOOL
from agent.diff.model import Anchor
from reviews.approvals import conditions
from reviews.audit import log
from reviews.audit.events import Event
from reviews.audit.log import About
from reviews.audit.models import Text
from reviews.audit.watch import Watched
from reviews.teams.host_accounts import fold_login
from reviews.teams.models import Agent, Membership, Team, User


class DecisionType(models.TextChoices):
    APPROVE = "approve"
    EDIT = "edit"
    REJECT = "reject"
    RESPOND = "respond"


class Reason(models.TextChoices):
    WRONG = "wrong"
    NIT = "nit"
    DUPLICATE = "duplicate"
    OUT_OF_SCOPE = "out_of_scope", "Out of scope"
    OTHER = "other"


class Kind(models.TextChoices):
    """What a proposal would do once it is signed."""

    COMMENT = "comment"
    QUESTION = "question"
    VERDICT = "verdict"
    REPLY = "reply", "An answer in a thread"
    ACTION = "action", "An outside agent's action"


VERDICT_TOOL = "submit_verdict"
REPLY_TOOL = "reply_to_thread"
UNASKED_KEY = "unasked-"  # Begins the key of an approval that was opened unasked, and leaves its pause's own key free.
LEAD_SOURCE = "lead"  # The source of what a person proposed and signed in one step.
KIND_OF_TOOL = {
    COMMENT_TOOL: Kind.COMMENT,
    QUESTION_TOOL: Kind.QUESTION,
    VERDICT_TOOL: Kind.VERDICT,
    REPLY_TOOL: Kind.REPLY,
}


def text_field(**options: Any) -> Any:
    """The column holds the text's salted hash, which stays when the text is erased."""
    return models.ForeignKey(Text, models.PROTECT, related_name="+", db_index=False, **options)


def user_ids(help_text: str) -> Any:
    return ArrayField(models.BigIntegerField(), blank=True, default=list, db_default=[], help_text=help_text)


def passkey_field() -> Any:
    help_text = "The fingerprint of the passkey that signed it, if one did. The signature is in its entry."
    return models.CharField(max_length=32, blank=True, default="", db_default="", help_text=help_text)


class FoldedLoginField(models.CharField):
    """Stores a login as `fold_login` gives it. Only a released migration uses it."""

    def get_prep_value(self, value: Any) -> Any:
        return fold_login(value)[: self.max_length] if isinstance(value, str) else value


class ApprovalQuerySet(models.QuerySet["Approval"]):
    @log.atomic()
    def move_to(self, team: Team) -> None:
        """Gives these approvals to another team. Those that wait lose their assignee and their routing."""
        moving = self.exclude(team=team)
        waiting = moving.filter(status=Approval.Status.PENDING).select_for_update(no_key=True, of=["self"])
        for approval in waiting.order_by("pk"):
            if before := approval.assignee:
                approval.team, approval.assignee, approval.is_stuck = team, None, False
                approval.save(update_fields=["team", "assignee", "is_stuck"])
                cause = f"Moved to {team}."
                log.record(
                    Event.APPROVAL_REASSIGNED, about=approval.about, before=before.username, after=None, cause=cause
                )
        moving.update(team=team, code_owners=[], routed_to=[])


class Approval(models.Model):
    class Status(models.TextChoices):
        PENDING = "pending"
        DECIDED = "decided"
        EXPIRED = "expired"
        STALE = "stale"
        CANCELLED = "cancelled"
        UNASKED = "unasked"  # It only holds drafts for their author. Nobody can decide it, and it does not expire.
        REPLACED = "replaced"  # It was unasked, and another approval now asks about the same drafts.

    OPEN = (Status.PENDING, Status.UNASKED)

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    team = models.ForeignKey(Team, models.PROTECT, related_name="approvals", db_index=False)
    thread = models.CharField(max_length=64, help_text="Shared by the pauses of one run: a review's id.")
    key = models.CharField(max_length=300, help_text="Which pause of the thread this is.")
    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING)
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.ACTION, help_text="That of its first proposal.")
    title = models.CharField(max_length=300)
    subject = models.CharField(max_length=64, blank=True, help_text="What the proposals apply to: the head commit.")
    context = models.JSONField(default=dict, help_text="Facts for rules, pages and the log.")
    digest = models.CharField(max_length=64)
    severities = models.JSONField(default=dict, help_text="How many proposals there are of each severity.")

    host = models.CharField(max_length=1000, blank=True, default="", db_default="", help_text="Its API's URL.")
    contributors = ArrayField(
        models.TextField(), blank=True, default=list, db_default=[], help_text="Their marks on that host."
    )
    bars_contributors = models.BooleanField(default=True, db_default=True)
    needs_login = models.BooleanField(default=False, db_default=False, help_text="Deciding needs a linked account.")
    assignee = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="assigned_approvals")
    code_owners = user_ids("The approvers whom CODEOWNERS names for it.")
    routed_to = user_ids("Those of them who are not away, and the others' deputies. Any approver may still decide.")
    agent = models.ForeignKey(Agent, models.PROTECT, null=True, blank=True, related_name="approvals")
    on_settled = models.CharField(max_length=100, blank=True, help_text="The kind of job that is then due.")

    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    escalated_at = models.DateTimeField(null=True, blank=True)
    is_stuck = models.BooleanField(default=False, help_text="Escalated because this assignee cannot finish it.")
    settled_at = models.DateTimeField(null=True, blank=True)

    objects = ApprovalQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["thread", "key"], name="one_approval_per_pause")]
        indexes = [
            models.Index(fields=["expires_at"], condition=Q(status="pending"), name="approvals_pending"),
            models.Index(fields=["team", "created_at"], name="approvals_by_team"),
            models.Index(fields=["created_at"], name="approvals_by_age"),
            models.Index(fields=["escalated_at", "expires_at"], condition=Q(status="pending"), name="approvals_urgent"),
            models.Index(fields=["settled_at"], condition=Q(agent__isnull=False), name="approvals_outside_settled"),
        ]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return f"/approvals/{self.pk}/"

    @property
    def url(self) -> str:
        return settings.PORTAL_URL + self.get_absolute_url()

    @cached_property
    def routed_members(self) -> list[Membership]:
        members = Membership.objects.filter(team=self.team_id, user__in=self.routed_to, user__is_active=True)
        return list(members.select_related("user").order_by("user__username"))

    @property
    def is_pending(self) -> bool:
        return self.status == self.Status.PENDING

    @property
    def is_open(self) -> bool:
        return self.status in self.OPEN

    @property
    def is_unasked(self) -> bool:
        return self.status == self.Status.UNASKED

    @property
    def is_question(self) -> bool:
        return self.kind == Kind.QUESTION

    @property
    def is_review(self) -> bool:
        """Whether it is a pause of one of the portal's own reviews, whose id is then `thread`."""
        return self.kind not in (Kind.ACTION, Kind.REPLY)

    @property
    def is_reply(self) -> bool:
        """Whether it is the answer to a thread. `thread` is then the id of the review that began it."""
        return self.kind == Kind.REPLY

    @property
    def about(self) -> About:
        return About(
            team=self.team.name,
            team_id=self.team_id,
            repository=self.context.get("repository", ""),
            repository_id=self.context.get("repository_id"),
            pull=self.context.get("number"),
            review=self.thread,
            approval=str(self.pk),
        )


class Proposal(models.Model):
    append_only = True

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    approval = models.ForeignKey(Approval, models.PROTECT, related_name="proposals", db_index=False)
    position = models.PositiveIntegerField(help_text="An edit takes the position of what it supersedes.")
    supersedes = models.OneToOneField("self", models.PROTECT, null=True, related_name="+")
    tool = models.CharField(max_length=200)
    source = models.CharField(max_length=100)
    text_arg = models.CharField(
        max_length=30, blank=True, help_text="The one argument that `draft` holds. Empty: it holds them all, as JSON."
    )
    draft = text_field()
    note = text_field(null=True, help_text="Why it is proposed. Shown to the approver and never sent.")
    citations = text_field(null=True, help_text="The code that it quotes, as JSON. Shown like the note.")
    details = models.JSONField(default=dict, help_text="The arguments other than the text.")
    fingerprint = models.TextField(blank=True, help_text="The proposer's own way to know it again.")
    schema = models.JSONField(null=True, help_text="A JSON Schema for edited arguments.")
    allowed_decisions = ArrayField(models.CharField(max_length=10, choices=DecisionType))
    can_redraft = models.BooleanField(default=False)

    signers_needed = models.PositiveSmallIntegerField(default=1)
    needs_senior = models.BooleanField(default=False)
    policy = models.JSONField(default=dict, help_text="The rule that matched when this was proposed, and any errors.")

    class Meta:
        # With what Insights reads, so that a year's figures need not visit the wide rows.
        indexes = [models.Index(fields=["approval"], include=["id", "source"], name="proposals_by_approval")]

    def __str__(self) -> str:
        return f"{self.tool} from {self.source}"

    @property
    def kind(self) -> Kind:
        """Only the portal's own proposals have a `text_arg`. An outside agent's tool is always an action."""
        return KIND_OF_TOOL.get(self.tool, Kind.ACTION) if self.text_arg else Kind.ACTION

    @property
    def is_question(self) -> bool:
        return self.kind == Kind.QUESTION

    @property
    def is_by_lead(self) -> bool:
        return bool(self.text_arg) and self.source == LEAD_SOURCE

    @property
    def anchor(self) -> Anchor | None:
        """A comment's lines. None for one in the summary, and for every other kind."""
        return Anchor.read(self.details)

    @property
    def args(self) -> dict[str, Any]:
        return self.args_with(self.draft)

    def args_with(self, text: Text) -> dict[str, Any]:
        if self.text_arg:
            return {self.text_arg: text.body, **self.details}
        return {} if text.erased else json.loads(text.body)


class Decision(models.Model):
    append_only = True

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    proposal = models.ForeignKey(Proposal, models.PROTECT, related_name="decisions", db_index=False)
    type = models.CharField(max_length=10, choices=DecisionType)
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="decisions", help_text="Empty for a rule.")
    decided_by = models.CharField(max_length=200, help_text="Their name at the time.")
    role = models.CharField(max_length=10, help_text="Their role at the time.")
    digest = models.CharField(max_length=64, help_text="The approval as they saw it.")
    final = text_field(null=True, help_text="The text that they signed, when they approved or edited.")
    message = text_field(null=True)
    reason = models.CharField(max_length=20, choices=Reason, blank=True)
    redraft = models.BooleanField(default=False)
    passkey = passkey_field()
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["proposal", "user"], name="one_signature_per_person")]

    def __str__(self) -> str:
        return f"{self.type} by {self.decided_by}"


class Rule(Watched):
    class Action(models.TextChoices):
        APPROVE = "approve", "Approve"
        REJECT = "reject", "Reject"
        ASK = "ask", "Ask an approver"
        SENIOR = "senior", "Escalate to a senior"
        TWO_PEOPLE = "two_people", "Require two different people"
        LET_MERGE = "let_merge", "Let it merge"

    VERSIONED = ("team_id", "position", "name", "condition", "action", "allowed_decisions", "needs_passkey", "enabled")
    NEED_A_SENIOR = (Action.APPROVE, Action.LET_MERGE)  # They act in the name of the senior who switches them on.

    team = models.ForeignKey(Team, models.CASCADE, related_name="rules")
    position = models.PositiveSmallIntegerField(default=10, help_text="Lowest first. The first rule to match applies.")
    name = models.CharField(max_length=100)
    condition = models.TextField(max_length=2000)
    action = models.CharField(max_length=12, choices=Action, default=Action.ASK)
    allowed_decisions = ArrayField(
        models.CharField(max_length=10, choices=DecisionType),
        blank=True,
        default=list,
        help_text="Limits what a person may decide. Empty: no limit.",
    )
    needs_passkey = models.BooleanField(
        "require a passkey",
        default=False,
        db_default=False,
        help_text="Whoever decides what this rule matches must sign with their own passkey.",
    )
    enabled = models.BooleanField(default=True)
    version = models.PositiveIntegerField(default=1, editable=False)
    switched_on_by = models.ForeignKey(User, models.SET_NULL, null=True, editable=False, related_name="+")

    class Meta:
        ordering = ["team_id", "position", "id"]

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **options: Any) -> None:
        """Saves a change as a new version, which is switched off: a senior vouches for one version only."""
        stored = Rule.objects.filter(pk=self.pk).first()
        if stored and any(getattr(stored, name) != getattr(self, name) for name in self.VERSIONED):
            self.version, self.switched_on_by = stored.version + 1, None
        super().save(*args, **options)

    @property
    def needs_switching_on(self) -> bool:
        return self.action in self.NEED_A_SENIOR

    def clean(self) -> None:
        if self.allowed_decisions and self.action == self.Action.LET_MERGE:
            raise ValidationError({"allowed_decisions": "This rule asks nobody, so there are no decisions to limit."})
        if self.needs_passkey and self.action in (*self.NEED_A_SENIOR, self.Action.REJECT):
            raise ValidationError({"needs_passkey": "This rule decides with nobody asked, so nobody could sign."})
        # A condition that an earlier release accepted must not keep its rule from being disabled.
        if not self.enabled and Rule.objects.filter(pk=self.pk, condition=self.condition).exists():
            return
        try:
            conditions.validate(self.condition)
        except conditions.ConditionError as error:
            raise ValidationError({"condition": str(error)}) from error
