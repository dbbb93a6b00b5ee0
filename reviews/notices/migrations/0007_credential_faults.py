import django.contrib.postgres.fields
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0008_passkeys"),
        ("notices", "0006_passkeys"),
        ("pulls", "0019_credential_faults"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="notice",
            name="one_test_at_a_time",
        ),
        migrations.AddField(
            model_name="notice",
            name="credential_fault",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="pulls.credentialfault"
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
                    ("budget", "A team's budget is nearly spent, or spent"),
                    ("audit", "The audit log fails a check (auditors and admins)"),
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
                        ("budget", "A team's budget is nearly spent, or spent"),
                        ("audit", "The audit log fails a check (auditors and admins)"),
                        ("credential", "A code host refuses a credential (admins)"),
                    ],
                    max_length=10,
                ),
                default=list,
                size=None,
            ),
        ),
        migrations.AddConstraint(
            model_name="notice",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("approval", None),
                    ("audit_alert", None),
                    ("budget_alert", None),
                    ("credential_fault", None),
                    ("passkey_change", None),
                ),
                fields=("user", "channel"),
                name="one_test_at_a_time",
            ),
        ),
    ]
