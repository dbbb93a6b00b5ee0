from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_work_that_was_due"), ("notices", "0008_override_alerts")]

    operations = [
        migrations.AddField(
            model_name="notice",
            name="is_taken",
            field=models.BooleanField(db_default=False, default=False, help_text="It was sent, or may have been."),
        ),
        migrations.RunSQL("UPDATE notices_notice SET is_taken = true WHERE due_at IS NULL"),
        migrations.RemoveIndex(model_name="notice", name="notices_due"),
        migrations.RemoveField(model_name="notice", name="due_at"),
    ]
