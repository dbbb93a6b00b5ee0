import django.contrib.postgres.fields
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

from reviews.audit.protection import append_only


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("audit", "0006_record_events"),
        ("pulls", "0035_after_the_fact"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Record",
            fields=[
                (
                    "repository",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="record",
                        serialize=False,
                        to="pulls.repository",
                    ),
                ),
                ("default_branch", models.TextField(blank=True)),
                (
                    "complete_until",
                    models.DateTimeField(help_text="All that had landed by then is on record.", null=True),
                ),
                ("error", models.TextField(blank=True, help_text="Why the last look failed.")),
                ("heads_seen", models.CharField(blank=True, help_text="A hash of every branch's tip.", max_length=64)),
                (
                    "unprotected",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        help_text="The other branches. Empty until first asked.",
                        null=True,
                        size=None,
                    ),
                ),
                ("protection_due_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "protection_error",
                    models.TextField(blank=True, help_text="Why the host did not list its protected branches."),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Landing",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("branch", models.TextField()),
                ("base_sha", models.CharField(blank=True, help_text="Empty if it begins a history.", max_length=64)),
                ("head_sha", models.CharField(max_length=64)),
                ("outcome", models.CharField(help_text="A merge's, or direct_push, or altered.", max_length=20)),
                (
                    "is_exception",
                    models.BooleanField(help_text="It did not meet a gate, and passes only once it is closed."),
                ),
                ("number", models.PositiveBigIntegerField(help_text="Of its pull request.", null=True)),
                ("approved_by", models.JSONField(default=list, help_text="Who approved what landed, before it did.")),
                ("contributors", models.JSONField(default=list, help_text="Their names.")),
                (
                    "pushed_by",
                    models.CharField(blank=True, help_text="Who pushed or merged, if the host tells.", max_length=300),
                ),
                (
                    "ci",
                    models.CharField(default="none", help_text="As it stood when this was recorded.", max_length=10),
                ),
                (
                    "issues",
                    models.JSONField(default=list, help_text="Those that its pull request or its commits name."),
                ),
                (
                    "displaced",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=64),
                        default=list,
                        help_text="Commits that were on record before it, in that order, and that it holds on a second parent.",
                        size=None,
                    ),
                ),
                ("recorded_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "merge",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="landings",
                        to="pulls.merge",
                    ),
                ),
                (
                    "pull",
                    models.ForeignKey(
                        help_text="Where an exception is reviewed.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="landings",
                        to="pulls.pullrequest",
                    ),
                ),
                (
                    "repository",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="landings",
                        to="pulls.repository",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LandedCommit",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("sha", models.CharField(max_length=64)),
                ("parent", models.CharField(blank=True, help_text="Its first.", max_length=64)),
                ("author", models.CharField(blank=True, help_text="As the commit says.", max_length=300)),
                ("committed_at", models.DateTimeField(help_text="As the commit says.")),
                (
                    "repository",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="commits",
                        to="pulls.repository",
                    ),
                ),
                (
                    "subject",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="audit.text"
                    ),
                ),
                (
                    "landing",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="commits", to="releases.landing"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Closure",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "how",
                    models.CharField(
                        choices=[
                            ("reviewed", "Reviewed after the fact"),
                            ("explained", "Explained"),
                            ("overridden", "Explained when it was let through"),
                        ],
                        max_length=10,
                    ),
                ),
                ("closed_by", models.JSONField(help_text="User names, at the time.")),
                (
                    "is_independent",
                    models.BooleanField(help_text="False where the repository lets authors decide, and one did."),
                ),
                (
                    "passkey",
                    models.CharField(
                        blank=True,
                        db_default="",
                        default="",
                        help_text="The fingerprint of the passkey that signed it, if one did. The signature is in its entry.",
                        max_length=32,
                    ),
                ),
                ("closed_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "reason",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="audit.text",
                    ),
                ),
                (
                    "review",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="pulls.review"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        help_text="Who explained it.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "landing",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT, related_name="closure", to="releases.landing"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="RecordedBranch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                (
                    "start",
                    models.CharField(help_text="Every first-parent commit after this one is on record.", max_length=64),
                ),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("tip", models.CharField(help_text="As far as it is on record.", max_length=64)),
                ("is_deleted", models.BooleanField(default=False)),
                (
                    "unsettled_tip",
                    models.CharField(blank=True, help_text="The host may yet explain what led to it.", max_length=64),
                ),
                ("unsettled_since", models.DateTimeField(null=True)),
                (
                    "is_enforced",
                    models.BooleanField(help_text="Whether the host requires our status. Empty if unknown.", null=True),
                ),
                ("advice", models.TextField(blank=True, help_text="What to switch on.")),
                ("enforcement_read_at", models.DateTimeField(help_text="Empty while the gate is off.", null=True)),
                (
                    "repository",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="branches",
                        to="pulls.repository",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.AddIndex(
            model_name="landing",
            index=models.Index(
                condition=models.Q(("is_exception", True)), fields=["repository", "recorded_at"], name="exceptions"
            ),
        ),
        migrations.AddConstraint(
            model_name="landedcommit",
            constraint=models.UniqueConstraint(fields=("repository", "sha"), name="one_row_per_commit"),
        ),
        migrations.AddConstraint(
            model_name="recordedbranch",
            constraint=models.UniqueConstraint(fields=("repository", "name"), name="one_record_per_branch"),
        ),
        append_only("releases_landing"),
        append_only("releases_landedcommit"),
        append_only("releases_closure"),
    ]
