import os
import pwd
import signal
import subprocess

import psycopg
import pytest
from django.conf import settings
from django.db.utils import ConnectionHandler

from portal import addresses
from portal.embedded.daemon import Daemon
from reviews.watched_connection import WatchedConnection
from tests.support.servers import Servers


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    private = tmp_path_factory.mktemp("private")
    private.chmod(0o700)
    servers = Servers(private / "it's a long name with spaces" / ("x" * 150))
    servers.postgres.start()
    servers.postgres.create_database()
    yield servers
    servers.close()
    assert private.stat().st_mode & 0o777 == 0o700


def test_postgres_keeps_what_was_committed_when_it_is_killed(servers):
    with psycopg.connect(servers.database_url()) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 'É' AS word")
    servers.postgres.kill()
    servers.postgres.start()
    with psycopg.connect(servers.database_url()) as connection:
        assert connection.execute("SELECT lower(word) FROM kept").fetchone() == ("é",)
        assert connection.execute("SHOW listen_addresses").fetchone() == ("",)


@pytest.mark.skipif(os.geteuid() != 0, reason="PostgreSQL runs as another user only in place of root")
def test_under_root_no_user_of_the_machine_can_reach_postgres(servers):
    for folder in (servers.postgres.directory, servers.postgres.sockets):
        assert folder.stat().st_mode & 0o777 == 0o700
        assert folder.stat().st_uid not in {user.pw_uid for user in pwd.getpwall()}


def test_the_first_query_after_a_restart_gets_a_live_connection(servers, db):
    database = {"ENGINE": settings.DATABASES["default"]["ENGINE"]}
    database |= addresses.django_database(addresses.conninfo(servers.database_url()))
    database["OPTIONS"]["pool"] = {"min_size": 4, "connection_class": WatchedConnection}
    pooled = ConnectionHandler({"default": database})["default"]
    pooled.pool.open(wait=True)
    servers.postgres.stop()
    servers.postgres.start()
    with pooled.cursor() as cursor:
        cursor.execute("SELECT 1")
        assert cursor.fetchone() == (1,)
    pooled.close()
    pooled.close_pool()


def test_a_process_is_found_and_stopped_by_someone_who_did_not_start_it(tmp_path):
    starter = Daemon(tmp_path, "sleeper")
    starter.spawn(["sleep", "600"])
    Daemon(tmp_path, "sleeper").stop()
    assert starter.child.wait() == -signal.SIGTERM


def test_a_stranger_with_the_pid_of_a_dead_process_is_left_alone(tmp_path):
    daemon = Daemon(tmp_path, "gone")
    daemon.pid_file.parent.mkdir()
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as stranger:
        daemon.pid_file.write_text(str(stranger.pid))
        daemon.stop()
        os.kill(stranger.pid, signal.SIGUSR1)
    assert stranger.returncode == -signal.SIGUSR1
