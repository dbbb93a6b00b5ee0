"""Who may decide what. Pages, the API, notifications, the inbox and the guard on a decision all ask here."""

from collections.abc import Mapping, Sequence

from django.db.models import BooleanField, Q
from django.db.models.expressions import RawSQL
from django.utils import timezone

from reviews.approvals.models import VERDICT_TOOL, Approval, Kind
from reviews.approvals.state import ProposalState
from reviews.teams.identities import linked_on, marks_of_user, on_each_host
from reviews.teams.models import OWNER_ROLES, Role, User

# A proposal is open while it has no decision, or only the first of two approvals. The edit that made a proposal is its
# first signature, so any decision on that one closes it. Written out because the ORM takes longer to build this than
# PostgreSQL to run it, and with LIMIT because EXISTS may be answered by hashing every decision ever taken.
HAS_A_PROPOSAL_FOR_ME = f"""
    (
        SELECT true FROM approvals_proposal proposal
        WHERE proposal.approval_id = approvals_approval.id
          AND (NOT proposal.needs_senior OR approvals_approval.team_id = ANY(%s) OR (
            proposal.tool = '{VERDICT_TOOL}' AND proposal.signers_needed > 1
            AND (SELECT count(*) = 0 FROM approvals_decision WHERE proposal_id = proposal.id AND role <> 'senior')
          ))
          AND (
            SELECT count(*) = 0 OR (
                (count(*) < proposal.signers_needed OR (proposal.needs_senior AND NOT bool_or(role = 'senior')))
                AND proposal.supersedes_id IS NULL
                AND bool_and(type = 'approve' AND user_id <> %s)
            )
            FROM approvals_decision WHERE proposal_id = proposal.id
          )
          AND (proposal.supersedes_id IS NULL OR (
            SELECT count(*) = 0 FROM approvals_decision
            WHERE proposal_id = proposal.supersedes_id AND type = 'edit' AND (
                user_id = %s OR (proposal.signers_needed = 1 AND (role = 'senior' OR NOT proposal.needs_senior))
            )
          ))
        LIMIT 1
    ) IS NOT NULL
"""
NEEDS_LOGIN = (
    "This needs someone who did not contribute to the pull request, and your account is not linked to one on its "
    "code host to tell that by. Ask an admin to link it."
)
LEFT_TO_OTHERS = (
    "so someone else must decide, unless an admin switches on “Authors may decide” (--authors-may-decide) "
    "for the repository."
)
CONTRIBUTED = f"You contributed to this pull request, {LEFT_TO_OTHERS}"


def is_contributor(user: User, approval: Approval) -> bool:
    return not marks_of_user(user, approval.host).isdisjoint(approval.contributors)


def is_barred_author(user: User, approval: Approval) -> bool:
    return approval.bars_contributors and is_contributor(user, approval)


def why_not_independent(user: User, approval: Approval) -> str | None:
    """Why this person may at most add their own comments, and a verdict other than an approval."""
    if is_barred_author(user, approval):
        return CONTRIBUTED
    return NEEDS_LOGIN if approval.needs_login and not user.is_linked_on(approval.host) else None


def why_barred(user: User, role: str | None, approval: Approval, *, only_adds: bool = False) -> str | None:
    """Why this person, with this role in its team, may decide nothing in the approval.

    With `only_adds`, why they may not even add words of their own that approve nothing.
    """
    if role not in OWNER_ROLES:
        return f"Only an approver or senior of {approval.team} can decide this."
    if reason := why_not_independent(user, approval):
        return None if only_adds else reason  # Whoever the assignee is, since this takes nothing from them.
    if approval.assignee_id not in (None, user.pk):
        return f"This is assigned to {approval.assignee}."
    return None


def why_not(user: User, role: str | None, state: ProposalState) -> str | None:
    """Why someone who is not barred cannot decide this open proposal."""
    if any(signature.user_id == user.pk for signature in state.signatures):
        return "You have signed this; it needs another person's signature."
    if state.proposal.needs_senior and role != Role.SENIOR and not _has_room_for_an_approver(state):
        return "This needs a senior."
    return None


def _has_room_for_an_approver(state: ProposalState) -> bool:
    """Of the two who sign a verdict, only one has to be a senior."""
    is_for_two = state.proposal.kind == Kind.VERDICT and state.proposal.signers_needed > 1
    return is_for_two and all(each.role == Role.SENIOR for each in state.signatures)


def decidable(user: User, role: str | None, approval: Approval, states: Sequence[ProposalState]) -> list[ProposalState]:
    if not approval.is_pending or why_barred(user, role, approval):
        return []
    return [each for each in states if each.is_open and not why_not(user, role, each)]


def independent_of(user: User) -> Q:
    """Matches the approvals for which `why_not_independent` gives no reason."""
    mine = on_each_host(user, "host", lambda host: Q(contributors__overlap=sorted(marks_of_user(user, host))))
    return (Q(bars_contributors=False) | ~mine) & (Q(needs_login=False) | linked_on(user, "host"))


def decidable_by(user: User, roles: Mapping[int, str]) -> Q:
    """`decidable` as a filter on pending approvals, so that a list can be paged. A test keeps the two equal."""
    owned = [team for team, role in roles.items() if role in OWNER_ROLES]
    senior_in = [team for team, role in roles.items() if role == Role.SENIOR]
    open_to_me = Q(RawSQL(HAS_A_PROPOSAL_FOR_ME, [senior_in, user.pk, user.pk], BooleanField()))
    open_to_me &= independent_of(user)
    return Q(team__in=owned, expires_at__gt=timezone.now()) & (Q(assignee=None) | Q(assignee=user)) & open_to_me
