"""Writes the history with COPY, from a process for each core. Only the log's hash chain is made in order."""

import json
import multiprocessing
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import connection, transaction
from django.db.models import JSONField, Model
from django.test import Client
from django.utils import timezone

from benchmarks.history import ENTRIES_PER_APPROVAL, LEADS, REPOSITORIES, TEAMS
from benchmarks.history.inventing import Batch, Row
from reviews.audit import checkpoints, log, merkle
from reviews.audit.events import Event
from reviews.audit.models import Entry, Mention, Text
from reviews.pulls.models import PullRequest
from reviews.repositories.models import Repository
from reviews.teams import people
from reviews.teams.models import SiteSettings, User
from reviews.teams.tokens import issue_token

YEAR = timedelta(weeks=51)  # So that the 52 weeks of insights hold all of it, on any day of the week.
BATCH = 500
COLUMNS = ["seq", "time", "actor", "words", "type", "outcome", "team_id", "repository_id", "pull", "review", "approval"]
PLAIN_INDEXES = """
SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index
WHERE NOT indisunique AND indrelid = ANY(%s::regclass[])
"""

Unchained = tuple[str, str]  # An entry's columns as COPY reads them, and its line up to `prev`.


def load(approvals: int, folder: Path) -> dict[str, dict[str, str]]:
    began = timezone.now() - YEAR
    leads, repositories = _found(folder, began)
    last = Entry.objects.latest("seq")
    invent = partial(_invent, leads, repositories, approvals, last.seq + 1, began)
    with _without_indexes(Entry, Mention, Text):
        connection.close()
        with multiprocessing.get_context("fork").Pool() as pool:
            _chain(pool.imap(invent, range(0, approvals, BATCH)), bytes(last.leaf))
    # Or the scheduler would find a verification overdue, and run it beside the measurements.
    log.record(Event.VERIFIED, entries=0, decisions=0, stored_texts=0, key_given=False, since=None)
    checkpoints.sign()
    with connection.cursor() as cursor:
        cursor.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", [PullRequest._meta.db_table, approvals])
        cursor.execute("VACUUM ANALYZE")
        cursor.execute("CHECKPOINT")
    return {
        "sessions": {user.username: _session(user) for user in User.objects.all()},
        "tokens": {lead.username: issue_token(lead) for lead in leads},
    }


def _found(folder: Path, when: datetime) -> tuple[list[User], list[Repository]]:
    """By the product's own code, with its clock put back."""
    real_clock, timezone.now = timezone.now, lambda: when
    try:
        with log.atomic():
            # Or a worker would delete a year's diffs beside the measurements. A real portal does that hour by hour.
            SiteSettings.objects.update_or_create(pk=1, defaults={"keep_diffs_days": None})
            people.add_user("auditor", is_auditor=True)
            leads = [people.add_user(f"lead-{number}") for number in range(LEADS)]
            teams = [people.set_role(lead, f"team-{number % TEAMS}").team for number, lead in enumerate(leads)]
            repositories = [
                Repository.objects.create(
                    name=f"acme/app-{n}", team=teams[n % TEAMS], kind="git", url=f"{folder}/app-{n}", path=f"app-{n}"
                )
                for n in range(REPOSITORIES)
            ]
    finally:
        timezone.now = real_clock
    return leads, repositories


def _session(user: User) -> str:
    client = Client()
    client.force_login(user)
    return client.cookies[settings.SESSION_COOKIE_NAME].value


@contextmanager
def _without_indexes(*models: type[Model]) -> Iterator[None]:
    with connection.cursor() as cursor:
        cursor.execute(PLAIN_INDEXES, [[model._meta.db_table for model in models]])
        indexes = dict(cursor.fetchall())
        cursor.execute(f"DROP INDEX {', '.join(indexes)}")
    yield
    with connection.cursor() as cursor:
        cursor.execute("SET maintenance_work_mem = '512MB'")
        for definition in indexes.values():
            cursor.execute(definition)


def _invent(
    leads: list[User], repositories: list[Repository], total: int, first_seq: int, began: datetime, start: int
) -> list[Unchained]:
    batch = Batch(leads, repositories, first_seq + start * ENTRIES_PER_APPROVAL)
    for number in range(start, min(start + BATCH, total)):
        batch.add_pull_request(number, began + YEAR / total * number, YEAR / total)
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")  # Skips the checks of foreign keys.
        for model, rows in batch.rows.items():
            _copy(cursor, model, rows)
    return [_unchained(entry) for entry in batch.entries]


def _copy(cursor: Any, model: type[Model], rows: list[Row]) -> None:
    fields = [field for field in model._meta.concrete_fields if not field.primary_key or field.attname in rows[0]]
    defaults = {field.attname: field.get_default() for field in fields}
    as_json = [field.attname for field in fields if isinstance(field, JSONField)]
    columns = ", ".join(str(field.column) for field in fields)
    with cursor.copy(f"COPY {model._meta.db_table} ({columns}) FROM STDIN") as copy:
        for given in rows:
            row = defaults | given
            copy.write_row(list((row | {name: json.dumps(row[name]) for name in as_json}).values()))


def _unchained(entry: Row) -> Unchained:
    """Nothing invented holds a tab, a line end or a backslash, so COPY needs no escapes."""
    columns = log.columns_of(entry)
    text = "\t".join(r"\N" if columns[name] is None else str(columns[name]) for name in COLUMNS)
    return text, json.dumps(entry, separators=(",", ":")).removesuffix("}")


def _chain(batches: Iterable[list[Unchained]], leaf: bytes) -> None:
    statement = f"COPY {Entry._meta.db_table} ({', '.join(COLUMNS)}, leaf, line) FROM STDIN"
    with connection.cursor() as cursor, cursor.copy(statement) as copy:
        for batch in batches:
            rows = []
            for columns, start in batch:
                line = f'{start},"prev":"{leaf.hex()}"}}'
                leaf = merkle.leaf_hash(line.encode())
                rows.append(f"{columns}\t\\\\x{leaf.hex()}\t{line}\n")
            copy.write("".join(rows))
