from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0013_deeper_reviews"),
    ]

    operations = [
        migrations.AlterField(
            model_name="approval",
            name="status",
            field=models.CharField(
                choices=[
                    ("pending", "Pending"),
                    ("decided", "Decided"),
                    ("expired", "Expired"),
                    ("stale", "Stale"),
                    ("cancelled", "Cancelled"),
                    ("unasked", "Unasked"),
                    ("replaced", "Replaced"),
                ],
                default="pending",
                max_length=10,
            ),
        ),
    ]
