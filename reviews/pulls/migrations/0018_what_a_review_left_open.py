from django.db import migrations, models

COUNT_UNCHECKED_FILES = """
    UPDATE pulls_review review SET unchecked_files = counted.files
    FROM (
        SELECT review_id, count(*) AS files FROM pulls_difffile WHERE strpos(reason, ' did not run: ') > 0 GROUP BY review_id
    ) counted
    WHERE counted.review_id = review.id
"""

# Two of the notes say whether findings were open. For the others, the log has each finding's state at the time.
MARK_FINDINGS_LEFT_OPEN = """
    UPDATE pulls_review review SET left_findings_open = true
    WHERE status = 'clean' AND note <> 'Nothing was found to propose.' AND (
        note = 'Nothing new was found to propose.' OR EXISTS (
            SELECT FROM pulls_postedfinding finding
            WHERE finding.pull_id = review.pull_id AND finding.posted_at <= review.ended_at AND coalesce((
                SELECT line::json #>> '{facts,after}' FROM audit_entry
                WHERE type = 'finding.changed' AND audit_entry.review = finding.review_id::text
                  AND CASE WHEN type = 'finding.changed' THEN line::json #>> '{facts,proposal}' END = finding.proposal_id::text
                  AND seq < (SELECT max(seq) FROM audit_entry ending WHERE ending.type = 'review.ended' AND ending.review = review.id::text)
                ORDER BY seq DESC LIMIT 1
            ), 'open') NOT IN ('fixed', 'dropped')
        )
    )
"""


class Migration(migrations.Migration):
    dependencies = [("audit", "0003_witnesses_and_events"), ("pulls", "0017_model_profile_names")]

    operations = [
        migrations.AddField(
            model_name="review",
            name="unchecked_files",
            field=models.PositiveIntegerField(db_default=0, default=0, help_text="An analyser gave up on these."),
        ),
        migrations.AddField(
            model_name="review",
            name="left_findings_open",
            field=models.BooleanField(
                db_default=False, default=False, help_text="It ended clean while earlier findings were open."
            ),
        ),
        migrations.RunSQL([COUNT_UNCHECKED_FILES, MARK_FINDINGS_LEFT_OPEN], migrations.RunSQL.noop),
    ]
