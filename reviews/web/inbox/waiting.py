"""What one person can decide now: `access.decidable` as SQL, so that it can be paged. A test keeps them equal."""

from collections.abc import Mapping

from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Lower
from django.db.models.lookups import In, IsNull
from django.utils import timezone

from reviews.approvals.models import Approval, Decision, DecisionType, Proposal
from reviews.teams.models import OWNER_ROLES, Role, User


def decidable_by(user: User, roles: Mapping[int, str]) -> Q:
    """A filter for pending approvals."""
    owned = [team for team, role in roles.items() if role in OWNER_ROLES]
    senior_in = [team for team, role in roles.items() if role == Role.SENIOR]
    allowed = Q(team__in=owned, expires_at__gt=timezone.now()) & (Q(assignee=None) | Q(assignee=user))
    if user.host_logins:
        allowed &= ~Q(In(Lower("barred_login"), sorted(user.host_logins)))
    return allowed & Q(IsNull(_first(_open_to(user, senior_in)), False))


def waiting_for(user: User, roles: Mapping[int, str]) -> QuerySet[Approval]:
    """Escalated ones first, then by the time left."""
    pending = Approval.objects.filter(decidable_by(user, roles), status=Approval.Status.PENDING)
    return pending.order_by("escalated_at", "expires_at", "pk")


def _open_to(user: User, senior_in: list[int]) -> QuerySet[Proposal]:
    decisions = Decision.objects.filter(proposal=OuterRef("pk"))
    # The edit that made a proposal is its first signature, so any decision on it then closes it.
    edited_by_me = Decision.objects.filter(proposal=OuterRef("supersedes"), type=DecisionType.EDIT, user=user)
    closing = decisions.exclude(Q(type=DecisionType.APPROVE) & ~Q(user=user))
    untouched = Q(IsNull(_first(decisions), True), IsNull(_first(edited_by_me), True))
    half_signed = Q(IsNull(_first(closing), True), IsNull(Subquery(decisions.values("pk")[1:2]), True))
    proposals = Proposal.objects.filter(approval=OuterRef("pk"))
    proposals = proposals.filter(Q(needs_senior=False) | Q(In(OuterRef("team_id"), senior_in)))
    return proposals.filter(untouched | (Q(signers_needed__gt=1, supersedes=None) & half_signed))


def _first(rows: QuerySet) -> Subquery:
    """Not EXISTS, which PostgreSQL may answer by hashing every decision ever taken."""
    return Subquery(rows.values("pk")[:1])
