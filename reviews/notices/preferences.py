"""The actions of the notifications page."""

from collections.abc import Collection, Mapping
from typing import Any

from django.db import transaction

from reviews.audit import log
from reviews.audit.events import Event
from reviews.errors import Invalid
from reviews.notices.audience import store_notices
from reviews.notices.chat import read_webhook
from reviews.notices.models import TESTS, Channel, Notice, Occasion, Subscription
from reviews.sealing import seal
from reviews.teams.models import User


@transaction.atomic
def choose(user: User, wanted: Mapping[str, Collection[str]]) -> None:
    """Stores which occasions the person wants on each channel."""
    for channel, occasions in wanted.items():
        _change(user, channel, muted=[each for each in Occasion.values if each not in occasions])


@log.atomic()
def connect_chat(user: User, pasted: str) -> str:
    """Stores a pasted webhook, and returns the name of its service."""
    service, webhook = read_webhook(pasted)
    _change(user, Channel.CHAT, service=service, sealed_webhook=seal(webhook), tried_at=None, error="")
    log.record(Event.CHAT_CONNECTED, actor=user.as_actor(), service=service)
    return service


@log.atomic()
def disconnect_chat(user: User) -> None:
    if connected := user.subscriptions.filter(channel=Channel.CHAT).exclude(service="").select_for_update().first():
        log.record(Event.CHAT_REMOVED, actor=user.as_actor(), service=connected.service)
    _change(user, Channel.CHAT, service="", sealed_webhook="", tried_at=None, error="")


def request_test(user: User, channel: str) -> None:
    if not Subscription.all_of(user)[channel].is_reachable:
        raise Invalid(f"There is nowhere to send a test by {channel} yet.")
    store_notices([Notice(user=user, channel=channel)])


def channels_under_test(user: User) -> set[str]:
    return set(user.notices.filter(TESTS).values_list("channel", flat=True))


def _change(user: User, channel: str, **values: Any) -> None:
    Subscription.objects.update_or_create(user=user, channel=channel, defaults=values)
