import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("pulls", "0032_rows_of_earlier_releases"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="revision",
            name="commit_log",
            field=models.JSONField(db_default=[], default=list, help_text="Its newest commits' authors and messages."),
        ),
        migrations.CreateModel(
            name="Comparison",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("old", models.PositiveIntegerField()),
                ("new", models.PositiveIntegerField()),
                (
                    "changed",
                    models.JSONField(default=list, help_text="Each file's names, status, line counts and patch."),
                ),
                (
                    "uncompared",
                    models.JSONField(default=list, help_text="The paths whose change may differ in any way."),
                ),
                ("gap", models.TextField(blank=True, help_text="Why those could not be compared.")),
                ("file_count", models.PositiveIntegerField(default=0, help_text="Changed and uncompared.")),
                (
                    "line_count",
                    models.PositiveIntegerField(help_text="Added and removed. Empty if any is uncompared.", null=True),
                ),
                ("retry_at", models.DateTimeField(help_text="Set if the cause of the gap may pass.", null=True)),
                (
                    "pull",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="comparisons",
                        to="pulls.pullrequest",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("pull", "new", "old"), name="one_comparison_per_pair")],
            },
        ),
        migrations.CreateModel(
            name="ReadMarks",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField()),
                ("paths", models.JSONField(default=list)),
                (
                    "is_complete",
                    models.BooleanField(default=False, help_text="The marks cover all that was new to them."),
                ),
                (
                    "is_signed",
                    models.BooleanField(default=False, help_text="They decided its drafts, or gave a verdict on it."),
                ),
                (
                    "pull",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="read_marks",
                        to="pulls.pullrequest",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "verbose_name": "read marks",
                "verbose_name_plural": "read marks",
                "constraints": [models.UniqueConstraint(fields=("pull", "user", "revision"), name="one_set_of_marks")],
            },
        ),
    ]
