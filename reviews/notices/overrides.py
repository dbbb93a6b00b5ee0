"""Tells a team's other seniors when one of them lets a pull request through."""

from datetime import timedelta
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from reviews.gate.models import Override
from reviews.notices.models import Notice, Occasion, OverrideAlert, Subscription
from reviews.notices.wording import LONGEST_TITLE, Message, one_line
from reviews.teams.access import active_seniors
from reviews.teams.models import User
from reviews.text import shorten

KEPT_FOR = timedelta(days=1)  # Longer than all the attempts to send one take.


def sweep() -> None:
    """Stores the notices. `announcing.sweep` queues their senders."""
    Notice.objects.filter(override_alert__isnull=False, due_at=None, created_at__lt=timezone.now() - KEPT_FOR).delete()
    for override in Override.objects.filter(alert=None).select_related("pull__repository"):
        _announce(override)


@transaction.atomic
def _announce(override: Override) -> None:
    alert, is_new = OverrideAlert.objects.get_or_create(override=override)
    if is_new:
        Notice.objects.bulk_create(
            Notice(override_alert=alert, user=user, channel=channel, occasion=Occasion.OVERRIDDEN)
            for user in _audience(override).prefetch_related("subscriptions")
            for channel, subscription in Subscription.all_of(user).items()
            if subscription.wants(Occasion.OVERRIDDEN)
        )


def _audience(override: Override) -> QuerySet[User]:
    seniors = active_seniors().filter(team=override.pull.repository.team_id).exclude(user=override.user_id)
    return User.objects.filter(pk__in=seniors.values("user"))


def message_if_wanted(alert: OverrideAlert, subscription: Subscription) -> Message | None:
    """The reason is left to the page, since it can be erased there and a sent message cannot."""
    override, user = alert.override, subscription.user
    if not (subscription.wants(Occasion.OVERRIDDEN) and _audience(override).filter(pk=user.pk).exists()):
        return None
    pull, when = override.pull, override.created_at.astimezone(ZoneInfo(user.time_zone))
    lines = [
        f"{override.decided_by} opened the gate of {pull} on {when.day} {when:%b at %H:%M %Z}.",
        f"That lets {override.head_sha[:8]} merge into {override.base_ref}, and goes on record as an exception.",
    ]
    review = pull.reviews.filter(head_sha=override.head_sha, base_ref=override.base_ref).order_by("created_at").last()
    url = review.url if review else settings.PORTAL_URL + pull.get_absolute_url()
    headline = f"Let through: {shorten(one_line(pull.title), LONGEST_TITLE)}"
    return Message(headline, [one_line(line) for line in lines], url)
