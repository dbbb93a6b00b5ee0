"""However many drafts workers there are, they leave the connections that pages and posts need."""

import uuid
from contextlib import ExitStack

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from reviews.jobs import locks
from reviews.jobs.kinds import Kind
from reviews.jobs.locks import DraftConnections
from tests.support.pipeline import ask, fresh, run_now, sign, work
from tests.support.stack import wait_for

LIMIT = 14


@pytest.fixture
def small_server(postgres_url, settings, monkeypatch):
    """A role that PostgreSQL allows LIMIT connections."""
    role = f"role_{uuid.uuid4().hex}"
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {role} LOGIN CONNECTION LIMIT {LIMIT}")
    settings.DATABASE_CONNINFO = make_conninfo(postgres_url, user=role)
    settings.RESERVED_CONNECTIONS, settings.DATABASE_POOL = 5, 2
    monkeypatch.setattr(locks, "WAIT_SECONDS", 0)
    with ExitStack() as opened:
        yield lambda worker: (connection := worker.take()) and opened.enter_context(connection)


def test_two_drafts_workers_share_what_is_not_reserved(small_server):
    first, second = DraftConnections(), DraftConnections()
    taken = [small_server(worker) for worker in (first, second) * 2]
    taken.append(small_server(first))
    assert all(taken)
    assert len(taken) == LIMIT - 5 - 2 * 2
    assert (small_server(first), small_server(second)) == (None, None)

    first.put_back(taken[0])
    assert first.take() is taken[0]
    taken[2].close()
    wait_for(lambda: small_server(second), "the room that the other worker gave up")


def test_a_server_with_nothing_to_spare_still_drafts(small_server, settings):
    settings.RESERVED_CONNECTIONS = LIMIT
    worker = DraftConnections()
    assert [bool(small_server(worker)) for _ in range(3)] == [True, True, False]


def test_with_no_room_a_draft_stays_queued_and_a_signed_review_is_posted(
    model, repository, git_repo, lead, settings, monkeypatch
):
    signed = ask(repository, git_repo.open_pull({"a.txt": "one\n"}))
    work()
    sign(lead, fresh(signed).approval)
    queued = ask(repository, git_repo.open_pull({"b.txt": "two\n"}))
    with monkeypatch.context() as full:
        settings.RESERVED_CONNECTIONS = 100
        full.setattr(locks, "MIN_DRAFTS", 0)
        full.setattr(locks, "WAIT_SECONDS", 0)
        full.setattr(locks, "_for_drafts", DraftConnections())
        run_now(Kind.REVIEW)
    assert (fresh(queued).status, fresh(signed).status) == ("queued", "posted")
    work()
    assert fresh(queued).status == "waiting"
