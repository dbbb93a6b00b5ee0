from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("pulls", "0034_signed_revisions"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="pullrequest",
            name="one_pull_per_number",
        ),
        migrations.AddField(
            model_name="pullrequest",
            name="landed_as",
            field=models.CharField(
                blank=True, db_default="", default="", help_text="With the number 0.", max_length=64
            ),
        ),
        migrations.AddField(
            model_name="repository",
            name="first_tips",
            field=models.JSONField(
                db_default={},
                default=dict,
                editable=False,
                help_text="Of its default and protected branches, when connected.",
            ),
        ),
        migrations.AddField(
            model_name="review",
            name="is_after_the_fact",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="Of what landed unapproved. Its approval closes that exception.",
            ),
        ),
        migrations.AlterField(
            model_name="review",
            name="status",
            field=models.CharField(
                choices=[
                    ("queued", "Queued"),
                    ("drafting", "Drafting"),
                    ("waiting", "Waiting"),
                    ("posting", "Posting"),
                    ("posted", "Posted"),
                    ("signed", "Signed"),
                    ("clean", "Clean"),
                    ("rejected", "Rejected"),
                    ("expired", "Expired"),
                    ("stale", "Stale"),
                    ("cancelled", "Cancelled"),
                    ("failed", "Failed"),
                ],
                default="queued",
                max_length=10,
            ),
        ),
        migrations.AddConstraint(
            model_name="pullrequest",
            constraint=models.UniqueConstraint(
                fields=("repository", "number", "landed_as"), name="one_pull_per_number"
            ),
        ),
    ]
