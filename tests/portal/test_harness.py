import socket
import subprocess
import sys

import psycopg
import pytest
from django.conf import settings
from django.core.cache import cache

from portal.embedded.layout import IMPORT_ROOT
from tests.support.ports import claim, free_port


@pytest.mark.parametrize("attempt", [1, 2])
def test_a_transactional_test_leaves_nothing_behind(transactional_db, attempt):
    assert cache.add("left-behind", attempt)


def test_the_checkpointer_shares_the_test_database(db):
    with psycopg.connect(settings.DATABASE_CONNINFO) as connection:
        found = connection.execute("SELECT current_database(), to_regclass('checkpoints')::text").fetchone()
    assert found == (settings.DATABASES["default"]["NAME"], "checkpoints")


def test_a_fresh_database_is_empty(postgres_url):
    with psycopg.connect(postgres_url) as connection:
        assert connection.execute("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'").fetchone() == (0,)


def test_a_port_is_ours_before_anything_is_bound_to_it():
    asked = f"from tests.support.ports import claim; print(claim({free_port()}))"
    assert subprocess.check_output([sys.executable, "-c", asked], cwd=IMPORT_ROOT, text=True) == "False\n"


def test_a_port_in_use_is_passed_over():
    with socket.create_server(("127.0.0.1", port := free_port())):
        assert not claim(port)
