"""Open database connections that go silent while new ones work. The fault suite does the same to whole processes."""

from functools import partial

import psycopg
import pytest
from django.db import connections

from portal import addresses
from portal.database.base import DatabaseWrapper
from reviews import watched_connection
from reviews.jobs.locks import Connections
from reviews.watched_connection import WatchedConnection
from tests.support.ports import free_port
from tests.support.relay import Relay
from tests.support.stack import wait_for


@pytest.fixture
def relay(transactional_db, settings):
    with Relay(settings.DATABASE_CONNINFO) as relay:
        settings.DATABASE_CONNINFO = relay.route(settings.DATABASE_CONNINFO)
        yield relay


@pytest.fixture
def watched(relay, settings, monkeypatch):
    with WatchedConnection.connect(settings.DATABASE_CONNINFO, autocommit=True) as connection:
        monkeypatch.setattr(watched_connection, "PROBE_SECONDS", 0.05)
        yield connection


def execute(connection):
    connection.execute("SELECT 1")


def pipeline(connection):
    """As the checkpointer writes."""
    with connection.pipeline():
        connection.execute("SELECT 1")


def send_more_than_the_buffers_hold(connection):
    connection.execute("SELECT length(%s)", ["x" * 20_000_000])


@pytest.mark.parametrize("exchange", [execute, pipeline, send_more_than_the_buffers_hold])
def test_a_silent_connection_fails_and_its_locks_are_freed(relay, watched, settings, exchange):
    watched.execute("SELECT pg_advisory_lock(4242)")
    relay.silence()
    with pytest.raises(psycopg.OperationalError, match="went silent"):
        exchange(watched)
    assert watched.broken
    with psycopg.connect(settings.DATABASE_CONNINFO, autocommit=True) as other:
        wait_for(lambda: other.execute("SELECT pg_try_advisory_lock(4242)").fetchone() == (True,), "the lock")


def test_a_slow_query_is_left_to_run(watched, monkeypatch):
    answers, ask = [], watched._ask
    monkeypatch.setattr(watched, "_ask", lambda query: answers.append(ask(query)) or answers[-1])
    wait_for(lambda: watched.execute("SELECT pg_sleep(0.4)") and answers.count(True) >= 2, "two probes")
    assert not watched.closed


def test_a_server_that_cannot_be_asked_is_given_up_on_in_the_end(relay, watched, monkeypatch):
    monkeypatch.setattr(watched_connection, "UNCONFIRMED_SECONDS", 0.15)
    monkeypatch.setattr(watched, "_connect_again", partial(psycopg.connect, host="127.0.0.1", port=free_port()))
    relay.silence()
    with pytest.raises(psycopg.OperationalError, match="went silent"):
        execute(watched)


def test_a_command_or_a_starting_service_is_watched_too(db):
    connections["default"].ensure_connection()
    assert isinstance(connections["default"].connection, WatchedConnection)


def test_the_pool_replaces_all_its_connections_once_one_is_silent(relay, settings, monkeypatch):
    database = connections["default"].settings_dict | addresses.django_database(settings.DATABASE_CONNINFO)
    database["OPTIONS"]["pool"] = {"connection_class": WatchedConnection, "min_size": 3}
    pooled = connections["pooled"] = DatabaseWrapper(database, "pooled")
    try:
        pooled.pool.open(wait=True)
        relay.silence()
        monkeypatch.setattr(watched_connection, "TRUSTED_SECONDS", 0)
        monkeypatch.setattr(watched_connection, "ANSWER_SECONDS", 0.05)
        with pooled.cursor() as cursor:
            cursor.execute("SELECT 1")
        monkeypatch.setattr(watched_connection, "ANSWER_SECONDS", 60)
        with pooled.pool.connection() as second, pooled.pool.connection() as third:
            assert second.answers()
            assert third.answers()
    finally:
        pooled.close()
        pooled.close_pool()
        del connections["pooled"]


def test_a_workers_idle_connections_are_replaced_too(relay, monkeypatch):
    worker = Connections()
    old = [worker.take(), worker.take()]
    for each in old:
        worker.put_back(each)
    relay.silence()
    monkeypatch.setattr(watched_connection, "TRUSTED_SECONDS", 0)
    monkeypatch.setattr(watched_connection, "ANSWER_SECONDS", 0.05)
    with worker.take() as new:
        assert new.execute("SELECT 1 AS one").fetchone() == {"one": 1}
    assert [each.closed for each in old] == [True, True]


def test_a_connection_that_has_just_answered_is_asked_again_only_if_the_server_has_closed_it(postgres_url, monkeypatch):
    monkeypatch.setattr(watched_connection, "TRUSTED_SECONDS", 3600)
    with psycopg.connect(postgres_url) as other, WatchedConnection.connect(postgres_url, autocommit=True) as watched:
        pid = watched.execute("SELECT pg_backend_pid() AS last").fetchone()
        assert watched.answers()
        assert "AS last" in other.execute("SELECT query FROM pg_stat_activity WHERE pid = %s", pid).fetchone()[0]
        other.execute("SELECT pg_terminate_backend(%s, 60000)", pid)
        assert not watched.answers()
