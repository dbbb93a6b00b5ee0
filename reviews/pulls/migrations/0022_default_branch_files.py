from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("pulls", "0021_history_gap")]

    operations = [
        migrations.AddField(
            model_name="basefiles",
            name="default_at",
            field=models.DateTimeField(help_text="When it was last seen as the default branch's tip.", null=True),
        ),
        migrations.RemoveIndex(model_name="basefiles", name="base_files_by_age"),
        migrations.AddIndex(
            model_name="basefiles",
            index=models.Index(fields=["repository", "default_at"], name="base_files_of_default_branch"),
        ),
    ]
