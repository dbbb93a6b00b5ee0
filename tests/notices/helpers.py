from django.utils import timezone

from reviews.notices import announcing, sending
from reviews.notices.models import Channel, Notice


def deliver():
    """One round of the scheduler, and of the worker."""
    announcing.sweep()
    for channel in Channel.values:
        sending.send_due(channel)


def deliver_later():
    Notice.objects.filter(due_at__isnull=False).update(due_at=timezone.now())
    deliver()


def heard(smtp):
    """Who has been mailed what since this was last asked, as "lead: Review needed"."""
    deliver()
    messages, smtp.messages = smtp.messages, []
    return sorted(f"{each.recipients[0].split('@')[0]}: {each['Subject'].split(':')[0]}" for each in messages)
