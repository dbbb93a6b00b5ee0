from django.db import migrations

# So that a lead's next reading of an open pull request starts from what they signed before the upgrade.
NOTE_SIGNATURES = """
INSERT INTO pulls_readmarks (user_id, pull_id, revision, paths, is_complete, is_signed)
SELECT DISTINCT decision.user_id, review.pull_id, review.revision, '[]'::jsonb, false, true
FROM pulls_review review
JOIN pulls_pullrequest pull ON pull.id = review.pull_id AND pull.state = 'open'
JOIN approvals_approval approval ON approval.thread = review.id::text AND approval.kind IN ('comment', 'verdict')
JOIN approvals_proposal proposal ON proposal.approval_id = approval.id
JOIN approvals_decision decision ON decision.proposal_id = proposal.id AND decision.user_id IS NOT NULL
"""


class Migration(migrations.Migration):
    dependencies = [("pulls", "0033_read_marks")]

    operations = [migrations.RunSQL(NOTE_SIGNATURES)]
