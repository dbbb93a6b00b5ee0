from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("pulls", "0024_replies_as_they_stand"),
    ]

    operations = [
        migrations.AddField(
            model_name="connection",
            name="host_id",
            field=models.BigIntegerField(editable=False, help_text="Empty until a discovery at this URL.", null=True),
        ),
    ]
