"""The choices that repositories and connections share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import cast

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from reviews.audit.watch import Watched
from reviews.hosts.connect import connect, connect_organisation
from reviews.hosts.protocol import CodeHost, Credential, HostKind, Location, Organisation
from reviews.hosts.registry import host_type
from reviews.hosts.remote.failures import CredentialRefused
from reviews.jobs.kinds import Kind
from reviews.jobs.queue import schedule
from reviews.sealing import OtherKey, unseal
from reviews.teams.models import Team

MAX_PATTERNS = 200


class Host(models.TextChoices):
    GITHUB = "github", "GitHub"
    GITLAB = "gitlab", "GitLab"
    GITEA = "gitea", "Gitea or Forgejo"
    GIT = "git", "Local git"


class GateMode(models.TextChoices):
    OFF = "off", "Off"
    FINDINGS = "findings", "Until its findings are decided, and a risky one is approved"
    SIGN_OFF = "sign-off", "Until a lead who did not contribute approves it"


def split_patterns(text: str) -> list[str]:
    """Reads patterns parted by lines, spaces, commas or semicolons, or raises ValueError."""
    words = (word.strip("\"'") for word in re.split(r"[\s,;\ufeff\u200b]+", text))
    patterns = [word.lower().removesuffix(".git").strip("/") for word in words if word]
    if len(patterns) > MAX_PATTERNS:
        raise ValueError(f"Give at most {MAX_PATTERNS} patterns.")
    for pattern in patterns:
        if not re.fullmatch(r"!?[\w.+~/*?\[\]-]{1,200}", pattern, re.A):
            raise ValueError(f"{pattern[:50]!r} is not a pattern. Write a name with * for any part of it, as in web-*.")
    return patterns


@dataclass(frozen=True)
class Patterns:
    """A pattern is tried on a repository's name with and without the organisation's, in any case."""

    organisation: str
    include: Sequence[str]
    teams: Sequence[tuple[Sequence[str], int]]
    default_team_id: int

    def holds(self, name: str) -> bool:
        return name.lower().startswith(f"{self.organisation.lower()}/")

    def includes(self, name: str) -> bool:
        if not self.holds(name) or self._is_excluded(name, self.include):
            return False
        return self._selects(name, self.include) or any(self._selects(name, patterns) for patterns, _ in self.teams)

    def team_id(self, name: str) -> int:
        return next((team for patterns, team in self.teams if self._selects(name, patterns)), self.default_team_id)

    def _selects(self, name: str, patterns: Sequence[str]) -> bool:
        wanted = [pattern for pattern in patterns if not pattern.startswith("!")] or ["*"]
        return any(self._matches(name, pattern) for pattern in wanted) and not self._is_excluded(name, patterns)

    def _is_excluded(self, name: str, patterns: Sequence[str]) -> bool:
        return any(self._matches(name, pattern[1:]) for pattern in patterns if pattern.startswith("!"))

    def _matches(self, name: str, pattern: str) -> bool:
        prefix = f"{self.organisation.lower()}/"
        return fnmatchcase(name.lower().removeprefix(prefix), pattern.removeprefix(prefix))


def validate_name_patterns(text: str) -> None:
    try:
        split_patterns(text)
    except ValueError as error:
        raise ValidationError(str(error)) from error


class Connection(Watched):
    url = models.CharField("URL", max_length=1000, unique=True)
    kind = models.CharField(
        "host", max_length=10, choices=[(host.value, host.label) for host in Host if host_type(host).organisations]
    )
    path = models.CharField(max_length=500, editable=False, help_text="The organisation's name on the host.")
    host_id = models.BigIntegerField(null=True, editable=False, help_text="Empty until a discovery at this URL.")
    api_url = models.CharField("API URL", max_length=1000, blank=True)
    app_id = models.CharField("GitHub App id", max_length=50, blank=True)
    install_url = models.CharField(max_length=1000, blank=True, editable=False, help_text="Of an App made from here.")
    sealed_token = models.TextField(blank=True, editable=False)
    sealed_webhook_secret = models.TextField(blank=True, editable=False)
    account = models.CharField(max_length=200, blank=True, editable=False, help_text="Empty until the host lets us in.")

    team = models.ForeignKey(
        Team, models.PROTECT, related_name="connections", help_text="Gets each repository that no team pattern matches."
    )
    include = models.TextField(
        "repositories to connect",
        blank=True,
        max_length=20_000,
        validators=[validate_name_patterns],
        help_text="Empty: all of them. Or patterns, such as web-*. One that begins with ! leaves repositories out.",
    )
    gate = models.CharField(
        "merge gate",
        max_length=10,
        choices=GateMode,
        default=GateMode.SIGN_OFF,
        help_text="It stays off in a repository where the credential cannot write commit statuses.",
    )

    created_at = models.DateTimeField(default=timezone.now, editable=False)
    discovered_at = models.DateTimeField(null=True, editable=False, help_text="When the last whole discovery began.")
    discovery_error = models.TextField(blank=True, editable=False)
    webhook_at = models.DateTimeField(null=True, editable=False, help_text="When a webhook last came.")
    webhook_missed_at = models.DateTimeField(null=True, editable=False, help_text="When a poll was first with news.")

    class Meta:
        app_label = "pulls"
        ordering = ["url"]

    def __str__(self) -> str:
        return self.url.partition("://")[2] or self.url

    @property
    def location(self) -> Location:
        return Location(cast(HostKind, self.kind), self.path, self.url, self.api_url)

    @property
    def webhook_url(self) -> str:
        return f"{settings.PORTAL_URL}/webhooks/connections/{self.pk}/"

    @property
    def webhook_works(self) -> bool:
        """Whether a webhook has come, and no poll has found a change since that none announced."""
        return self.webhook_at is not None and self.webhook_at >= (self.webhook_missed_at or self.webhook_at)

    def patterns(self) -> Patterns:
        teams = [(split_patterns(row.pattern), row.team_id) for row in self.team_patterns.all()] if self.pk else []
        return Patterns(self.path, split_patterns(self.include), teams, self.team_id)

    def location_of(self, name: str) -> Location:
        return replace(self.location, name=name, url=self.url.removesuffix(self.path) + name)

    def credential(self) -> Credential:
        try:
            return Credential(unseal(self.sealed_token), self.app_id, self.path)
        except OtherKey as error:
            raise CredentialRefused(
                f"The token of {self} was stored under another key. An admin must enter it again."
            ) from error

    def schedule_discovery(self, after: float = 1, *, hastens: bool = False) -> None:
        """By default it waits a moment, so that a burst of webhooks costs one listing."""
        schedule(Kind.DISCOVERY, self.pk, owner=f"connection {self.pk}", after=after, hastens=hastens)

    def organisation(self) -> Organisation:
        return connect_organisation(self.location, self.credential())

    def host_of(self, name: str, host_id: int | None, former_accounts: str = "") -> CodeHost:
        location = replace(self.location_of(name), host_id=host_id)
        return connect(location, self.credential(), former_accounts + self.account)


class TeamPattern(Watched):
    """Gives the repositories that match to a team. Of several that match, the oldest counts."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="team_patterns")
    pattern = models.CharField(max_length=1000, validators=[validate_name_patterns])
    team = models.ForeignKey(Team, models.PROTECT, related_name="+")

    class Meta:
        app_label = "pulls"
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.pattern} in {self.connection}"

    def clean(self) -> None:
        if self.pattern and not self.pattern.strip(" ,;\"'"):
            raise ValidationError({"pattern": "Give a pattern, such as web-*."})
