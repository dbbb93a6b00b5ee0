import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0012_settled_jobs"),
        ("audit", "0006_record_events"),
    ]

    operations = [
        migrations.AddField(
            model_name="proposal",
            name="citations",
            field=models.ForeignKey(
                db_index=False,
                help_text="The code that it quotes, as JSON. Shown like the note.",
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="audit.text",
            ),
        ),
    ]
