import django.contrib.postgres.fields
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("notices", "0009_taken_notices"),
    ]

    operations = [
        migrations.AddField(
            model_name="auditalert",
            name="first_seq",
            field=models.BigIntegerField(
                help_text="The entries of its type from here on were told with it.", null=True
            ),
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
    ]
