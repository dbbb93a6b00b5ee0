from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("pulls", "0035_after_the_fact"),
    ]

    operations = [
        migrations.AlterField(
            model_name="connection",
            name="gate",
            field=models.CharField(
                choices=[
                    ("off", "Off"),
                    ("findings", "Until its findings are decided, and a risky one is approved"),
                    ("sign-off", "Until a lead who did not contribute approves it"),
                ],
                default="sign-off",
                help_text="It stays off in a repository where the credential cannot write commit statuses.",
                max_length=10,
                verbose_name="merge gate",
            ),
        ),
        migrations.AlterField(
            model_name="repository",
            name="gate",
            field=models.CharField(
                choices=[
                    ("off", "Off"),
                    ("findings", "Until its findings are decided, and a risky one is approved"),
                    ("sign-off", "Until a lead who did not contribute approves it"),
                ],
                default="off",
                help_text="Have the host require the commit status “countersign/BASE”, such as “countersign/main”. A change is risky if a serious finding is open, if nothing read some of its code, or if it edits the review's own files.",
                max_length=10,
                verbose_name="merge gate",
            ),
        ),
    ]
