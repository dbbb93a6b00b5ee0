from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("releases", "0001_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="closure",
            name="how",
            field=models.CharField(
                choices=[
                    ("reviewed", "Reviewed after the fact"),
                    ("explained", "Explained"),
                    ("overridden", "Explained when it was let through"),
                    ("merged", "Reported late as a merge that was approved"),
                ],
                max_length=10,
            ),
        ),
    ]
