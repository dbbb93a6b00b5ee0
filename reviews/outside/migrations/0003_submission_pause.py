from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("outside", "0002_append_only"),
    ]

    operations = [
        migrations.AddField(
            model_name="submission",
            name="pause",
            field=models.CharField(
                db_default="", default="", help_text="A later one for it replaces this.", max_length=300
            ),
        ),
    ]
