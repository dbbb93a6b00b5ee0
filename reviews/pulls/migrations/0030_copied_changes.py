import django.contrib.postgres.fields
import django.contrib.postgres.indexes
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("pulls", "0029_two_contexts"),
    ]

    operations = [
        migrations.AddField(
            model_name="revision",
            name="edits",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(max_length=32),
                db_default=[],
                default=list,
                help_text="A hash of each file's changed lines.",
                size=None,
            ),
        ),
        migrations.AddIndex(
            model_name="revision",
            index=django.contrib.postgres.indexes.GinIndex(fields=["edits"], name="revisions_by_edit"),
        ),
    ]
