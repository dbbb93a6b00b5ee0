from typing import Any

import django.db.models.deletion
from django.db import migrations, models

# Neither statement sorts or hashes the patches, so each holds one at a time.
SHARE = """
INSERT INTO pulls_storedpatch (pull_id, digest, text)
SELECT (SELECT pull_id FROM pulls_review WHERE id = review_id), sha256(convert_to(patch, 'UTF8')), patch
FROM pulls_difffile WHERE patch <> ''
ON CONFLICT DO NOTHING;

UPDATE pulls_difffile SET patch = '', stored_id = (
    SELECT id FROM pulls_storedpatch
    WHERE pull_id = (SELECT pull_id FROM pulls_review WHERE id = review_id)
    AND digest = (SELECT sha256(convert_to(patch, 'UTF8')))
) WHERE patch <> ''
"""
UNSHARE = "UPDATE pulls_difffile SET patch = text FROM pulls_storedpatch WHERE pulls_storedpatch.id = stored_id"


def pull(**options: Any) -> models.ForeignKey:
    return models.ForeignKey(
        "pulls.pullrequest", django.db.models.deletion.CASCADE, related_name="patches", db_index=False, **options
    )


def stored(**options: Any) -> models.ForeignKey:
    return models.ForeignKey(
        "pulls.storedpatch",
        django.db.models.deletion.DO_NOTHING,
        null=True,
        related_name="files",
        help_text="Until purged.",
        **options,
    )


class Migration(migrations.Migration):
    dependencies = [("pulls", "0019_credential_faults")]

    # The foreign keys come last, since PostgreSQL would queue a check in memory for every row.
    operations = [
        migrations.CreateModel(
            name="StoredPatch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.BinaryField(help_text="SHA-256 of the text.")),
                ("text", models.TextField()),
                ("pull", pull(db_constraint=False)),
            ],
            options={
                "verbose_name_plural": "stored patches",
                "constraints": [models.UniqueConstraint(fields=("pull", "digest"), name="one_copy_of_a_patch")],
            },
        ),
        migrations.AddField("difffile", "stored", stored(db_constraint=False, db_index=False)),
        migrations.RunSQL(SHARE, UNSHARE),
        migrations.RemoveField("difffile", "patch"),
        migrations.AlterField("difffile", "stored", stored()),
        migrations.AlterField("storedpatch", "pull", pull()),
    ]
