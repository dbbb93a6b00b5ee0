"""Tells the admins when a host refuses a credential, and where to replace it."""

from django.conf import settings
from django.db import transaction

from reviews.notices.models import Notice, Occasion, Subscription
from reviews.notices.wording import Message, one_line
from reviews.repositories.credentials import forget_old_faults
from reviews.repositories.models import CredentialFault
from reviews.teams.models import User


@transaction.atomic
def sweep() -> None:
    """Stores the notices. `announcing.sweep` queues their senders."""
    forget_old_faults()
    for fault in CredentialFault.objects.filter(is_announced=False).select_for_update(skip_locked=True):
        fault.is_announced = True
        fault.save(update_fields=["is_announced"])
        Notice.objects.bulk_create(
            Notice(credential_fault=fault, user=admin, channel=channel, occasion=Occasion.CREDENTIAL)
            for admin in User.objects.filter(is_admin=True, is_active=True).prefetch_related("subscriptions")
            for channel, subscription in Subscription.all_of(admin).items()
            if subscription.wants(Occasion.CREDENTIAL)
        )


def message_if_wanted(notice: Notice, subscription: Subscription) -> Message | None:
    fault = CredentialFault.objects.filter(pk=notice.credential_fault_id or 0).first()
    if not (fault and notice.user.is_admin and notice.user.is_active and subscription.wants(Occasion.CREDENTIAL)):
        return None
    lines = [one_line(fault.problem), "Whatever waits for it goes out by itself once you save a credential that works."]
    return Message(one_line(str(fault)), lines, settings.PORTAL_URL + fault.get_absolute_url())
