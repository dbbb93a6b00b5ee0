import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("pulls", "0040_former_accounts"),
    ]

    operations = [
        migrations.CreateModel(
            name="Rehearsal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=32, unique=True)),
                ("base", models.TextField(help_text="The branch that it is merged into.")),
                (
                    "number",
                    models.PositiveBigIntegerField(help_text="Of its pull request, once the host has said.", null=True),
                ),
                (
                    "commits",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=64),
                        default=list,
                        help_text="Each adds only one of its files.",
                        size=None,
                    ),
                ),
                (
                    "commit_awaited_until",
                    models.DateTimeField(help_text="Set while the host makes a commit for it.", null=True),
                ),
                ("has_ended", models.BooleanField(default=False, help_text="Whether its outcome is in the log.")),
                (
                    "is_tidy",
                    models.BooleanField(
                        default=False, help_text="Whether all that it may remove is gone from the host."
                    ),
                ),
                (
                    "repository",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="rehearsals", to="pulls.repository"
                    ),
                ),
            ],
        ),
    ]
