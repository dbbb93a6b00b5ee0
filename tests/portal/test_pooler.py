"""A real PgBouncer in front of PostgreSQL."""

import os
import shutil
from contextlib import closing
from itertools import count

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from portal.database import pooler
from portal.embedded import layout
from portal.embedded.daemon import Daemon
from tests.support.ports import free_port
from tests.support.stack import SplitStack, wait_for

PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
MODES = ("session", "transaction", "statement")

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not PGBOUNCER, reason="PgBouncer is not installed")]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with closing(SplitStack(tmp_path_factory.mktemp("pooler"))) as stack:
        stack.start_servers()
        yield stack


@pytest.fixture
def through(request, stack):
    """Gives the address of the database through a pool in a given mode. Its parameter is `server_round_robin`."""
    port, directory = free_port(), stack.directory
    target = f"host={stack.servers.postgres.sockets} port=5432 dbname={layout.DATABASE}"
    (directory / "users.txt").write_text(f'"{layout.APP_ROLE}" ""\n"{layout.OWNER_ROLE}" ""\n')
    lines = [
        "[databases]",
        *(f"{mode} = {target} pool_mode={mode}" for mode in MODES),
        "[pgbouncer]",
        *("listen_addr = 127.0.0.1", f"listen_port = {port}", "unix_socket_dir =", "default_pool_size = 90"),
        *("auth_type = trust", f"auth_file = {directory / 'users.txt'}"),
        f"server_round_robin = {getattr(request, 'param', 0)}",
    ]
    (directory / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
    bouncer = Daemon(directory, "pgbouncer")
    as_nobody = ["--user=nobody"] if os.geteuid() == 0 else []  # PgBouncer refuses root.
    stack.servers.postgres.sockets.chmod(0o711)
    bouncer.log.unlink(missing_ok=True)
    with bouncer.open_log() as log:
        bouncer.spawn([PGBOUNCER, *as_nobody, directory / "pgbouncer.ini"], stdout=log, stderr=log)
    try:
        wait_for(lambda: "process up" in bouncer.log.read_text() or not bouncer.running, "PgBouncer")
        assert bouncer.running, bouncer.log.read_text()
        yield lambda mode, role=layout.APP_ROLE: make_conninfo(host="127.0.0.1", port=port, dbname=mode, user=role)
    finally:
        bouncer.kill()


in_either_order = pytest.mark.parametrize("through", [0, 1], indirect=True)


@in_either_order
@pytest.mark.parametrize("mode", MODES)
def test_only_session_mode_passes(through, mode):
    assert pooler.shares_sessions(through(mode)) == (mode != "session")


@in_either_order
def test_transaction_mode_is_found_in_a_pool_that_has_several_sessions(through):
    url = through("transaction")
    with psycopg.connect(url) as a, psycopg.connect(url) as b, psycopg.connect(url) as c:
        assert len({each.execute("SELECT pg_backend_pid()").fetchone() for each in (a, b, c)}) == 3
    assert pooler.shares_sessions(url)


@in_either_order
@pytest.mark.parametrize("moment", [1, 2])
def test_transaction_mode_is_found_though_another_client_borrows_a_session_meanwhile(through, moment, monkeypatch):
    url, session, asked = through("transaction"), pooler._session, count()

    def beside_a_neighbour(connection):
        if next(asked) != moment:
            return session(connection)
        with psycopg.connect(url) as borrower, psycopg.connect(url) as other:
            session(borrower)
            ours = session(connection)
            session(other)  # Given back last, so that it is the next to be lent.
            borrower.commit()
            return ours

    monkeypatch.setattr(pooler, "_session", beside_a_neighbour)
    assert pooler.shares_sessions(url)


def test_start_up_setup_and_doctor_name_the_pooler(stack, through):
    pooled = {"DATABASE_URL": through("transaction")}
    worker, doctor = stack.popen("worker", "posts", env=pooled), stack.popen("doctor", env=pooled)
    setup = stack.popen("setup", env={"DATABASE_OWNER_URL": through("transaction", layout.OWNER_ROLE)})
    for process, variable in [(worker, "DATABASE_URL"), (doctor, "DATABASE_URL"), (setup, "DATABASE_OWNER_URL")]:
        said = "".join(process.communicate(timeout=120))
        assert process.returncode == 1, said
        assert f"{variable} leads to a connection pooler, such as PgBouncer, in transaction" in said
        assert "pool_mode to session" in said


def test_in_session_mode_a_review_is_drafted_and_posted(stack, through, repository):
    stack.env |= {"DATABASE_URL": through("session"), "DATABASE_OWNER_URL": through("session", layout.OWNER_ROLE)}
    stack.start("web", "drafts", "posts", "scheduler")
    lead = repository.register(stack)
    review = lead.wait_for_review(lead.request_review("app", base="main", head="one"), "waiting")
    lead.decide(review["approval"])
    lead.wait_for_review(review["id"], "posted")
    assert "eval" in repository.note("one")
