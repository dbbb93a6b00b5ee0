"""Addresses notices: who is to hear, and on which channels. Asked when one is stored, and again when it is sent."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet

from reviews.approvals.models import Approval
from reviews.approvals.rights import decidable
from reviews.approvals.routing import is_left_to_others
from reviews.approvals.state import ProposalState
from reviews.jobs.kinds import Kind
from reviews.jobs.queue import schedule
from reviews.notices.models import Channel, Notice, Occasion, Subscription
from reviews.teams.access import active_seniors
from reviews.teams.models import Role, User


def address(people: QuerySet[User], occasion: str = "", **subject: Any) -> None:
    """Tells these people. A notice with no occasion cannot be muted."""
    subscribed = people.prefetch_related("subscriptions")
    store_notices([notice for user in subscribed for notice in notices_for(user, [occasion], **subject)])


def auditors_and_admins() -> QuerySet[User]:
    return User.objects.filter(Q(is_admin=True) | Q(is_auditor=True), is_active=True)


def notices_for(user: User, occasions: Sequence[str], **subject: Any) -> Iterator[Notice]:
    """One for each of the person's channels, of the first occasion that they want there."""
    for channel, subscription in Subscription.all_of(user).items():
        for occasion in [each for each in occasions if is_wanted(subscription, each, subject.get("approval"))][:1]:
            yield Notice(user=user, channel=channel, occasion=occasion, **subject)


@transaction.atomic(savepoint=False)
def store_notices(notices: Sequence[Notice]) -> None:
    """Each person has a queue, so that one team's hundreds of notices do not delay another team's one."""
    Notice.objects.bulk_create(notices, ignore_conflicts=True, batch_size=1000)
    untried = Notice.objects.filter(user__in={each.user_id for each in notices}, is_taken=False, attempts=0)
    rows = list(untried.values_list("pk", "user", "channel"))
    owners = {notice_id: f"person {user_id}" for notice_id, user_id, _ in rows}
    for channel, kind in ((Channel.EMAIL, Kind.MAIL), (Channel.CHAT, Kind.CHAT)):
        schedule(kind, *(row[0] for row in rows if row[2] == channel), owner=owners.__getitem__, hastens=True)


def should_notify(
    occasion: str, user: User, role: str | None, approval: Approval, states: Sequence[ProposalState]
) -> bool:
    if user.is_away or (occasion == Occasion.ASSIGNED and approval.assignee_id != user.pk):
        return False
    if occasion == Occasion.OPENED and is_left_to_others(user, approval, states):
        return False
    if occasion == Occasion.ESCALATED:
        if role != Role.SENIOR:
            return user.is_admin and user.is_active and lacks_senior(approval, states)
        if approval.assignee_id:
            return approval.is_pending  # Any senior can reassign it, even one who cannot sign.
    return bool(decidable(user, role, approval, states))


def is_wanted(subscription: Subscription, occasion: str, approval: Approval | None) -> bool:
    """Whether the person has this notice switched on. What is assigned to them counts as an assignment."""
    if occasion == Occasion.OPENED and approval and approval.assignee_id == subscription.user_id:
        return subscription.wants(Occasion.ASSIGNED) and subscription.wants(occasion)
    return subscription.wants(occasion)


def needs_senior(states: Sequence[ProposalState]) -> bool:
    return any(each.is_open and each.proposal.needs_senior for each in states)


def lacks_senior(approval: Approval, states: Sequence[ProposalState]) -> bool:
    """Whether it waits for a senior, or has escalated, in a team that has none. Only an admin can mend that."""
    calls_for_one = approval.is_pending and (approval.escalated_at is not None or needs_senior(states))
    return calls_for_one and not active_seniors().filter(team=approval.team_id).exists()
