import django.contrib.postgres.fields
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0014_unasked"),
        ("notices", "0010_branch_alerts"),
        ("pulls", "0037_deeper_reviews"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="AuthorAlert",
            fields=[
                (
                    "review",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="alert",
                        serialize=False,
                        to="pulls.review",
                    ),
                ),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="notice",
            name="one_test_at_a_time",
        ),
        migrations.AlterField(
            model_name="notice",
            name="occasion",
            field=models.CharField(
                blank=True,
                choices=[
                    ("opened", "An approval opens"),
                    ("assigned", "An approval is assigned to me"),
                    ("expiring", "An approval is about to expire"),
                    ("escalated", "An approval escalates to seniors"),
                    ("own_review", "A review of my own draft pull request is ready, or has failed"),
                    ("overridden", "Another senior lets a pull request through (seniors)"),
                    ("budget", "A team's budget is nearly spent, or spent"),
                    ("audit", "The audit log fails a check (auditors and admins)"),
                    (
                        "branch",
                        "A gate stops being enforced, or a branch is force-pushed or deleted (auditors and admins)",
                    ),
                    ("credential", "A code host refuses a credential (admins)"),
                ],
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="subscription",
            name="muted",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(
                    choices=[
                        ("opened", "An approval opens"),
                        ("assigned", "An approval is assigned to me"),
                        ("expiring", "An approval is about to expire"),
                        ("escalated", "An approval escalates to seniors"),
                        ("own_review", "A review of my own draft pull request is ready, or has failed"),
                        ("overridden", "Another senior lets a pull request through (seniors)"),
                        ("budget", "A team's budget is nearly spent, or spent"),
                        ("audit", "The audit log fails a check (auditors and admins)"),
                        (
                            "branch",
                            "A gate stops being enforced, or a branch is force-pushed or deleted (auditors and admins)",
                        ),
                        ("credential", "A code host refuses a credential (admins)"),
                    ],
                    max_length=10,
                ),
                default=list,
                size=None,
            ),
        ),
        migrations.AddField(
            model_name="notice",
            name="author_alert",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="notices.authoralert"
            ),
        ),
        migrations.AddConstraint(
            model_name="notice",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("approval", None),
                    ("audit_alert", None),
                    ("author_alert", None),
                    ("budget_alert", None),
                    ("credential_fault", None),
                    ("override_alert", None),
                    ("passkey_change", None),
                ),
                fields=("user", "channel"),
                name="one_test_at_a_time",
            ),
        ),
    ]
