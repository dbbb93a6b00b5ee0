"""One cheap question that spares a review's page the queries that would find nothing."""

from typing import Any, NamedTuple

from django.db import connection

from agent.contract import MUTED
from reviews.pulls.models import Review
from reviews.teams.models import User

_CONTENTS = """
SELECT EXISTS (SELECT FROM approvals_approval WHERE thread = %(thread)s AND id IS DISTINCT FROM %(approval)s),
       EXISTS (SELECT FROM pulls_review WHERE pull_id = %(pull)s AND id <> %(review)s),
       EXISTS (SELECT FROM pulls_postedfinding WHERE pull_id = %(pull)s AND review_id <> %(review)s),
       EXISTS (SELECT FROM pulls_consultation WHERE review_id = %(review)s AND asker_id = %(user)s),
       count(*), count(*) FILTER (WHERE held.reason = %(muted)s)
FROM pulls_heldfinding held JOIN audit_text ON audit_text.id = held.content_id
WHERE held.review_id = %(review)s AND held.restored_to_id IS NULL AND audit_text.content IS NOT NULL
"""


class Contents(NamedTuple):
    """What there is to show beside the review's last round."""

    other_approvals: bool
    other_reviews: bool  # Of its pull request.
    other_findings: bool  # Posted by those.
    consultations: bool  # This person's.
    held: int
    muted: int  # Of those that are held.


def contents_of(review: Review, user: User) -> Contents:
    values: dict[str, Any] = {
        "review": review.pk,
        "thread": str(review.pk),
        "approval": review.approval_id,
        "pull": review.pull_id,
        "user": user.pk,
        "muted": MUTED,
    }
    with connection.cursor() as cursor:
        cursor.execute(_CONTENTS, values)
        return Contents(*cursor.fetchone())
