"""Sends a notice.

One about an approval is marked as taken before it goes, so nothing but a seen failure sends it again. An alert has no
inbox or reminder behind it, so it is marked afterwards, and goes again if its worker dies.
"""

import logging

from django.db import transaction
from django.utils import timezone

from reviews.approvals.state import proposal_states
from reviews.database import release_connection
from reviews.jobs.models import Job
from reviews.notices import chat, mail
from reviews.notices.alerts import alert_message
from reviews.notices.audience import is_wanted, should_notify
from reviews.notices.models import Channel, Notice, Subscription, Undelivered
from reviews.notices.wording import Message, message_for
from reviews.sealing import OtherKey, unseal
from reviews.teams.access import role_in

logger = logging.getLogger(__name__)

RETRY_SECONDS = (15, 120, 600, 1800)  # Then it is given up, since old news is no use.


def send_notice(job: Job) -> None:
    untaken = Notice.objects.filter(pk=job.subject_id, is_taken=False)
    notice = untaken.select_related("user", "approval__team", "approval__agent", "approval__assignee").first()
    if notice is None:
        return
    outlives_worker = notice.approval is None and not notice.is_test and notice.attempts < len(RETRY_SECONDS)
    if not untaken.filter(attempts=notice.attempts).update(is_taken=not outlives_worker, attempts=notice.attempts + 1):
        return
    notice.attempts += 1
    subscription = Subscription.all_of(notice.user)[notice.channel]
    message = _message_if_wanted(notice, subscription)
    has_failed = message is not None and not _attempt(notice, subscription, message)
    if notice.is_test:
        notice.delete()
    elif has_failed and notice.attempts <= len(RETRY_SECONDS):
        with transaction.atomic():
            Notice.objects.filter(pk=notice.pk).update(is_taken=False)
            job.again(RETRY_SECONDS[notice.attempts - 1])
    elif outlives_worker:
        untaken.update(is_taken=True)


def _message_if_wanted(notice: Notice, subscription: Subscription) -> Message | None:
    approval, user = notice.approval, notice.user
    if not is_wanted(subscription, notice.occasion, approval):
        return None
    if approval is None:
        return message_for(notice) if notice.is_test else alert_message(notice)
    is_theirs = should_notify(
        notice.occasion, user, role_in(user, approval.team_id), approval, proposal_states(approval)
    )
    return message_for(notice) if is_theirs and approval.expires_at > timezone.now() else None


def _attempt(notice: Notice, subscription: Subscription, message: Message) -> bool:
    error = ""
    release_connection()
    try:
        if notice.channel == Channel.EMAIL:
            mail.send(notice, message)
        else:
            chat.send(_webhook(subscription), message)
    except Undelivered as failure:
        error = str(failure)
        logger.warning("Attempt %d at the %s failed: %s", notice.attempts, notice, error)
    outcome = {"tried_at": timezone.now(), "error": error}
    Subscription.objects.update_or_create(user=notice.user, channel=notice.channel, defaults=outcome)
    return not error


def _webhook(subscription: Subscription) -> str:
    try:
        return unseal(subscription.sealed_webhook)
    except OtherKey:
        raise Undelivered("The webhook was stored under another key. Paste it again.") from None
