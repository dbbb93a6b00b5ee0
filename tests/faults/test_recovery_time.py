from types import SimpleNamespace

import pytest

from tests.faults.judge import slow_recoveries
from tests.faults.people import Step
from tests.faults.storm import Fault, Storm


@pytest.mark.parametrize(
    ("began", "ended", "is_slow"), [(0, 159, False), (0, 161, True), (150, 209, False), (150, 211, True)]
)
def test_recovery_is_timed_from_the_end_of_the_last_fault_or_from_a_later_start(began, ended, is_slow):
    pull = SimpleNamespace(steps=[Step("its end", began, ended)])
    storm = Storm(None, "", 0, [pull], [Fault("long", 10, 100), Fault("short", 20, 30)])

    assert bool(slow_recoveries([storm])) == is_slow
