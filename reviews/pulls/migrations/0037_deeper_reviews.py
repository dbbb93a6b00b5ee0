from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("pulls", "0036_gate_label"),
    ]

    operations = [
        migrations.AddField(
            model_name="repository",
            name="deep",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="Five specialist passes follow the model's first look. Each is at least one more call.",
                verbose_name="deep review",
            ),
        ),
        migrations.AddField(
            model_name="repository",
            name="deep_paths",
            field=models.TextField(
                blank=True,
                db_default="",
                default="",
                help_text="Gitignore syntax. A change to one of these gets the specialist passes.",
                max_length=20000,
                verbose_name="paths for a deep review",
            ),
        ),
        migrations.AddField(
            model_name="review",
            name="deep_scope",
            field=models.CharField(
                blank=True,
                db_default="",
                default="",
                help_text="Tells what the specialists read, if deep.",
                max_length=12,
            ),
        ),
        migrations.AddField(
            model_name="review",
            name="is_deep_by_request",
            field=models.BooleanField(db_default=False, default=False, help_text="A lead asked, for all paths."),
        ),
        migrations.AddField(
            model_name="review",
            name="is_for_author",
            field=models.BooleanField(
                db_default=False, default=False, help_text="Its drafts go to the author, and no lead is asked yet."
            ),
        ),
        migrations.AddField(
            model_name="review",
            name="issues",
            field=models.JSONField(
                db_default=[], default=list, help_text="Those that it closes, as the model was told."
            ),
        ),
        migrations.AddField(
            model_name="review",
            name="passes",
            field=models.JSONField(
                db_default={},
                default=dict,
                help_text="Those that were due after the first look, and whether each finished.",
            ),
        ),
        migrations.AddField(
            model_name="teamdefaults",
            name="deep",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="Five specialist passes follow the model's first look. Each is at least one more call.",
                verbose_name="deep review",
            ),
        ),
        migrations.AddField(
            model_name="teamdefaults",
            name="deep_paths",
            field=models.TextField(
                blank=True,
                db_default="",
                default="",
                help_text="Gitignore syntax. A change to one of these gets the specialist passes.",
                max_length=20000,
                verbose_name="paths for a deep review",
            ),
        ),
    ]
