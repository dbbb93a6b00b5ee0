import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0006_record_events"),
        ("pulls", "0037_deeper_reviews"),
    ]

    operations = [
        migrations.AddField(
            model_name="evaluation",
            name="depth",
            field=models.CharField(
                blank=True,
                db_default="single",
                default="",
                help_text="Empty: as each repository is set.",
                max_length=10,
            ),
        ),
        migrations.CreateModel(
            name="Ruling",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("seconds", models.FloatField(default=0)),
                ("calls", models.PositiveIntegerField(default=0)),
                ("input_tokens", models.PositiveBigIntegerField(default=0)),
                ("output_tokens", models.PositiveBigIntegerField(default=0)),
                (
                    "cost",
                    models.DecimalField(
                        decimal_places=10, help_text="Empty: it is not known.", max_digits=30, null=True
                    ),
                ),
                (
                    "setup",
                    models.CharField(
                        help_text="A hash of the judge, its server, its context and its prompt.", max_length=64
                    ),
                ),
                (
                    "answer",
                    models.ForeignKey(
                        db_index=False,
                        help_text="The pairs and the reasons, as JSON. Empty if it failed.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="audit.text",
                    ),
                ),
                (
                    "case",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rulings",
                        to="pulls.evaluationcase",
                    ),
                ),
                (
                    "error",
                    models.ForeignKey(
                        db_index=False,
                        help_text="Why its last try failed.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="audit.text",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("case", "setup"), name="one_ruling_per_judge")],
            },
        ),
    ]
