from collections import Counter

import pytest

from tests.gate_machine.driver import Portal
from tests.gate_machine.host import MORE_ACCOUNTS, Host
from tests.support.fake_forge import USER_IDS


def pytest_addoption(parser):
    parser.addoption("--gate-steps", type=int, default=400, help="how many steps the gate's state machine takes")
    parser.addoption(
        "--gate-seed", type=int, default=1, help="its first shard's seed; each further shard takes the next"
    )


@pytest.fixture
def stage(transactional_db, monkeypatch, model):
    """What one run after another shares: the portal, the host, the model's server, and the counts of steps."""
    model.record = False
    for person, number in MORE_ACCOUNTS.items():
        monkeypatch.setitem(USER_IDS, person, number)
    with Host() as host:
        yield Portal(monkeypatch), host, model, Counter()
