from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("pulls", "0041_rehearsals"),
    ]

    operations = [
        migrations.AddField(
            model_name="comparison",
            name="removed_count",
            field=models.PositiveIntegerField(help_text="How many of those lines were removed.", null=True),
        ),
    ]
