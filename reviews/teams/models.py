"""People, teams, outside agents and their tokens."""

import hashlib
from collections.abc import Iterator
from typing import Any, ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.contrib.postgres.fields import ArrayField
from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator
from django.db import models
from django.db.models import Q
from django.db.models.functions import Upper
from django.utils import timezone

from reviews.audit.events import Event
from reviews.audit.log import About
from reviews.audit.models import Entry
from reviews.audit.origin import Actor
from reviews.audit.watch import Watched, WatchedManager
from reviews.teams.host_accounts import HostAccount, fold_login, logins_in
from reviews.teams.model_profiles import profile_field


class Role(models.TextChoices):
    VIEWER = "viewer"
    APPROVER = "approver"
    SENIOR = "senior"


OWNER_ROLES = (Role.APPROVER, Role.SENIOR)


class TokenScope(models.TextChoices):
    READ = "read", "Read"
    UPLOAD = "upload", "Upload findings"
    CHECK = "check", "Check commits"
    DECIDE = "decide", "Read and decide"


class UserManager(WatchedManager["User"], BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(username__iexact=username)

    def create_superuser(self, username: str, password: str | None = None, **fields: Any) -> "User":
        user = self.model(username=username, is_admin=True, **fields)
        user.set_password(password)
        user.save()
        return user


class Linkable(Watched):
    """Someone who has accounts on code hosts: a user, or a person who is invited to be one."""

    email: Any
    host_login: Any
    host_accounts = models.JSONField(default=list, db_default=[], blank=True, editable=False)

    class Meta(Watched.Meta):
        abstract = True

    @property
    def addresses(self) -> set[str]:
        return {fold_login(self.email)} - {""}

    @property
    def typed_logins(self) -> set[str]:
        """These name no host, so they count on all."""
        return logins_in(self.host_login)

    @property
    def links(self) -> list[HostAccount]:
        """Their accounts, and the typed logins for which a host has none."""
        stored = (HostAccount(**each) for each in self.host_accounts)
        return [each for each in stored if each.is_picked or each.linked_as in self.typed_logins]

    @property
    def accounts(self) -> list[HostAccount]:
        return [each for each in self.links if each.id]

    @property
    def shown_logins(self) -> str:
        """Their logins on all hosts, for a page. A typed one gives way to the present login of its account."""
        accounts = self.accounts
        typed = self.typed_logins - {name for each in accounts for name in each.logins}
        return ", ".join(sorted(typed | {each.login for each in accounts}))

    def accounts_on(self, host: str) -> list[HostAccount]:
        return [each for each in self.accounts if each.host == host]

    def unresolved_logins(self, host: str) -> set[str]:
        """The typed logins whose id on this host is not known."""
        return self.typed_logins - {name for each in self.accounts_on(host) for name in each.logins}

    def unknown_logins(self, host: str) -> set[str]:
        """The typed logins that this host had no account for: mistyped, outdated, or meant for another host."""
        return {each.linked_as for each in self.links if each.host == host and not each.id}

    def logins_on(self, host: str) -> set[str]:
        return self.unresolved_logins(host) | {fold_login(each.login) for each in self.accounts_on(host)}

    def is_linked_on(self, host: str) -> bool:
        """In local git, an address is enough."""
        return bool(self.logins_on(host) - self.unknown_logins(host) or (not host and self.addresses))


class User(Linkable, AbstractBaseUser):
    username = models.CharField(max_length=150, unique=True, validators=[UnicodeUsernameValidator()])
    email = models.EmailField(blank=True)
    is_active = models.BooleanField("active", default=True, help_text="Switch this off to close the account.")
    is_admin = models.BooleanField(
        "admin", default=False, help_text="Manages people and repositories, and decides only where also an owner."
    )
    is_auditor = models.BooleanField("auditor", default=False, help_text="Reads everything and changes nothing.")
    host_login = models.CharField(
        max_length=300,
        blank=True,
        help_text="A login that is typed here links them on every host, and its account is then looked up. "
        "Separate several with commas.",
    )
    other_emails = ArrayField(
        models.EmailField(),
        verbose_name="other addresses",
        blank=True,
        default=list,
        db_default=[],
        help_text="Any others that their commits carry. Nothing is mailed to these. Separate several with commas.",
    )
    time_zone = models.CharField(max_length=64, default="UTC")
    is_away = models.BooleanField("away", default=False, db_default=False, editable=False)
    back_at = models.DateTimeField(null=True, editable=False, help_text="When the absence ends by itself.")
    deputy = models.ForeignKey("self", models.SET_NULL, null=True, editable=False, related_name="+")
    date_joined = models.DateTimeField(default=timezone.now)
    session_salt = models.CharField(
        max_length=32, blank=True, db_default="", default="", editable=False, help_text="A new one ends every session."
    )

    # Never stored. It is set for one request, when that request's token is limited to some repositories.
    only_repositories: list[int] | None = None
    read_roles: dict[int, str] | None = None  # Set only inside `access.roles_read_once`.

    objects: ClassVar[UserManager] = UserManager()

    IDENTIFYING = frozenset({"username", "email", "other_emails", "host_login", "host_accounts"})  # As a contributor.
    USERNAME_FIELD = "username"
    EMAIL_FIELD = "email"

    class Meta:
        ordering = ["username"]
        constraints = [
            models.UniqueConstraint(
                Upper("username"), name="one_user_per_name", violation_error_message="That user name is taken."
            )
        ]

    @property
    def is_staff(self) -> bool:
        return self.is_admin

    @property
    def is_superuser(self) -> bool:
        return self.is_admin

    @property
    def reads_everything(self) -> bool:
        return self.is_admin or self.is_auditor

    @property
    def addresses(self) -> set[str]:
        return super().addresses | set(map(fold_login, self.other_emails))

    def get_session_auth_hash(self) -> str:
        return self._salted(super().get_session_auth_hash())

    def get_session_auth_fallback_hash(self) -> Iterator[str]:
        return map(self._salted, super().get_session_auth_fallback_hash())

    def _salted(self, auth_hash: str) -> str:
        """With no salt the hash is Django's own, which older sessions hold."""
        return (
            hashlib.sha256(f"{auth_hash}{self.session_salt}".encode()).hexdigest() if self.session_salt else auth_hash
        )

    def has_perm(self, perm: str, obj: object = None) -> bool:
        return self.is_active and self.is_admin

    def has_module_perms(self, app_label: str) -> bool:
        return self.is_active and self.is_admin

    def as_actor(self, role: str = "") -> Actor:
        site_role = "admin" if self.is_admin else "auditor" if self.is_auditor else "member"
        return Actor(name=self.username, role=role or site_role, id=self.pk)


class Team(Watched):
    name = models.CharField(max_length=100)
    escalate_after = models.DurationField(
        null=True, blank=True, help_text="Tell the seniors about an approval that has waited this long, such as 24h."
    )
    model = profile_field("For its repositories that name none. Empty: the environment's model.")
    fallback_model = profile_field("Reads a change when that model cannot. Not for repositories that name their own.")
    monthly_budget = models.DecimalField(
        max_digits=12,
        decimal_places=2,
        null=True,
        blank=True,
        validators=[MinValueValidator(0)],
        help_text="In the currency of the models' prices. Past it, only the analysers run. Empty: no limit.",
    )
    require_passkey = models.BooleanField(
        "require a passkey for decisions",
        default=False,
        db_default=False,
        help_text="Each decision and override is signed with the person's own passkey, so API tokens cannot decide.",
    )

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(
                Upper("name"), name="one_team_per_name", violation_error_message="A team has that name already."
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def about(self) -> About:
        return About(team=self.name, team_id=self.pk)


class Membership(Watched):
    team = models.ForeignKey(Team, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(
        max_length=10, choices=Role, default=Role.APPROVER, help_text="Approvers and seniors decide; viewers read."
    )
    sso_group = models.CharField("from group", max_length=300, blank=True, default="", db_default="", editable=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "user"], name="one_role_per_team")]

    def __str__(self) -> str:
        return f"{self.user} in {self.team}"

    def save(self, *args: Any, sso_group: str = "", **options: Any) -> None:
        """A save that names no single sign-on group is by hand, and groups then leave the membership alone."""
        self.sso_group = sso_group
        if options.get("update_fields"):
            options["update_fields"] = {*options["update_fields"], "sso_group"}
        super().save(*args, **options)


class Agent(Watched):
    """An outside agent. It asks for approvals and never decides."""

    team = models.ForeignKey(Team, models.PROTECT, related_name="agents")
    name = models.CharField(max_length=100, validators=[UnicodeUsernameValidator()])
    is_active = models.BooleanField("active", default=True)

    is_authenticated = True

    class Meta:
        verbose_name = "outside agent"
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(
                Upper("name"), name="one_agent_per_name", violation_error_message="An agent has that name already."
            )
        ]

    def __str__(self) -> str:
        return self.name

    def as_actor(self) -> Actor:
        return Actor(name=self.name, role="agent")


class ApiToken(Watched):
    user = models.ForeignKey(User, models.CASCADE, null=True, blank=True, related_name="tokens")
    agent = models.ForeignKey(Agent, models.CASCADE, null=True, blank=True, related_name="tokens")
    name = models.CharField(max_length=100, blank=True)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    hint = models.CharField(max_length=4, editable=False, help_text="Its last characters.")
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    last_used_at = models.DateTimeField(null=True, editable=False)
    scope = models.CharField(max_length=10, choices=TokenScope, blank=True, default="", db_default="")
    # Not a relation, whose last row would go with its repository and so leave the token unlimited.
    repository_ids = models.JSONField(null=True, blank=True, help_text="Empty: all that its holder may see.")
    expires_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name = "API token"
        ordering = ["-created_at"]
        constraints = [
            models.CheckConstraint(
                condition=Q(user__isnull=True) ^ Q(agent__isnull=True), name="a_token_has_one_holder"
            )
        ]

    def __str__(self) -> str:
        return f"{self.holder}'s token …{self.hint}"

    @property
    def holder(self) -> User | Agent:
        holder = self.user or self.agent
        assert holder is not None
        return holder

    @property
    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class SiteSettings(Watched):
    """The switches that an admin can change while the portal runs. One row."""

    id = models.SmallIntegerField(primary_key=True, default=1, editable=False)
    posting_paused = models.BooleanField(
        default=False, help_text="Decisions are still taken, and are posted when this is switched off."
    )
    require_totp = models.BooleanField(
        "require an authenticator app", default=False, help_text="Everyone must set one up, or a passkey, to go on."
    )
    keep_diffs_days = models.PositiveSmallIntegerField(
        "days to keep diffs",
        null=True,
        blank=True,
        default=90,
        help_text="Counted from the end of a review. Empty keeps them for ever. Comments and decisions always stay.",
    )
    show_setup = models.BooleanField(
        "show what is left to set up", default=True, db_default=True, help_text="On each admin's home page."
    )
    restored_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        verbose_name = verbose_name_plural = "site settings"
        constraints = [models.CheckConstraint(condition=Q(id=1), name="one_row_of_settings")]

    def __str__(self) -> str:
        return "Site settings"

    def clean(self) -> None:
        if self.awaits_reconciliation and not self.posting_paused:
            problem = "Since the restore, the log has not been compared with every code host. Reconcile first."
            raise ValidationError({"posting_paused": problem})

    @property
    def awaits_reconciliation(self) -> bool:
        if self.restored_at is None:
            return False
        since = Entry.objects.filter(type=Event.RECONCILED, time__gte=self.restored_at)
        return not any(entry.facts.get("complete") for entry in since)

    @classmethod
    def load(cls) -> "SiteSettings":
        return next(iter(SiteSettings.objects.all()), None) or cls()
