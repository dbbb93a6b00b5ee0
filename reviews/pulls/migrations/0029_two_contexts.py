import django.contrib.postgres.fields
from django.db import migrations, models

# `sent` held a commit, a state, an address and words, and then the same for a merge queue's commit.
KEEP_WHAT_WAS_SENT = """
UPDATE pulls_gate SET statuses = jsonb_build_array(jsonb_build_object(
    'sha', split_part(sent, ' ', 1), 'context', 'countersign', 'is_queued', false,
    'status', jsonb_build_object(
        'state', split_part(sent, ' ', 2), 'url', split_part(sent, ' ', 3),
        'description', regexp_replace(sent, '^([^ ]* ){3}| [0-9a-f]{40,64} .*$', '', 'g')
    )
)) WHERE sent <> ''
"""
MARK_DUE = """
INSERT INTO pulls_gate (pull_id, due_at, changed_at, reason, queue_sha, delays, error)
SELECT pull.id, now(), now(), '', '', 0, ''
FROM pulls_pullrequest pull JOIN pulls_repository repository ON repository.id = pull.repository_id
WHERE pull.state = 'open' AND repository.gate <> 'off'
ON CONFLICT (pull_id) DO UPDATE SET due_at = excluded.due_at, changed_at = excluded.changed_at
"""


class Migration(migrations.Migration):
    dependencies = [
        ("pulls", "0028_number_revisions"),
    ]

    operations = [
        migrations.AddField(
            model_name="gate",
            name="approved_by",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(max_length=200),
                db_default=[],
                default=list,
                help_text="For lists.",
                size=None,
            ),
        ),
        migrations.AddField(
            model_name="gate",
            name="base_seen",
            field=models.TextField(
                blank=True, db_default="", help_text="Its revision and base's tip, as last compared."
            ),
        ),
        migrations.AddField(
            model_name="gate",
            name="confirmed_at",
            field=models.DateTimeField(help_text="When the host was known to have them. Empty if in doubt.", null=True),
        ),
        migrations.AddField(
            model_name="gate",
            name="rank",
            field=models.PositiveSmallIntegerField(
                choices=[(0, "Own Change"), (1, "Own Change Opens"), (2, "Bulk"), (3, "Bulk Opens")],
                db_default=2,
                default=2,
            ),
        ),
        migrations.AddField(
            model_name="gate",
            name="recovered_review",
            field=models.TextField(blank=True, db_default="", help_text="The host's id of a block found then."),
        ),
        migrations.AddField(
            model_name="gate",
            name="restore_seen",
            field=models.DateTimeField(help_text="The last restore after which the host was read.", null=True),
        ),
        migrations.AddField(
            model_name="gate",
            name="statuses",
            field=models.JSONField(
                db_default=[], default=list, help_text="Those that it answers for, as last written."
            ),
        ),
        migrations.RunSQL(KEEP_WHAT_WAS_SENT, migrations.RunSQL.noop),
        migrations.RemoveField(model_name="gate", name="sent"),
        migrations.RunSQL(MARK_DUE, migrations.RunSQL.noop),
    ]
