import django.contrib.postgres.fields
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("pulls", "0022_default_branch_files")]

    operations = [
        migrations.AddField(
            model_name="gate",
            name="queued_behind",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.PositiveBigIntegerField(),
                db_default=[],
                default=list,
                help_text="The others that this commit holds.",
            ),
        ),
        migrations.AddField(
            model_name="gate",
            name="lost_from",
            field=models.TextField(blank=True, db_default="", help_text="The last pipeline seen to lack the status."),
        ),
    ]
