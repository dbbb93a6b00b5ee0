from django.utils import timezone

from reviews.jobs.kinds import Kind
from reviews.jobs.models import Job
from reviews.notices import announcing
from tests.support.pipeline import work


def deliver():
    """One round of the scheduler, and of the worker."""
    announcing.announce_approvals()
    work(Kind.MAIL, Kind.CHAT)


def deliver_later():
    Job.objects.filter(kind__in=[Kind.MAIL, Kind.CHAT]).update(due_at=timezone.now())
    deliver()


def heard(smtp):
    """Who has been mailed what since this was last asked, as "lead: Review needed"."""
    deliver()
    messages, smtp.messages = smtp.messages, []
    return sorted(f"{each.recipients[0].split('@')[0]}: {each['Subject'].split(':')[0]}" for each in messages)
