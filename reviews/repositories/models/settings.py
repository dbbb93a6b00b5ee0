"""The settings that seniors may change, a team's defaults for them, and what a base commit's own files say."""

from datetime import timedelta

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from agent.contract import Brief
from agent.files.ignore import validate_patterns
from reviews.audit.watch import Watched
from reviews.teams.models import Team

# A repository has either its team's value or its own.
INHERITABLE = (
    *("mode", "label", "skip_drafts", "skip_bots"),
    *("expires_after", "thorough", "deep", "max_findings", "budget_chars"),
)
# A repository's text is added to its team's.
ADDITIVE = ("ignore", "instructions", "deep_paths")
PATTERN_LISTS = ("ignore", "deep_paths")


def all_inheritable() -> list[str]:
    return list(INHERITABLE)


class ReviewSettings(Watched):
    class Mode(models.TextChoices):
        EVERY = "every", "Every pull request"
        LABELLED = "labelled", "Only those with the label"
        ON_REQUEST = "on-request", "Only on request"

    mode = models.CharField("review", max_length=10, choices=Mode, default=Mode.EVERY)
    label = models.CharField(max_length=100, default="countersign")
    skip_drafts = models.BooleanField(default=True)
    skip_bots = models.BooleanField(default=False)
    expires_after = models.DurationField(default=timedelta(hours=72), help_text="How long an approval waits.")
    ignore = models.TextField(
        "files to skip",
        blank=True,
        max_length=20_000,
        help_text="Gitignore syntax. Lock files, generated and vendored code are skipped already; ! brings one back.",
    )
    instructions = models.TextField(blank=True, max_length=20_000, help_text="Added to the model's brief.")
    thorough = models.BooleanField(
        "thorough review",
        default=False,
        db_default=False,
        help_text="The model also reports duplication, dead code, loose types and wrong wording.",
    )
    deep = models.BooleanField(
        "deep review",
        default=False,
        db_default=False,
        help_text="Five specialist passes follow the model's first look. Each is at least one more call.",
    )
    deep_paths = models.TextField(
        "paths for a deep review",
        blank=True,
        default="",
        db_default="",
        max_length=20_000,
        help_text="Gitignore syntax. A change to one of these gets the specialist passes.",
    )
    max_findings = models.PositiveSmallIntegerField(
        default=Brief.max_findings,
        validators=[MinValueValidator(1), MaxValueValidator(100)],
        help_text="The rest are held back, and can be brought back.",
    )
    budget_chars = models.PositiveIntegerField(
        "reading budget", default=Brief.budget_chars, help_text="Characters of one diff that may go to the model."
    )

    class Meta(Watched.Meta):
        abstract = True

    def clean(self) -> None:
        for name in PATTERN_LISTS:
            try:
                validate_patterns(getattr(self, name))
            except ValueError as error:
                raise ValidationError({name: str(error)}) from error


class TeamDefaults(ReviewSettings):
    """A team that has never changed its defaults has no row."""

    team = models.OneToOneField(Team, models.CASCADE, related_name="defaults")

    class Meta:
        app_label = "pulls"
        verbose_name = verbose_name_plural = "team defaults"

    def __str__(self) -> str:
        return f"Defaults of {self.team}"


class BaseFiles(models.Model):
    """What `.countersign.toml` and CODEOWNERS held at one commit of a base or of the default branch."""

    repository = models.ForeignKey("pulls.Repository", models.CASCADE, related_name="base_files", db_index=False)
    commit = models.CharField(max_length=64)
    branch = models.TextField(blank=True)
    has_settings = models.BooleanField(default=False)
    settings_text = models.TextField(blank=True)
    settings_gap = models.TextField(blank=True, help_text="Why the file could not be read, if it could not.")
    owners_path = models.TextField(blank=True, help_text="Empty: the commit has no CODEOWNERS.")
    owner_names = models.JSONField(default=list)
    owners_faults = models.JSONField(default=list)
    read_at = models.DateTimeField(default=timezone.now)
    default_at = models.DateTimeField(null=True, help_text="When it was last seen as the default branch's tip.")

    class Meta:
        app_label = "pulls"
        verbose_name = verbose_name_plural = "settings files of base commits"
        constraints = [models.UniqueConstraint(fields=["repository", "commit"], name="one_reading_per_base")]
        indexes = [models.Index(fields=["repository", "default_at"], name="base_files_of_default_branch")]

    def __str__(self) -> str:
        return f"{self.branch} at {self.commit[:8]}"
