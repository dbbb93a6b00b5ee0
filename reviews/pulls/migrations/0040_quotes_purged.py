from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0014_unasked"),
        ("pulls", "0039_deep_is_inherited"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="review",
            name="reviews_with_diffs",
        ),
        migrations.AddField(
            model_name="review",
            name="quotes_purged",
            field=models.BooleanField(
                db_default=False, default=False, help_text="Retention has also deleted what the model said of the code."
            ),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(
                condition=models.Q(("quotes_purged", False)), fields=["ended_at"], name="reviews_with_quotes"
            ),
        ),
    ]
