"""What one person can decide now: `access.decidable` as SQL, so that it can be paged. A test keeps them equal."""

from collections.abc import Mapping

from django.db.models import BooleanField, Q, QuerySet
from django.db.models.expressions import RawSQL
from django.utils import timezone

from reviews.approvals.models import Approval
from reviews.teams.models import OWNER_ROLES, Role, User

# A proposal is open while it has no decision, or only the first of two approvals. The edit that made a proposal is its
# first signature, so any decision on that one closes it. Written out because the ORM takes longer to build this than
# PostgreSQL to run it, and with LIMIT because EXISTS may be answered by hashing every decision ever taken.
HAS_A_PROPOSAL_FOR_ME = """
    lower(approvals_approval.barred_login) <> ALL(%s) AND (
        SELECT true FROM approvals_proposal proposal
        WHERE proposal.approval_id = approvals_approval.id
          AND (NOT proposal.needs_senior OR approvals_approval.team_id = ANY(%s))
          AND (
            SELECT count(*) = 0 OR (
                count(*) < proposal.signers_needed AND proposal.supersedes_id IS NULL
                AND bool_and(type = 'approve' AND user_id <> %s)
            )
            FROM approvals_decision WHERE proposal_id = proposal.id
          )
          AND (proposal.supersedes_id IS NULL OR (
            SELECT count(*) = 0 FROM approvals_decision
            WHERE proposal_id = proposal.supersedes_id AND type = 'edit' AND user_id = %s
          ))
        LIMIT 1
    ) IS NOT NULL
"""


def decidable_by(user: User, roles: Mapping[int, str]) -> Q:
    """A filter for pending approvals."""
    owned = [team for team, role in roles.items() if role in OWNER_ROLES]
    senior_in = [team for team, role in roles.items() if role == Role.SENIOR]
    open_to_me = RawSQL(HAS_A_PROPOSAL_FOR_ME, [sorted(user.host_logins), senior_in, user.pk, user.pk], BooleanField())
    return Q(team__in=owned, expires_at__gt=timezone.now()) & (Q(assignee=None) | Q(assignee=user)) & Q(open_to_me)


def waiting_for(user: User, roles: Mapping[int, str]) -> QuerySet[Approval]:
    """Escalated ones first, then by the time left."""
    pending = Approval.objects.filter(decidable_by(user, roles), status=Approval.Status.PENDING)
    return pending.order_by("escalated_at", "expires_at", "pk")
