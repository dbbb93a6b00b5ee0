"""Sends what is due. A notice is marked as taken before it goes, so nothing but a seen failure sends it again."""

import logging
import threading
from datetime import timedelta

from django.db import connections, transaction
from django.db.models import OuterRef, Subquery
from django.utils import timezone

from reviews.approvals.state import proposal_states
from reviews.database import release_connection
from reviews.notices import audit_alarms, budgets, chat, credentials, mail, overrides, passkeys
from reviews.notices.audience import is_wanted, should_notify
from reviews.notices.models import Channel, Notice, Subscription, Undelivered
from reviews.notices.wording import Message, message_for
from reviews.sealing import OtherKey, unseal
from reviews.teams.access import role_in

logger = logging.getLogger(__name__)

RETRY_AFTER = [timedelta(seconds=seconds) for seconds in (15, 120, 600, 1800)]
SENDERS_PER_CHANNEL = 3
_senders = {channel: threading.Semaphore(SENDERS_PER_CHANNEL) for channel in Channel.values}


def start_sender(channel: str) -> None:
    """Sends a channel's due notices on a new thread, so that a server that hangs holds up nothing else."""

    def run() -> None:
        try:
            send_due(channel)
        except Exception:
            logger.exception("Sending notices by %s failed", channel)
        finally:
            _senders[channel].release()
            connections.close_all()

    if _senders[channel].acquire(blocking=False):
        threading.Thread(target=run, name=f"notices-{channel}", daemon=False).start()


def send_due(channel: str) -> None:
    # A worker that is stopping finishes the message in hand, and leaves the rest.
    while threading.main_thread().is_alive() and (notice := _take(channel)):
        subscription = Subscription.all_of(notice.user)[channel]
        if message := _message_if_wanted(notice, subscription):
            _attempt(notice, subscription, message)
        if notice.is_test:
            notice.delete()


@transaction.atomic
def _take(channel: str) -> Notice | None:
    # People take turns, so that one team's hundreds of notices do not delay another team's one.
    last_tried = Subquery(Subscription.objects.filter(user=OuterRef("user"), channel=channel).values("tried_at"))
    due = Notice.objects.filter(channel=channel, due_at__lte=timezone.now())
    due = due.order_by("attempts", last_tried.asc(nulls_first=True), "due_at")
    due = due.select_related("user", "approval__team", "approval__agent", "approval__assignee", "budget_alert__team")
    if notice := due.select_for_update(of=["self"], skip_locked=True).first():
        notice.due_at, notice.attempts = None, notice.attempts + 1
        notice.save(update_fields=["due_at", "attempts"])
    return notice


def _message_if_wanted(notice: Notice, subscription: Subscription) -> Message | None:
    if notice.audit_alert_id is not None:
        return audit_alarms.message_if_wanted(notice, subscription)
    if notice.credential_fault_id:
        return credentials.message_if_wanted(notice, subscription)
    if notice.override_alert:
        return overrides.message_if_wanted(notice.override_alert, subscription)
    if notice.passkey_change:
        return passkeys.message_for(notice) if subscription.is_reachable else None
    if notice.budget_alert:
        is_on = subscription.wants(notice.occasion)
        return budgets.message_if_current(notice.budget_alert, notice.user) if is_on else None
    return message_for(notice) if _still_wanted(notice, subscription) else None


def _still_wanted(notice: Notice, subscription: Subscription) -> bool:
    approval, user = notice.approval, notice.user
    if approval is None:
        return subscription.is_reachable
    if not is_wanted(subscription, notice.occasion, approval):
        return False
    role = role_in(user, approval.team_id)
    return approval.expires_at > timezone.now() and should_notify(
        notice.occasion, user, role, approval, proposal_states(approval)
    )


def _attempt(notice: Notice, subscription: Subscription, message: Message) -> None:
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
        if not notice.is_test and notice.attempts <= len(RETRY_AFTER):
            Notice.objects.filter(pk=notice.pk).update(due_at=timezone.now() + RETRY_AFTER[notice.attempts - 1])
    outcome = {"tried_at": timezone.now(), "error": error}
    Subscription.objects.update_or_create(user=notice.user, channel=notice.channel, defaults=outcome)


def _webhook(subscription: Subscription) -> str:
    try:
        return unseal(subscription.sealed_webhook)
    except OtherKey:
        raise Undelivered("The webhook was stored under another key. Paste it again.") from None
