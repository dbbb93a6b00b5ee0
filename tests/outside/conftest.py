import pytest

from tests.support.factories import AgentFactory


@pytest.fixture
def shop(team):
    return AgentFactory(team=team, name="shop")
