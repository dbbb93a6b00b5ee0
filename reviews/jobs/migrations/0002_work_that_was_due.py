from django.db import migrations

TAKE_OVER = """
WITH pull AS (
    SELECT pull.id, repository_id, api_url, team_id || ' ' || api_url AS owner
    FROM pulls_pullrequest pull JOIN pulls_repository repository ON repository.id = repository_id
), answer AS (
    SELECT answer.*, pull.owner FROM pulls_answer answer
    JOIN pulls_postedfinding finding ON finding.id = finding_id JOIN pull ON pull.id = finding.pull_id
), work (kind, subject, lane, owner, due_at, delays, line, rank) AS (
    SELECT 'review', review.id::text, CASE WHEN review.status IN ('queued', 'drafting') THEN 'drafts' ELSE 'posts' END,
           owner, coalesce(due_at, settled_at), delays, NULL, 0
    FROM pulls_review review JOIN pull ON pull.id = pull_id
    LEFT JOIN approvals_approval approval ON approval.id = approval_id AND review.status = 'waiting'
UNION ALL
    SELECT 'gate', pull_id::text, 'posts', owner, due_at, delays, 'gates:' || repository_id, rank + (rank > 1)::int
    FROM pulls_gate JOIN pull ON pull.id = pull_id
UNION ALL
    SELECT 'examination', pull_id || ' ' || number, 'chores', api_url || ' examinations', due_at, delays, NULL, 0
    FROM pulls_revision JOIN pull ON pull.id = pull_id
UNION ALL
    SELECT 'discussion', pull_id::text, 'posts', owner || ' discussions', due_at, delays, 'discussion:' || pull_id, 0
    FROM pulls_discussion JOIN pull ON pull.id = pull_id
UNION ALL
    SELECT 'look_for_edits', pull_id::text, 'posts', owner || ' discussions', look_at, 0, 'discussion:' || pull_id, 0
    FROM pulls_discussion JOIN pull ON pull.id = pull_id
UNION ALL
    SELECT 'answer_draft', id::text, 'drafts', owner, now(), 0, NULL, 0 FROM answer WHERE status = 'drafting'
UNION ALL
    SELECT 'answer_neglected', approval_id::text, 'chores', 'answer_neglected', due_at, 0, NULL, 0
    FROM answer WHERE status = 'waiting'
UNION ALL
    SELECT 'answer_settled', approval_id::text, 'posts', owner, settled_at, 0, NULL, 0
    FROM answer JOIN approvals_approval approval ON approval.id = approval_id WHERE answer.status = 'waiting'
UNION ALL
    SELECT 'consultation', asked.id::text, 'drafts', owner, asked.due_at, 0, NULL, 0
    FROM pulls_consultation asked JOIN pulls_review review ON review.id = review_id JOIN pull ON pull.id = pull_id
UNION ALL
    SELECT 'delivery', delivery.id::text, 'chores', team_id || ' ' || api_url, due_at, 0, NULL, 0
    FROM pulls_delivery delivery JOIN pulls_repository repository ON repository.id = repository_id
UNION ALL
    SELECT 'poll', id::text, 'chores', coalesce(nullif(api_url, ''), 'poll'), poll_due_at, 0, NULL, 0
    FROM pulls_repository
UNION ALL
    SELECT 'discovery', id::text, 'chores', 'connection ' || id, discovery_due_at, 0, NULL, 0 FROM pulls_connection
UNION ALL
    SELECT CASE channel WHEN 'email' THEN 'mail' ELSE 'chat' END, id::text, 'chores', 'person ' || user_id, due_at, 0,
           NULL, 0
    FROM notices_notice
UNION ALL
    SELECT 'audit_run', kind, 'chores', kind, requested_at, 0, NULL, 0 FROM oversight_run
)
INSERT INTO jobs_job (kind, subject, lane, owner, due_at, delays, line, rank)
SELECT kind, subject, lane, owner, due_at, delays, coalesce(line, kind || ':' || subject), rank
FROM work WHERE due_at IS NOT NULL
"""


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0011_barred_contributors"),
        ("jobs", "0001_initial"),
        ("notices", "0008_override_alerts"),
        ("oversight", "0001_initial"),
        ("pulls", "0030_copied_changes"),
    ]

    operations = [migrations.RunSQL(TAKE_OVER)]
