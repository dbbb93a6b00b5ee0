from django.db import migrations, models

# Each run of reviews on one head and base is a revision. A pull request that has moved on since has one more.
NUMBER_REVISIONS = """
WITH targets AS (
    SELECT review.id, review.pull_id, review.created_at,
           review.head_sha || ' ' || coalesce(nullif(review.base_ref, ''), pull.base_ref) AS target
    FROM pulls_review review JOIN pulls_pullrequest pull ON pull.id = review.pull_id
), steps AS (
    SELECT *, target IS DISTINCT FROM lag(target) OVER (PARTITION BY pull_id ORDER BY created_at, id) AS is_new
    FROM targets
), numbered AS (
    SELECT id, count(*) FILTER (WHERE is_new) OVER (PARTITION BY pull_id ORDER BY created_at, id) AS number FROM steps
)
UPDATE pulls_review review SET revision = number FROM numbered WHERE numbered.id = review.id AND number > 1;

WITH newest AS (
    SELECT DISTINCT ON (pull_id) pull_id, revision, head_sha, base_ref FROM pulls_review ORDER BY pull_id, revision DESC
), numbered AS (
    SELECT pull.id, newest.revision + (newest.head_sha <> pull.head_sha OR newest.base_ref NOT IN ('', pull.base_ref))::int
           AS number
    FROM newest JOIN pulls_pullrequest pull ON pull.id = newest.pull_id
)
UPDATE pulls_pullrequest pull SET revision = numbered.number FROM numbered
WHERE numbered.id = pull.id AND numbered.number > 1;

ALTER TABLE pulls_override DISABLE TRIGGER append_only;
UPDATE pulls_override override SET revision = coalesce((
    SELECT revision FROM pulls_review review
    WHERE review.pull_id = override.pull_id AND review.head_sha = override.head_sha
      AND review.base_ref IN ('', override.base_ref)
    ORDER BY review.created_at > override.created_at, revision DESC LIMIT 1
), 0);
SET CONSTRAINTS ALL IMMEDIATE;
ALTER TABLE pulls_override ENABLE TRIGGER append_only;
"""
# A draft that was dismissed, or that a later review took over, must not come back. One that has lapsed still counts.
SET_ASIDE_OLD_DRAFTS = """
UPDATE pulls_pullrequest pull SET drafts_taken_up = taken.ids
FROM (
    SELECT review.pull_id, array_agg(proposal.id) AS ids
    FROM pulls_review review
    JOIN approvals_approval approval ON approval.thread = review.id::text
    JOIN approvals_proposal proposal ON proposal.approval_id = approval.id AND proposal.supersedes_id IS NULL
    JOIN pulls_pullrequest its_pull ON its_pull.id = review.pull_id
    WHERE review.status IN ('stale', 'cancelled', 'expired', 'failed') AND NOT review.has_lapsed AND (
        its_pull.state = 'merged'
        OR review.status = 'expired' AND approval.severities ?| ARRAY['critical', 'major']
        OR EXISTS (
            SELECT FROM pulls_review later WHERE later.pull_id = review.pull_id AND later.created_at > review.created_at
              AND (later.approval_id IS NOT NULL OR later.status IN ('posted', 'clean', 'rejected'))
        )
    )
    GROUP BY review.pull_id
) taken WHERE taken.pull_id = pull.id
"""
MARK_DRAFTS = "UPDATE pulls_pullrequest SET is_draft = true WHERE skip_reason = 'skipped_draft' AND state = 'open'"
# Lists show these until each gate has been worked out again.
RENAME_REASONS = """
UPDATE pulls_gate SET reason = CASE WHEN reason IN ('skipped_draft', 'draft_needs_sign_off') THEN 'draft' ELSE 'not_reviewed' END
WHERE reason IN (
    'skipped_draft', 'draft_needs_sign_off', 'skipped_needs_sign_off', 'unanalysed',
    'skipped', 'skipped_bot', 'skipped_inactive', 'skipped_backlog'
)
"""


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0010_exemptions"),
        ("pulls", "0027_safer_defaults"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="review",
            name="one_review_under_way_per_head",
        ),
        migrations.AddField(
            model_name="review",
            name="is_carried",
            field=models.BooleanField(
                db_default=False, default=False, help_text="A follow-up on a revision to which an approval was carried."
            ),
        ),
        migrations.AlterField(
            model_name="pullrequest",
            name="skip_reason",
            field=models.CharField(
                blank=True,
                choices=[
                    ("skipped_draft", "Draft"),
                    ("skipped_on_request", "On Request"),
                    ("skipped_inactive", "Inactive"),
                    ("skipped_unlabelled", "Unlabelled"),
                    ("skipped_bot", "Bot"),
                ],
                help_text="Why they do not.",
                max_length=30,
            ),
        ),
        migrations.RunSQL(
            [NUMBER_REVISIONS, SET_ASIDE_OLD_DRAFTS, MARK_DRAFTS, RENAME_REASONS], migrations.RunSQL.noop
        ),
        migrations.AddConstraint(
            model_name="review",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("is_follow_up", False), ("status__in", ["queued", "drafting", "waiting", "posting"])
                ),
                fields=("pull", "revision", "head_sha"),
                name="one_review_under_way_per_revision",
            ),
        ),
    ]
