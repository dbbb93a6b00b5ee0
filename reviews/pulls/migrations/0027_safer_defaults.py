from typing import Any

from django.db import migrations, models
from django.db.models import Q

from reviews.audit import log
from reviews.audit.events import Event

CHANGE = {"skip_bots": {"before": True, "after": False}}
CAUSE = "an upgrade, since which pull requests by bots are reviewed"
OF_A_TEAM = (
    *("team_id", "mode", "label", "skip_drafts", "skip_bots"),
    *("expires_after", "thorough", "max_findings", "budget_chars"),
)
OF_A_REPOSITORY = (
    *("name", *OF_A_TEAM, "kind", "url", "api_url", "app_id", "is_active", "authors_may_decide", "gate", "frame"),
    *("model_id", "fallback_model_id", "connection_id", "absence", "require_owners"),
)


def review_bots(apps: Any, schema_editor: Any) -> None:
    """Historical models log nothing by themselves, so each change is logged here."""
    _leave_open_ones_as_backlog(apps.get_model("pulls", "PullRequest"))
    with log.atomic():
        for row in apps.get_model("pulls", "TeamDefaults").objects.filter(skip_bots=True).order_by("pk"):
            about = log.About(team=row.team.name, team_id=row.team_id)
            _change(row, Event.DEFAULTS_CHANGED, f"Defaults of {row.team.name}", OF_A_TEAM, about)
        for row in apps.get_model("pulls", "Repository").objects.filter(skip_bots=True).order_by("pk"):
            about = log.About(team=row.team.name, team_id=row.team_id, repository=row.name, repository_id=row.pk)
            _change(row, Event.REPOSITORY_CHANGED, row.name, OF_A_REPOSITORY, about)


def _leave_open_ones_as_backlog(pulls: Any) -> None:
    """Or the first poll would set off a review of each. It puts right any that another setting still skips."""
    watched = Q(repository__is_active=True) & ~Q(repository__mode="on-request") & ~Q(repository__kind="git")
    skipped = Q(wanted=False, skip_reason__in=["skipped_bot", ""])  # Version 0.1 stored no reason.
    pulls.objects.filter(watched, skipped, state="open").update(wanted=True, skip_reason="", is_backlog=True)


def _change(row: Any, event: Event, name: str, fields: tuple[str, ...], about: log.About) -> None:
    row.skip_bots = False
    row.save(update_fields=["skip_bots"])
    values = {field: getattr(row, field) for field in fields}
    log.record(event, actor=None, about=about, id=row.pk, name=name, values=values, changes=CHANGE, cause=CAUSE)


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0004_erasures"),
        ("pulls", "0026_revisions"),
    ]

    operations = [
        migrations.AlterField(
            model_name="connection",
            name="gate",
            field=models.CharField(
                choices=[
                    ("off", "Off"),
                    ("findings", "Until its findings are decided, and a risky one is approved"),
                    ("sign-off", "Until a lead who did not contribute approves it"),
                ],
                default="sign-off",
                help_text="It stays off in a repository where the credential cannot write commit statuses.",
                max_length=10,
                verbose_name="hold each merge",
            ),
        ),
        migrations.AlterField(
            model_name="repository",
            name="authors_may_decide",
            field=models.BooleanField(
                default=False,
                help_text="On pull requests that they contributed to, as a team of one must. Such a merge is not “signed”.",
            ),
        ),
        migrations.AlterField(
            model_name="repository",
            name="gate",
            field=models.CharField(
                choices=[
                    ("off", "Off"),
                    ("findings", "Until its findings are decided, and a risky one is approved"),
                    ("sign-off", "Until a lead who did not contribute approves it"),
                ],
                default="off",
                help_text="Have the host require the commit status “countersign/BASE”, such as “countersign/main”. A change is risky if a serious finding is open, if nothing read some of its code, or if it edits the review's own files.",
                max_length=10,
                verbose_name="hold each merge",
            ),
        ),
        migrations.AlterField(
            model_name="repository",
            name="skip_bots",
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name="teamdefaults",
            name="skip_bots",
            field=models.BooleanField(default=False),
        ),
        migrations.RunPython(review_bots, migrations.RunPython.noop),
    ]
