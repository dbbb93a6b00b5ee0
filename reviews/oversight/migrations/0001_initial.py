import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "kind",
                    models.CharField(
                        choices=[("verify", "Verify"), ("reconcile", "Reconcile")],
                        max_length=10,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("origin", models.JSONField(help_text="Who asked, and by which route.")),
                ("requested_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
    ]
