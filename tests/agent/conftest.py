import psycopg
import pytest

from agent.llm import clients
from agent.run import saver_for
from tests.agent.harness import Review
from tests.conftest import SERVERS
from tests.support.model_server import ModelServer, comment_on_each_file


@pytest.fixture(scope="package")
def saver():
    """One database for the package: every review has a thread of its own."""
    name = SERVERS.create_database()
    with psycopg.connect(SERVERS.database_url(name), autocommit=True) as connection:
        saver = saver_for(connection)
        saver.setup()
        yield saver
    SERVERS.drop_database(name)


@pytest.fixture(scope="package")
def running_server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def server(running_server, monkeypatch):
    monkeypatch.setattr(clients, "RETRY_WAITS", (0, 0, 0))
    running_server.script = comment_on_each_file
    running_server.requests, running_server.refusals = [], []
    return running_server


@pytest.fixture
def review(saver, server):
    def start(head=None, base=None, *, script=None, provider="openai", **fields):
        server.script = script or server.script
        model = server.settings(provider) if provider else None
        return Review(saver, model, head or {"app.txt": "one\ntwo\nthree\n"}, base, **fields)

    return start
