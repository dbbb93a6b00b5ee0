from django.db import connection, transaction

from reviews.audit import log
from reviews.audit.events import Event
from reviews.audit.models import Entry
from reviews.audit.origin import Actor


def write(count):
    with log.atomic():
        for number in range(count):
            log.record(Event.SIGNED_IN, actor=Actor("lead", "member", 1), number=number)


def as_superuser(statement, *values):
    """Past the triggers, as only a superuser can go."""
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")
        cursor.execute(statement, values or None)
        cursor.execute("SET LOCAL session_replication_role = origin")


def logged(event=None):
    entries = Entry.objects.order_by("seq")
    return list(entries.filter(type=event) if event else entries)
