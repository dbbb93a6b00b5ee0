from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("teams", "0011_typed_logins"),
    ]

    operations = [
        migrations.AlterField(
            model_name="apitoken",
            name="scope",
            field=models.CharField(
                blank=True,
                choices=[
                    ("read", "Read"),
                    ("upload", "Upload findings"),
                    ("check", "Check commits"),
                    ("decide", "Read and decide"),
                ],
                db_default="",
                default="",
                max_length=10,
            ),
        ),
    ]
