"""Tells auditors and admins that a gate is no longer enforced, or that a branch was force-pushed or deleted.

The first of each kind is told at once. Those that follow it closely are held back, and told in one message.
"""

from collections import defaultdict
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from reviews.audit.branch_words import branch_event
from reviews.audit.events import Event
from reviews.audit.models import Entry
from reviews.notices.audience import address, auditors_and_admins
from reviews.notices.models import AuditAlert, Notice, Occasion
from reviews.notices.wording import LONGEST_TITLE, Message, one_line
from reviews.repositories.models import Repository
from reviews.text import counted, listed, shorten

QUIET_FOR = timedelta(minutes=15)
MOST_LINES = 10
HEADLINES: dict[str, str] = {
    Event.ENFORCEMENT_CHANGED: "Gate no longer enforced",
    Event.BRANCH_FORCE_PUSHED: "Branch force-pushed",
    Event.BRANCH_DELETED: "Default branch deleted",
}


def announce_branches(recent: QuerySet[Entry]) -> None:
    for event in HEADLINES:
        entries = recent.filter(type=event)
        told = AuditAlert.objects.filter(seq__in=entries.values("seq")).order_by("seq").last()
        is_quiet = told and timezone.now() - told.time < QUIET_FOR
        if not is_quiet and (news := _news_in(entries.filter(seq__gt=told.seq) if told else entries)):
            _announce(news)


def _news_in(entries: QuerySet[Entry]) -> list[Entry]:
    # The database passes over first readings, of which a new connection brings one for each branch.
    entries = entries.filter(~Q(type=Event.ENFORCEMENT_CHANGED) | Q(line__contains='"before":true'))
    return [each for each in entries.defer("words").order_by("seq") if _is_news(each)]


def _is_news(entry: Entry) -> bool:
    if not _sentence(entry):
        return False
    if entry.type != Event.BRANCH_DELETED:
        return True
    # Local git has only its default branch on record, and forgets which that was once it is gone.
    is_default = Q(record__default_branch=entry.facts["branch"]) | Q(kind=Repository.Host.GIT)
    return Repository.objects.filter(is_default, pk=entry.repository_id or 0).exists()


def _sentence(entry: Entry) -> str:
    """Empty if the entry was altered beyond reading, which a verification reports."""
    try:
        return f"{entry.data['repository']}: {branch_event(entry)}"
    except (ValueError, LookupError, TypeError, AttributeError):
        return ""


@transaction.atomic
def _announce(news: list[Entry]) -> None:
    columns = {"first_seq": news[0].seq, "time": timezone.now()}
    alert, is_new = AuditAlert.objects.get_or_create(seq=news[-1].seq, defaults=columns)
    if is_new:
        address(auditors_and_admins(), Occasion.BRANCH, audit_alert=alert)


def branch_message(notice: Notice) -> Message | None:
    alert = notice.audit_alert
    if not (alert and auditors_and_admins().filter(pk=notice.user_id).exists()):
        return None
    event = Entry.objects.filter(seq=alert.seq).values("type")
    if not (news := _news_in(Entry.objects.filter(type__in=event, seq__range=(alert.first_seq, alert.seq)))):
        return None
    by_branch = defaultdict(list)
    for entry in news:
        by_branch[entry.repository_id, entry.facts["branch"]].append(entry)
    lines = [
        _sentence(each[-1]) + (f" That is the last of {len(each):,} times." if len(each) > 1 else "")
        for each in list(by_branch.values())[:MOST_LINES]
    ]
    if len(by_branch) > MOST_LINES:
        lines.append(f"The audit log has {counted(len(by_branch) - MOST_LINES, 'more case')}.")
    last, names = news[-1], list(dict.fromkeys(each.data["repository"] for each in news))
    path = last.get_absolute_url() if len(news) == 1 else f"/audit/?event={last.type}"
    if last.type == Event.ENFORCEMENT_CHANGED and len(names) == 1:
        path = f"/repositories/{last.repository_id}/"  # It says what to switch on.
    headline = f"{HEADLINES[last.type]}: {shorten(one_line(listed(names)), LONGEST_TITLE)}"
    return Message(headline, [one_line(line) for line in lines], settings.PORTAL_URL + path)
