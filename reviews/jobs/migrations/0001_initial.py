from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=20)),
                ("subject", models.CharField(max_length=50)),
                (
                    "line",
                    models.CharField(db_index=True, help_text="Jobs in one line run one at a time.", max_length=80),
                ),
                ("rank", models.PositiveSmallIntegerField(help_text="In a line, the lowest goes first.")),
                ("lane", models.CharField(max_length=10)),
                ("owner", models.TextField(help_text="Whose work it is. Owners take turns.")),
                ("due_at", models.DateTimeField(db_index=True)),
                ("sent_at", models.DateTimeField(help_text="When Celery was last given a message for it.", null=True)),
                ("leased_until", models.DateTimeField(help_text="Until then a chores worker has it.", null=True)),
                ("version", models.PositiveBigIntegerField(db_default=0, default=0, help_text="Counts each change.")),
                (
                    "delays",
                    models.PositiveIntegerField(db_default=0, default=0, help_text="How often in a row it has failed."),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("kind", "subject"), name="one_job_per_subject")],
            },
        ),
    ]
