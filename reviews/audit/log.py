"""Appends entries to the audit log. An entry commits with the change that it describes, or not at all."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from django.db import connection, transaction
from django.utils import timezone

from reviews.audit import origin
from reviews.audit.events import Event, Outcome
from reviews.audit.models import Entry, Text
from reviews.audit.origin import Actor
from reviews.audit.texts import storable
from reviews.audit.words import strings_in, vector

LOCK_SPACE = 0x41554454  # "AUDT"
APPEND_LOCK, SIGN_LOCK, FIRST_FREE_LOCK = 1, 2, 3
CLOCK_SLACK = timedelta(seconds=1)
FROM_CONTEXT: Any = object()
# Two statements, so that the second sees what the lock's last holder wrote.
_LOCK_AND_READ_LAST = """
SELECT pg_advisory_xact_lock(%s, %s);
SELECT seq, time, leaf FROM audit_entry ORDER BY seq DESC LIMIT 1
"""
_INSERT = """
INSERT INTO audit_entry SELECT * FROM json_populate_recordset(NULL::audit_entry, %s);
INSERT INTO audit_mention SELECT * FROM json_populate_recordset(NULL::audit_mention, %s)
"""

_buffering: ContextVar[bool] = ContextVar("audit_buffering", default=False)


@dataclass(frozen=True)
class About:
    team: str = ""
    repository: str = ""
    pull: int | None = None
    review: str = ""
    approval: str = ""
    team_id: int | None = None
    repository_id: int | None = None


NOTHING = About()


@dataclass
class _Pending:
    """An entry that is not yet appended. It is a commit hook, because Django drops those of a failed savepoint."""

    fields: dict[str, Any]

    def __call__(self) -> None:
        raise RuntimeError("An audit entry was left behind by its transaction.")


class _Encoder(DjangoJSONEncoder):
    def __init__(self) -> None:
        super().__init__(allow_nan=False)
        self.texts: dict[str, None] = {}

    def default(self, value: Any) -> Any:
        if isinstance(value, Text):
            self.texts[value.pk] = None
            return value.pk
        return super().default(value)


def as_logged(value: Any) -> Any:
    """Returns a value as it would read back from an entry."""
    return json.loads(_Encoder().encode(value))


@contextmanager
def atomic(*, savepoint: bool = True) -> Iterator[None]:
    """Opens a transaction whose entries are appended as it ends, so that the log's lock is the last one taken."""
    outermost = not _buffering.get()
    with transaction.atomic(savepoint=savepoint):
        token = _buffering.set(True)
        try:
            yield
        finally:
            _buffering.reset(token)
        if outermost and not transaction.get_rollback():
            # Private, but Django has no public way to learn of a savepoint's rollback. A test pins its version.
            hooks = connection.run_on_commit
            pending = [hook[1].fields for hook in hooks if isinstance(hook[1], _Pending)]
            hooks[:] = [hook for hook in hooks if not isinstance(hook[1], _Pending)]
            if pending:
                _append(pending)


def record(
    event: Event, /, *, actor: Actor | None = FROM_CONTEXT, outcome: str = "ok", about: About = NOTHING, **facts: Any
) -> None:
    """Logs an event. Facts are kept for ever, so pass what a person or a model wrote as a Text, which is erasable."""
    source = origin.current()
    who = source.who() if actor is FROM_CONTEXT else actor
    encoder = _Encoder()
    details = {
        "actor_id": who and who.id,
        "role": who and who.role,
        "channel": source.channel,
        "address": source.address,
        **asdict(about),
        "facts": facts,
    }
    details = json.loads(encoder.encode(details)) | {"texts": list(encoder.texts)}
    fields = {"type": Event(event).value, "outcome": Outcome(outcome).value, "actor": who and who.name}
    fields |= {name: value for name, value in details.items() if value not in (None, "", [], {})}
    if _buffering.get():
        transaction.on_commit(_Pending(fields))
    else:
        with transaction.atomic():
            _append([fields])


def lock(which: int) -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s, %s)", [LOCK_SPACE, which])


def columns_of(data: dict[str, Any]) -> dict[str, Any]:
    """Returns the searchable columns that go with an entry."""
    searched = [data.get(name) for name in ("type", "actor", "address", "team", "repository", "facts")]
    return {
        "seq": data["seq"],
        "time": datetime.fromisoformat(data["time"]),
        "actor": data["actor"] and storable(data["actor"])[:200].lower(),
        "words": vector(" ".join(strings_in(searched))),
        **{
            name: data.get(name)
            for name in ("type", "outcome", "team_id", "repository_id", "pull", "review", "approval")
        },
    }


def seal(fields: dict[str, Any], previous: Entry | None, now: datetime) -> Entry:
    """Builds the entry that follows `previous`, with its hash.

    Times never run backwards, so a range of dates is a range of entries. A clock that did run backwards is noted.
    """
    time = max(now, previous.time) if previous else now
    data = {"seq": previous.seq + 1 if previous else 0, "time": time.isoformat(timespec="microseconds"), **fields}
    if time - now > CLOCK_SLACK:
        data["clock"] = now.isoformat()
    data["prev"] = bytes(previous.leaf).hex() if previous else None
    line = json.dumps(data, separators=(",", ":"))
    return Entry(line=line, leaf=hashlib.sha256(b"\x00" + line.encode()).digest(), **columns_of(data))


def _append(pending: Sequence[dict[str, Any]]) -> None:
    """Takes the log's lock and inserts the entries, in only two round trips because every other writer waits."""
    with connection.cursor() as cursor:
        cursor.execute(_LOCK_AND_READ_LAST, [LOCK_SPACE, APPEND_LOCK])
        cursor.nextset()
        last = next((Entry(seq=seq, time=time, leaf=leaf) for seq, time, leaf in cursor.fetchall()), None)
        entries, mentions = [], []
        for fields in pending:
            last = seal(fields, last, timezone.now())
            row = {column.name: getattr(last, column.name) for column in Entry._meta.concrete_fields}
            entries.append(row | {"time": last.time.isoformat(), "leaf": f"\\x{last.leaf.hex()}"})
            mentions += [{"seq": last.seq, "text_id": text} for text in fields.get("texts", ())]
        cursor.execute(_INSERT, [json.dumps(entries), json.dumps(mentions)])
