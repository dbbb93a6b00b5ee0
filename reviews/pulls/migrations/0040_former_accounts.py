from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("pulls", "0039_deep_is_inherited"),
    ]

    operations = [
        migrations.AddField(
            model_name="repository",
            name="former_accounts",
            field=models.TextField(
                blank=True, db_default="", default="", editable=False, help_text="Who we were there, and until when."
            ),
        ),
    ]
