from django.db import migrations, models

NAME_JOBS = """
    UPDATE approvals_approval SET on_settled = CASE kind WHEN 'reply' THEN 'answer_settled' ELSE 'review' END
    WHERE status = 'pending' AND on_settled <> ''
"""


class Migration(migrations.Migration):
    dependencies = [("approvals", "0011_barred_contributors")]

    operations = [
        migrations.AlterField(
            model_name="approval",
            name="on_settled",
            field=models.CharField(blank=True, help_text="The kind of job that is then due.", max_length=100),
        ),
        migrations.RunSQL(NAME_JOBS),
    ]
