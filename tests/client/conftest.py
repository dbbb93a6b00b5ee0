"""The portal's real API, served on loopback from the test's own process."""

import asyncio
from functools import partial

import pytest
from countersign_client import Countersign
from pytest_django.live_server_helper import LiveServer

from reviews.teams.tokens import issue_token
from tests.support.factories import AgentFactory


@pytest.fixture(scope="package")
def server(django_db_setup):
    served = LiveServer("127.0.0.1")
    yield served
    served.stop()


@pytest.fixture
def address(transactional_db, server, team):
    return {"url": server.url, "token": issue_token(AgentFactory(team=team, name="shop"))}


@pytest.fixture
def connect(address):
    return partial(Countersign, **address, poll_seconds=0.05)


class ThroughAsync:
    def __init__(self, desk):
        self.desk = desk

    def __getattr__(self, name):
        return lambda *args, **options: asyncio.run(getattr(self.desk, f"a{name}")(*args, **options))


@pytest.fixture(params=["sync", "async"])
def connect_either_way(request, connect):
    if request.param == "sync":
        return connect
    return lambda *args, **options: ThroughAsync(connect(*args, **options))
