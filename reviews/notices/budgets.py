"""Tells a team's owners and the admins when its budget is nearly spent, and again when it is."""

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils.http import urlencode

from reviews.llms.spending import Budget, budget_of, month_began
from reviews.notices.models import BudgetAlert, Notice, Occasion, Subscription
from reviews.notices.wording import Message, one_line
from reviews.teams.models import OWNER_ROLES, Team, User


def sweep() -> None:
    """Stores the notices. `announcing.sweep` queues their senders."""
    BudgetAlert.objects.filter(month__lt=month_began().date()).delete()
    for team in Team.objects.exclude(monthly_budget=None):
        if (budget := budget_of(team)) and (budget.is_spent or budget.is_nearly_spent):
            _announce(budget)


@transaction.atomic
def _announce(budget: Budget) -> None:
    alert, is_new = BudgetAlert.objects.get_or_create(
        team=budget.team, month=budget.month, limit=budget.limit, is_spent=budget.is_spent
    )
    if is_new:
        Notice.objects.bulk_create(
            Notice(budget_alert=alert, user=user, channel=channel, occasion=Occasion.BUDGET)
            for user in _audience(budget.team).prefetch_related("subscriptions")
            for channel, subscription in Subscription.all_of(user).items()
            if subscription.wants(Occasion.BUDGET)
        )


def _audience(team: Team) -> QuerySet[User]:
    owners = team.memberships.filter(role__in=OWNER_ROLES).values("user")
    return User.objects.filter(Q(is_admin=True) | Q(pk__in=owners), is_active=True)


def message_if_current(alert: BudgetAlert, user: User) -> Message | None:
    """None if the budget or the person's role has changed since."""
    budget = budget_of(alert.team)
    if not budget or (budget.month, budget.limit, budget.is_spent) != (alert.month, alert.limit, alert.is_spent):
        return None
    if not _audience(alert.team).filter(pk=user.pk).exists():
        return None
    if budget.is_spent:
        headline, lines = "Budget spent", [budget.refusal, "Until then only the analysers check its pull requests."]
    else:
        headline, lines = (
            "Budget nearly spent",
            [budget.summary, "Past it, only the analysers check its pull requests."],
        )
    url = f"{settings.PORTAL_URL}/insights/spending/?{urlencode({'team': alert.team.name})}"
    return Message(one_line(f"{headline}: {alert.team}"), [one_line(line) for line in lines], url)
