"""Whom an approval waits for, and who stands in for a person who is away. Neither changes who may decide."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy

from reviews.approvals.models import Approval
from reviews.approvals.rights import is_contributor, why_barred, why_not
from reviews.approvals.state import ProposalState
from reviews.teams.access import role_in
from reviews.teams.models import User


def route(approval: Approval, owners: Iterable[User]) -> None:
    """Routes an approval to those of its code owners who may decide it, or to their deputies, unsaved."""

    def may_take(user: User) -> bool:
        is_own = is_contributor(user, approval)  # Even where authors may decide.
        return not is_own and may_decide_if_assigned(user, approval, ())

    able = {user for user in owners if may_take(user)}
    approval.code_owners = sorted(user.pk for user in able)
    approval.routed_to = sorted({present.pk for user in able if (present := stand_in(user, may_take))})


def stand_in(user: User, may_take: Callable[[User], bool]) -> User | None:
    """The person, or else the first in their line of deputies who is not away, if that one may take the work."""
    passed = set()
    while user.is_away:
        passed.add(user.pk)
        if user.deputy is None or user.deputy_id in passed:
            return None
        user = user.deputy
    return user if not passed or may_take(user) else None


def may_decide_if_assigned(user: User, approval: Approval, states: Sequence[ProposalState]) -> bool:
    """Whether their own role lets them decide all of these that are open, whoever is the assignee now."""
    role, unassigned = role_in(user, approval.team_id), copy(approval)
    unassigned.assignee = None
    still_open = (each for each in states if each.is_open)
    return not (why_barred(user, role, unassigned) or any(why_not(user, role, each) for each in still_open))


def is_left_to_others(user: User, approval: Approval, states: Sequence[ProposalState]) -> bool:
    """Whether it is routed to other people who can finish it by themselves."""
    if approval.assignee_id or not approval.routed_to or user.pk in approval.routed_to:
        return False
    able = [each for each in approval.routed_members if not why_barred(each.user, each.role, approval)]
    return all(
        sum(not why_not(each.user, each.role, state) for each in able) + len(state.signatures)
        >= state.proposal.signers_needed
        and any(not why_not(each.user, each.role, state) for each in able)
        for state in states
        if state.is_open
    )


def routed_names(approval: Approval) -> list[str]:
    return list(User.objects.filter(pk__in=approval.routed_to).values_list("username", flat=True))
