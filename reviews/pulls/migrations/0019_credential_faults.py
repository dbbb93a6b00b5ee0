import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("pulls", "0018_what_a_review_left_open"),
    ]

    operations = [
        migrations.AlterField(
            model_name="repository",
            name="absence",
            field=models.CharField(
                blank=True,
                choices=[
                    ("archived", "It is archived on the host."),
                    ("no-pulls", "It has pull requests switched off on the host."),
                    ("missing", "It has left the organisation, or the credential no longer sees it."),
                    ("excluded", "Its connection's patterns leave it out."),
                    ("removed", "Its connection was removed."),
                ],
                db_default="",
                default="",
                editable=False,
                help_text="Why the portal switched it off.",
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="repository",
            name="host_id",
            field=models.BigIntegerField(
                blank=True, editable=False, help_text="Empty until the host is asked.", null=True
            ),
        ),
        migrations.CreateModel(
            name="CredentialFault",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("need", models.CharField(help_text="What the credential was refused for.", max_length=20)),
                ("problem", models.TextField()),
                ("seen_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("is_announced", models.BooleanField(default=False)),
                (
                    "connection",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="pulls.connection",
                    ),
                ),
                (
                    "repository",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="pulls.repository",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            ("connection__isnull", True), ("repository__isnull", True), _connector="XOR"
                        ),
                        name="a_credential_has_one_holder",
                    ),
                    models.UniqueConstraint(fields=("connection", "need"), name="one_fault_per_connection"),
                    models.UniqueConstraint(fields=("repository", "need"), name="one_fault_per_repository"),
                ],
            },
        ),
    ]
