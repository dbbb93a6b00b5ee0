"""Finds the approvals that have changed, and stores a notice for each message."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Case, Exists, F, OuterRef, Q, Value, When
from django.db.models.functions import Coalesce
from django.utils import timezone

from reviews.approvals.models import Approval, Decision, Proposal
from reviews.approvals.state import ProposalState, proposal_states_by_approval
from reviews.notices.audience import notices_for, should_notify, store_notices
from reviews.notices.models import TESTS, Announced, Notice, Occasion
from reviews.teams.access import active_seniors
from reviews.teams.models import OWNER_ROLES, Membership, User

BATCH = 200
EARLIEST_REMINDER = timedelta(hours=24)
TEST_LIFETIME = timedelta(minutes=2)
NEVER = datetime(1970, 1, 1, tzinfo=UTC)
PENDING = Approval.Status.PENDING


def announce_approvals() -> None:
    now = timezone.now()
    unseen = Approval.objects.filter(status=PENDING, announced=None).only("created_at", "expires_at")
    rows = [Announced(approval=each, remind_at=reminder_time(each)) for each in unseen[:BATCH]]
    Announced.objects.bulk_create(rows, ignore_conflicts=True)
    _announce_changes(now)


def reminder_time(approval: Approval) -> datetime:
    """When to remind people: with a quarter of the time left, which suits five minutes as well as three days."""
    return approval.expires_at - min((approval.expires_at - approval.created_at) / 4, EARLIEST_REMINDER)


def prune() -> None:
    """Deletes old test notices, and the rows of approvals that have settled, which never wait again."""
    pending = Approval.objects.filter(status=PENDING)
    Announced.objects.exclude(approval__in=pending).delete()
    Notice.objects.filter(approval__isnull=False).exclude(approval__in=pending).delete()
    Notice.objects.filter(TESTS, created_at__lt=timezone.now() - TEST_LIFETIME).delete()


@transaction.atomic
def _announce_changes(now: datetime) -> None:
    same = Q(
        team_id=F("approval__team_id"), assignee_id=Coalesce("approval__assignee_id", 0), digest=F("approval__digest")
    ) & Q(routed_to=F("approval__routed_to"))
    escalated = Q(approval__escalated_at__gt=Coalesce("escalated_at", Value(NEVER)))
    news = ~same | Q(remind_at__lte=now) | escalated | ~Q(lacks_senior=F("lacks_senior_now"))
    waiting = Announced.objects.annotate(lacks_senior_now=_lacks_senior())  # type: ignore[no-redef]
    waiting = waiting.filter(news, approval__status=PENDING).select_related("approval__assignee")
    changed = list(waiting.select_for_update(of=["self"], skip_locked=True)[:BATCH])
    if not changed:
        return
    ids = [each.pk for each in changed]
    states = proposal_states_by_approval(ids)
    owners = _owners_by_team({each.approval.team_id for each in changed})
    admins = (
        list(User.objects.filter(is_admin=True, is_active=True))
        if any(each.lacks_senior_now for each in changed)
        else []
    )
    escalated_ids = [each.pk for each in changed if _has_escalated(each, states[each.pk])]
    _forget_outdated(changed, escalated_ids)
    told = set(Notice.objects.filter(approval__in=ids).values_list("approval", "user", "channel"))

    notices = []
    for each in changed:
        people: dict[User, str | None] = dict.fromkeys(admins if each.lacks_senior_now else [])
        people |= {member.user: member.role for member in owners[each.approval.team_id]}
        occasions = _advance(each, now, states[each.pk])
        for user, role in people.items():
            theirs = [one for one in occasions if should_notify(one, user, role, each.approval, states[each.pk])]
            for notice in notices_for(user, theirs, approval=each.approval):
                if notice.occasion != Occasion.OPENED or (each.pk, user.pk, notice.channel) not in told:
                    notices.append(notice)
    store_notices(notices)
    fields = ["team_id", "assignee_id", "digest", "escalated_at", "remind_at", "senior_proposals", "lacks_senior"]
    Announced.objects.bulk_update(changed, [*fields, "routed_to"])


def _lacks_senior() -> Case:
    """Whether an announced approval has escalated or has a proposal for a senior, in a team that has none."""
    no_senior = ~Q(approval__team__in=active_seniors().values("team"))
    for_senior = Exists(Proposal.objects.filter(approval=OuterRef("approval"), needs_senior=True))
    return Case(When(no_senior & (Q(approval__escalated_at__isnull=False) | Q(for_senior)), then=True), default=False)


def _count_for_seniors(states: Sequence[ProposalState]) -> int:
    return sum(each.proposal.needs_senior for each in states)


def _has_escalated(announced: Announced, states: Sequence[ProposalState]) -> bool:
    """Whether, since it was last announced, it has escalated, come to need a senior, or lost its team's last one."""
    counted = announced.senior_proposals
    return (
        announced.approval.escalated_at not in (None, announced.escalated_at)
        or (counted is not None and _count_for_seniors(states) > counted)
        or (announced.lacks_senior_now and not announced.lacks_senior)
    )


def _forget_outdated(changed: Sequence[Announced], escalated: Sequence[UUID]) -> None:
    """Deletes the notices whose occasion has come again, since a notice's row keeps it from being sent twice."""
    reassigned = [each.pk for each in changed if each.assignee_id != (each.approval.assignee_id or 0)]
    decided_since = Decision.objects.filter(
        proposal__approval=OuterRef("approval"), user=OuterRef("user"), created_at__gt=OuterRef("created_at")
    )
    Notice.objects.filter(
        Q(approval__in=reassigned, occasion=Occasion.ASSIGNED, user=F("approval__assignee"))
        | Q(approval__in=escalated, occasion=Occasion.ESCALATED)
        # They have done what it asked, so a voided signature or another proposal is news to them.
        | Q(Exists(decided_since), approval__in=[each.pk for each in changed], is_taken=True)
    ).delete()


def _advance(announced: Announced, now: datetime, states: Sequence[ProposalState]) -> list[Occasion]:
    """Brings the row up to date, and returns what there is to tell, the most pressing first."""
    approval = announced.approval
    happened = {
        Occasion.ASSIGNED: approval.assignee_id not in (None, announced.assignee_id),
        Occasion.ESCALATED: _has_escalated(announced, states),
        Occasion.EXPIRING: announced.remind_at is not None and announced.remind_at <= now,
        # Any change may open it to someone who has not heard of it: a new team, no assignee, another proposal.
        Occasion.OPENED: True,
    }
    announced.team_id, announced.assignee_id = approval.team_id, approval.assignee_id or 0
    announced.routed_to = approval.routed_to
    announced.digest, announced.escalated_at = approval.digest, approval.escalated_at
    announced.senior_proposals, announced.lacks_senior = _count_for_seniors(states), announced.lacks_senior_now
    if happened[Occasion.EXPIRING]:
        announced.remind_at = None
    return [occasion for occasion, has in happened.items() if has]


def _owners_by_team(team_ids: set[int]) -> dict[int, list[Membership]]:
    members = Membership.objects.filter(team__in=team_ids, role__in=OWNER_ROLES, user__is_active=True)
    owners = defaultdict(list)
    for member in members.select_related("user").prefetch_related("user__subscriptions"):
        owners[member.team_id].append(member)
    return owners
