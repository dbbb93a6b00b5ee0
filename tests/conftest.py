"""Every run, and every xdist worker, gets its own data directory, PostgreSQL and Redis, started on first use."""

import atexit
import gc
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import django
import hypothesis
import pytest
from django.conf import settings

from tests.support.servers import Servers

DEVELOPERS_OWN = re.compile(
    r"COUNTERSIGN_(?!CACHE_DIR|CONDA_CHANNEL)|DATABASE_|REDIS_|CELERY_|PG[A-Z]|REVIEW_|EMAIL_|OIDC_|HOST_TOKEN"
    r"|WEBHOOK_SECRET|GOOGLE_|GEMINI_|OPENAI_|AZURE_OPENAI_|ANTHROPIC_|OLLAMA_|LANGSMITH_|LANGCHAIN_"
)
SET_UP_ONCE = {"django_migrations", "checkpoint_migrations", "django_content_type", "auth_permission"}

if settings.configured:
    raise pytest.UsageError("Unset DJANGO_SETTINGS_MODULE and leave out --ds: the tests use servers of their own.")

RUN_DIR = Path(tempfile.mkdtemp(prefix="countersign-tests-")).resolve()
SERVERS = Servers(RUN_DIR / "servers")
atexit.register(shutil.rmtree, RUN_DIR, ignore_errors=True)
atexit.register(SERVERS.close)
signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that a run that is timed out stops its servers too.

for name in [name for name in os.environ if DEVELOPERS_OWN.match(name)]:
    del os.environ[name]
os.environ.update(
    DJANGO_SETTINGS_MODULE="portal.settings",
    COUNTERSIGN_DATA_DIR=str(RUN_DIR / "data"),
    COUNTERSIGN_LOG_FORMAT="text",
    DATABASE_URL=SERVERS.database_url(),
    REDIS_URL=SERVERS.redis_url,
)
# A proxy stays set, since downloads may need it, but it could not reach the tests' own servers.
if (unproxied := os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")) != "*":
    os.environ.update(dict.fromkeys(("no_proxy", "NO_PROXY"), f"{unproxied},127.0.0.1,localhost".lstrip(",")))
settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
settings.WHITENOISE_AUTOREFRESH = True  # Otherwise each test client first reads every static file's size and date.
settings.DATABASES["default"]["OPTIONS"]["pool"]["max_size"] = 1000  # A test of a race runs many threads.
django.setup()

hypothesis.settings.register_profile(
    "quick", max_examples=50, derandomize=True, deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("quick")

pytest_plugins = ["tests.support.fixtures"] if (Path(__file__).parent / "support" / "fixtures.py").exists() else []


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that drive stacks, Gitea or a browser")


def pytest_xdist_setupnodes():
    """Workers inherit the environment, and must choose their own servers before Django reads its settings."""
    del os.environ["DJANGO_SETTINGS_MODULE"]


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would walk all the libraries that the tests have imported.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI has every program that the slow tests need, so a skip there hides a fault, unless it is for outside data."""
    report = yield
    in_ci = os.environ.get("CI", "").lower() in ("true", "1")
    if in_ci and report.skipped and item.get_closest_marker("slow") and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if "shared" not in reason:
            report.outcome, report.longrepr = "failed", f"A slow test may not skip in CI. {reason}"
    return report


@pytest.fixture(scope="session")
def django_db_setup(django_db_blocker):
    from django.core.management.commands import flush
    from django.db import connection, connections, transaction

    from portal.database import schema

    SERVERS.start_migrated()
    SERVERS.redis.start()
    with django_db_blocker.unblock():
        schema.set_up()

    def empty_the_tables(command, **options):
        """Django's flush would meet our triggers, and its TRUNCATE and post-migrate signal take longer than a test."""
        tables = set(connection.introspection.table_names()) - SET_UP_ONCE
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET LOCAL session_replication_role = replica")
            cursor.execute("; ".join(f'DELETE FROM "{table}"' for table in tables))

    flush.Command.handle = empty_the_tables
    yield
    connections.close_all()
    connection.close_pool()


@pytest.fixture
def postgres_url():
    """A fresh, empty database, as its superuser."""
    name = SERVERS.create_database()
    yield SERVERS.database_url(name)
    SERVERS.drop_database(name)


@pytest.fixture
def redis_url():
    """The broker that this run's Celery app sends to."""
    SERVERS.redis.start()
    return SERVERS.redis_url
