from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("pulls", "0020_shared_patches")]

    operations = [
        migrations.AddField(
            model_name="review",
            name="history_gap",
            field=models.TextField(
                blank=True, db_default="", default="", help_text="Why some of its commits were not checked for secrets."
            ),
        ),
    ]
