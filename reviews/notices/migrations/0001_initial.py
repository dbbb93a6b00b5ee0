import django.contrib.postgres.fields
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("approvals", "0002_append_only"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Announced",
            fields=[
                (
                    "approval",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="announced",
                        serialize=False,
                        to="approvals.approval",
                    ),
                ),
                ("team_id", models.BigIntegerField(default=0)),
                ("assignee_id", models.BigIntegerField(default=0, help_text="0: nobody.")),
                ("digest", models.CharField(blank=True, max_length=64)),
                ("escalated_at", models.DateTimeField(null=True)),
                ("remind_at", models.DateTimeField(help_text="Empty once the reminder is out.", null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("channel", models.CharField(choices=[("email", "Email"), ("chat", "Chat")], max_length=5)),
                (
                    "occasion",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("opened", "An approval opens"),
                            ("assigned", "An approval is assigned to me"),
                            ("expiring", "An approval is about to expire"),
                            ("escalated", "An approval escalates to seniors"),
                        ],
                        max_length=10,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "due_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="Empty once a sender has taken it.", null=True
                    ),
                ),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                (
                    "approval",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="approvals.approval",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notices",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("due_at__isnull", False)), fields=["channel", "due_at"], name="notices_due"
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("approval", "user", "channel", "occasion"), name="one_notice_per_occasion"
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("approval", None)), fields=("user", "channel"), name="one_test_at_a_time"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Subscription",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("channel", models.CharField(choices=[("email", "Email"), ("chat", "Chat")], max_length=5)),
                (
                    "muted",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(
                            choices=[
                                ("opened", "An approval opens"),
                                ("assigned", "An approval is assigned to me"),
                                ("expiring", "An approval is about to expire"),
                                ("escalated", "An approval escalates to seniors"),
                            ],
                            max_length=10,
                        ),
                        default=list,
                        size=None,
                    ),
                ),
                (
                    "service",
                    models.CharField(blank=True, help_text="Whose webhook it is: Slack or Teams.", max_length=10),
                ),
                ("sealed_webhook", models.TextField(blank=True)),
                ("tried_at", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True, help_text="Why the last attempt failed.")),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="subscriptions",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("user", "channel"), name="one_subscription_per_channel")
                ],
            },
        ),
    ]
