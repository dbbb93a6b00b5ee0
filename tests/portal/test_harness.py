import psycopg
import pytest
from django.conf import settings
from django.core.cache import cache


@pytest.mark.parametrize("attempt", [1, 2])
def test_a_transactional_test_leaves_nothing_behind(transactional_db, attempt):
    assert cache.add("left-behind", attempt)


def test_the_checkpointer_shares_the_test_database(db):
    with psycopg.connect(settings.DATABASE_CONNINFO) as connection:
        assert connection.execute("SELECT count(*) FROM checkpoints").fetchone() == (0,)


def test_a_fresh_database_is_empty(postgres_url):
    with psycopg.connect(postgres_url) as connection:
        assert connection.execute("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'").fetchone() == (0,)
