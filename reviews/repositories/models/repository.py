"""A repository, with its lessons and muted rules. It is its id on the host, which may give its name to another."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import cast

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Max, Q
from django.db.models.functions import Upper
from django.utils import timezone

from agent.contract import rule_key
from reviews.audit.log import About
from reviews.audit.watch import Watched
from reviews.database import borrowing_connection, release_connection
from reviews.hosts.connect import connect
from reviews.hosts.protocol import CodeHost, Credential, HostKind, HostRefused, ListedRepository, Location
from reviews.hosts.registry import Capabilities, Limits, host_type
from reviews.hosts.remote.account import retired
from reviews.hosts.remote.failures import CredentialRefused, Refusal
from reviews.jobs.kinds import Kind
from reviews.jobs.queue import owner_of, schedule
from reviews.repositories.models.connection import Connection, GateMode, Host
from reviews.repositories.models.settings import ReviewSettings, all_inheritable
from reviews.sealing import OtherKey, unseal
from reviews.teams.model_profiles import profile_field
from reviews.teams.models import Team, User

CLOCK_SKEW = timedelta(minutes=5)
COMMITS_TRIED = 5


class Repository(ReviewSettings):
    Host = Host
    GateMode = GateMode

    class Absence(models.TextChoices):
        ARCHIVED = "archived", "It is archived on the host."
        NO_PULLS = "no-pulls", "It has pull requests switched off on the host."
        MISSING = "missing", "It has left the organisation, or the credential no longer sees it."
        EXCLUDED = "excluded", "Its connection's patterns leave it out."
        DISCONNECTED = "removed", "Its connection was removed."

    class Frame(models.TextChoices):
        NAMED = "named", "The verdict, labels, and who signed"
        UNNAMED = "unnamed", "The verdict and labels, without names"
        OFF = "off", "Only the signed words"

    INTAKE_SETTINGS = ("is_active", "mode", "label", "skip_drafts", "skip_bots")

    name = models.CharField(max_length=200)
    team = models.ForeignKey(Team, models.PROTECT, related_name="repositories")
    kind = models.CharField("host", max_length=10, choices=Host)
    url = models.CharField("URL or path", max_length=1000, unique=True)
    path = models.CharField(max_length=500, editable=False, help_text="Its name on the host.")
    api_url = models.CharField("API URL", max_length=1000, blank=True)
    app_id = models.CharField("GitHub App id", max_length=50, blank=True)
    sealed_token = models.TextField(blank=True, editable=False)
    sealed_webhook_secret = models.TextField(blank=True, editable=False)
    account = models.CharField(max_length=200, blank=True, editable=False, help_text="Who we are on the host.")
    former_accounts = models.TextField(
        blank=True, default="", db_default="", editable=False, help_text="Who we were there, and until when."
    )
    connection = models.ForeignKey(
        Connection, models.PROTECT, null=True, blank=True, editable=False, related_name="repositories"
    )
    host_id = models.BigIntegerField(null=True, blank=True, editable=False, help_text="Empty until the host is asked.")
    absence = models.CharField(
        max_length=10,
        choices=Absence,
        blank=True,
        default="",
        db_default="",
        editable=False,
        help_text="Why the portal switched it off.",
    )

    is_active = models.BooleanField("active", default=True, help_text="Switch this off to start no more reviews.")
    authors_may_decide = models.BooleanField(
        default=False,
        help_text="On pull requests that they contributed to, as a team of one must. Such a merge is not “signed”.",
    )
    require_owners = models.BooleanField(
        "require code owners",
        default=False,
        db_default=False,
        help_text="The gate also waits for an owner of each file that CODEOWNERS names.",
    )
    gate = models.CharField(
        "merge gate",
        max_length=10,
        choices=GateMode,
        default=GateMode.OFF,
        help_text="Have the host require the commit status “countersign/BASE”, such as “countersign/main”. A change is "
        "risky if a serious finding is open, if nothing read some of its code, or if it edits the review's own files.",
    )
    frame = models.CharField("a posted review shows", max_length=10, choices=Frame, default=Frame.OFF)
    can_write_statuses = models.BooleanField(null=True, editable=False, help_text="Empty until the host is asked.")
    model = profile_field("Empty: its team's model, or else the environment's.")
    fallback_model = profile_field("Reads a change when the model cannot. Empty: the team's, with the team's model.")
    inherited = ArrayField(
        models.CharField(max_length=30),
        default=all_inheritable,
        db_default=[],  # A repository from before teams had defaults keeps its values.
        blank=True,
        editable=False,
        help_text="The settings that follow its team's defaults.",
    )

    created_at = models.DateTimeField(default=timezone.now, editable=False)
    backlog_known = models.BooleanField(default=False, editable=False)
    merges_known_until = models.DateTimeField(default=timezone.now, editable=False)
    first_tips = models.JSONField(
        default=dict, db_default={}, editable=False, help_text="Of its default and protected branches, when connected."
    )
    poll_error = models.TextField(blank=True, editable=False)
    poll_found_at = models.DateTimeField(null=True, editable=False, help_text="When a poll last found a change.")
    webhook_at = models.DateTimeField(null=True, editable=False, help_text="When a webhook was last handled.")
    unavailable_since = models.DateTimeField(null=True, editable=False, help_text="Every poll since met an outage.")

    class Meta:
        app_label = "pulls"
        verbose_name_plural = "repositories"
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(
                Upper("name"),
                name="one_repository_per_name",
                violation_error_message="A repository has that name already. Give this one another.",
            ),
            models.UniqueConstraint(fields=["connection", "host_id"], name="one_repository_per_host_id"),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def is_gated(self) -> bool:
        return self.gate != self.GateMode.OFF

    @property
    def needs_sign_off(self) -> bool:
        return self.gate == self.GateMode.SIGN_OFF

    @property
    def gate_note(self) -> str:
        """Says what the gate waits for, or why it is off. Whether the host enforces it is another matter."""
        if self.is_gated:
            where = "the host requires the status “countersign/BASE”"
            if not self.capabilities.statuses:
                where = "a hook or a script runs “countersign gate”"
            owners = " An owner of each file that CODEOWNERS names must approve too." if self.require_owners else ""
            shut = f"The gate is {self.gate}: it stays shut for a change {self.get_gate_display().lower()}.{owners}"
            return f"{shut} It can hold a merge only where {where}."
        if self.can_write_statuses is False:
            return "The gate is off, because the credential cannot write commit statuses."
        return "The gate is off, so nothing here holds a merge. An admin can switch it on."

    @property
    def is_local(self) -> bool:
        return self.kind == self.Host.GIT

    @property
    def capabilities(self) -> Capabilities:
        return host_type(self.kind).capabilities

    @property
    def limits(self) -> Limits:
        return host_type(self.kind).limits

    @property
    def watches_pulls(self) -> bool:
        """Whether its pull requests are found and reviewed without anyone asking."""
        return self.is_active and self.capabilities.pull_requests and self.mode != self.Mode.ON_REQUEST

    @property
    def location(self) -> Location:
        return Location(cast(HostKind, self.kind), self.path, self.url, self.api_url, self.host_id)

    @property
    def webhook_url(self) -> str:
        return self.connection.webhook_url if self.connection else f"{settings.PORTAL_URL}/webhooks/{self.pk}/"

    @property
    def problem(self) -> str:
        return self.get_absence_display() or self.poll_error

    @property
    def is_archived(self) -> bool:
        return self.absence == self.Absence.ARCHIVED

    @property
    def has_webhook_secret(self) -> bool:
        return bool((self.connection or self).sealed_webhook_secret)

    @property
    def job_owner(self) -> str:
        return owner_of(self.team_id, self.api_url)

    @property
    def about(self) -> About:
        return About(team=self.team.name, team_id=self.team_id, repository=self.name, repository_id=self.pk)

    def schedule_poll(self, after: float = 0, *, hastens: bool = False) -> None:
        schedule(Kind.POLL, self.pk, owner=self.api_url, after=after, hastens=hastens)

    def schedule_record(self) -> None:
        """Has the record of its branches brought up to date."""
        schedule(Kind.RECORD, self.pk, owner=self.api_url, hastens=True)

    def poll_soon(self) -> None:
        """Ends the long gap that quiet, or a working webhook, has earned it."""
        self.schedule_poll(settings.POLL_SECONDS, hastens=True)

    def host(self) -> CodeHost:
        """The adapter, which reaches this repository under any name and no other. It may have to ask for the id."""
        if self.host_id is None and not self.is_local:
            pin(self, self.host_at)
        return self.host_at(self.host_id)

    def host_at(self, host_id: int | None) -> CodeHost:
        """An adapter with this repository's credential. With no id, it reaches whatever has the name."""
        with borrowing_connection():
            connection = self.connection
        if connection and self.absence == self.Absence.MISSING:
            raise HostRefused(f"{self} has left {connection}, or the credential no longer sees it.")
        if connection:
            return connection.host_of(self.path, host_id, self.former_accounts)
        try:
            token = unseal(self.sealed_token)
        except OtherKey as error:
            raise CredentialRefused("The token was stored under another key. An admin must enter it again.") from error
        accounts = self.former_accounts + self.account
        return connect(replace(self.location, host_id=host_id), Credential(token, self.app_id), accounts)

    def accounts_with(self, account: str) -> dict[str, str]:
        """Its columns once it posts as this account. What it has posted so far stays its own."""
        return {"account": account, "former_accounts": self.former_accounts + retired(self.account, account)}


class Lesson(Watched):
    repository = models.ForeignKey(Repository, models.CASCADE, null=True, blank=True, related_name="lessons")
    team = models.ForeignKey(
        Team, models.CASCADE, null=True, blank=True, related_name="lessons", help_text="For all its repositories."
    )
    text = models.TextField(max_length=1000)
    created_by = models.ForeignKey(User, models.SET_NULL, null=True, editable=False, related_name="+")
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        app_label = "pulls"
        ordering = ["id"]
        constraints = [
            models.CheckConstraint(
                condition=Q(repository__isnull=True) ^ Q(team__isnull=True),
                name="a_lesson_has_one_holder",
                violation_error_message="Choose either a repository or a team.",
            )
        ]

    def __str__(self) -> str:
        return self.text[:80]

    @property
    def holder(self) -> Repository | Team:
        holder = self.repository or self.team
        assert holder is not None
        return holder


class MutedRule(Watched):
    """An analyser's rule whose findings are held back in one repository."""

    MAX_REASON_CHARS = 1000

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="muted_rules", db_index=False)
    source = models.CharField(max_length=100)
    rule = models.CharField(max_length=100)
    reason = models.TextField(blank=True)
    muted_by = models.ForeignKey(User, models.SET_NULL, null=True, editable=False, related_name="+")
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        app_label = "pulls"
        ordering = ["source", "rule"]
        constraints = [models.UniqueConstraint(fields=["repository", "source", "rule"], name="one_mute_per_rule")]

    def __str__(self) -> str:
        return f"{self.source} {self.rule}"

    @property
    def key(self) -> tuple[str, str]:
        return rule_key(self.source, self.rule)


class AnotherRepository(HostRefused):
    pass


def pin(repository: Repository, reach: Callable[[int | None], CodeHost]) -> None:
    """Stores the id of what has its name, unless that seems to be another. `reach` gives the adapter for an id."""
    release_connection()
    found = reach(None).describe()
    if doubt := _doubt_about(repository, found, reach(found.id)):
        raise AnotherRepository(
            f"{repository.url} seems to be another repository now: {doubt}. An admin can enter the present URL of "
            f"{repository} with its token, or add the other as a new one."
        )
    Repository.objects.filter(pk=repository.pk, url=repository.url, host_id=None).update(host_id=found.id)
    repository.host_id = found.id
    release_connection()


def _doubt_about(repository: Repository, found: ListedRepository, host: CodeHost) -> str:
    if twin := twin_of(repository, found.id):
        return f"it is connected already, as {twin}"
    known_at = repository.pulls.aggregate(last=Max("reviews__created_at"))["last"] or repository.created_at
    if found.created_at and found.created_at > known_at + CLOCK_SKEW:
        return "it was made later"
    return "" if has_reviewed_commits(repository, host) else "it has none of the commits that were last reviewed"


def twin_of(repository: Repository, host_id: int) -> Repository | None:
    others = Repository.objects.exclude(pk=repository.pk)
    return others.filter(api_url=repository.api_url, host_id=host_id).first()


def has_reviewed_commits(repository: Repository, host: CodeHost) -> bool:
    """Whether the host has a commit that one of the latest reviews was against, or there are no reviews."""
    reviewed = repository.pulls.filter(reviews__isnull=False).order_by("-reviews__created_at")
    commits = set(reviewed.values_list("reviews__base_sha", flat=True)[:COMMITS_TRIED])
    release_connection()
    return not commits or any(_has_commit(repository, host, commit) for commit in commits)


def _has_commit(repository: Repository, host: CodeHost, commit: str) -> bool:
    try:
        return bool(host.list_files(commit))
    except HostRefused as refusal:
        # What a code host did not refuse itself is past our own limits on a listing, and so it exists.
        return not (repository.is_local or isinstance(refusal, Refusal))
