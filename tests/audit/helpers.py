from io import StringIO

from django.core.management import call_command
from django.db import connection, transaction

from reviews.audit import log
from reviews.audit.events import Event
from reviews.audit.models import Entry
from reviews.audit.origin import Actor
from reviews.oversight import exports
from reviews.oversight.filters import Filters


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


def audit(*arguments):
    """The command's exit status and output."""
    out = StringIO()
    try:
        call_command("audit", *map(str, arguments), stdout=out, stderr=StringIO())
    except SystemExit as stop:
        return stop.code, out.getvalue()
    return 0, out.getvalue()


def download(form, **query):
    return b"".join(exports.download(Filters(query), form).streaming_content)
